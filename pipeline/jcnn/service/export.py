"""Write a model as ONNX, and check the file with onnxruntime."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from jcnn import files
from jcnn.adapters.onnx_file import FITTED
from jcnn.errors import JcnnError
from jcnn.models.classifier import Classifier

TOLERANCE = 1e-3
METADATA = {"classes", "grey_scale", "multilabel", "size", "thresholds"}
OUTPUTS = ["probabilities", "answers", "confidence", "unfamiliar"]
EXACTLY = (
    "Shrink with antialiasing, as Pillow's BILINEAR does and OpenCV's INTER_LINEAR does not, after "
    "turning the picture upright. The metadata `preprocessing_code` does exactly what jcnn does."
)
# It must stand alone, so it restates `jcnn.data.images`. A test holds the two equal.
CODE = '''\
import numpy as np
from PIL import Image

UPRIGHT = {{2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}}  # From EXIF's orientation to a transpose.


def prepare(path, height={0}, width={1}):
    """Return a picture of 8 bits as the input `images`, with a batch of one."""
    image = Image.open(path)
    turn = image.getexif().get(274) if image.format != "TIFF" else None
    room = (height, width) if turn in (5, 6, 7, 8) else (width, height)
    scale = min(room[0] / image.width, room[1] / image.height)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    reduced = image.draft(None, size)  # A JPEG is decoded at a half, a quarter or an eighth.
    if image.has_transparency_data:
        layer, image = image.convert("RGBA"), Image.new("RGB", image.size, "grey")
        image.paste(layer, mask=layer)
    image = image.convert("RGB").resize(size, Image.BILINEAR, reduced and reduced[1], 3)
    image = image.transpose(UPRIGHT[turn]) if turn in UPRIGHT else image
    fitted = Image.new("RGB", (width, height))
    fitted.paste(image, ((width - image.width) // 2, (height - image.height) // 2))
    return np.asarray(fitted, np.float32).transpose(2, 0, 1)[None] / 255
'''


class Exported(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model
        self.names = OUTPUTS if model.spec.familiar else OUTPUTS[:-1]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        said = self.model.assess(*self.model.embed(images))
        return tuple(getattr(said, name) for name in self.names)


def export_onnx(model: Classifier, target: Path) -> float:
    """Write the file, and return how far its probabilities lie from PyTorch's at most."""
    try:
        import onnxruntime
        import onnxscript  # noqa: F401 - PyTorch's exporter needs it.
    except ModuleNotFoundError as error:
        raise JcnnError(f"Export needs {error.name}. Install jcnn with its `onnx` extra.") from None
    onnxruntime.disable_telemetry_events()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)

    spec, network = model.spec, Exported(model).cpu().float().eval()
    patches = torch.rand(5, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    images = nn.functional.interpolate(patches, spec.size, mode="bilinear")
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (images[:2],),
            input_names=["images"],
            output_names=network.names,
            dynamic_shapes=[{0: "batch"}],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    facts = spec.model_dump(mode="json", include=METADATA)
    program.model.metadata_props.update({name: json.dumps(fact) for name, fact in facts.items()})
    program.model.metadata_props["preprocessing"] = f"{FITTED} {EXACTLY}"
    program.model.metadata_props["preprocessing_code"] = CODE.format(*spec.size)

    with files.atomic(target) as draft, torch.no_grad():
        program.save(draft, external_data=False)
        session = onnxruntime.InferenceSession(draft, providers=["CPUExecutionProvider"])
        batches = images[:1], images  # Of other sizes than the one that was traced.
        found = np.concatenate([session.run(None, {"images": part.numpy()})[0] for part in batches])
        expected = torch.cat([network(part)[0] for part in batches]).numpy()
        if not (gap := float(np.abs(found - expected).max())) <= TOLERANCE:
            raise JcnnError(
                f"onnxruntime's probabilities differ from PyTorch's by {gap:.2g}, so {target} was "
                "not written. Serve the model with MLflow, or choose another backbone."
            )
    return gap
