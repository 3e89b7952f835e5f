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


class Exported(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = self.model.probabilities(self.model(images).logits)
        return probabilities, self.model.decide(probabilities)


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
            output_names=["probabilities", "answers"],
            dynamic_shapes=[{0: "batch"}],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    facts = spec.model_dump(mode="json", include=METADATA)
    program.model.metadata_props.update({name: json.dumps(fact) for name, fact in facts.items()})
    program.model.metadata_props["preprocessing"] = FITTED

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
