"""An ONNX file as a network that takes (batch, channels, H, W) in floats."""

import ast
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from jcnn.adapters import folders
from jcnn.adapters.model import Stored
from jcnn.adapters.options import ModelOptions, checked
from jcnn.errors import DataError, JcnnError, SettingsError

# How jcnn's export sums up its preprocessing, and so how such a file is known.
FITTED = "Scale to fit, keeping the aspect ratio (bilinear); centre on black; RGB in [0, 1]."
TYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}
CLASS_KEYS = ("classes", "labels", "class_names", "label_names", "names", "id2label")


class OnnxNetwork(nn.Module):
    """Runs the graph in its own layout, type and batch size. A side that is not fixed is None."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.session = _session(path)
        inputs = self.session.get_inputs()
        shape = [side if isinstance(side, int) and side > 0 else None for side in inputs[0].shape]
        self.dtype = TYPES.get(inputs[0].type.removeprefix("tensor(").removesuffix(")"))
        outputs = [one for one in self.session.get_outputs() if _holds_scores(one)]
        if len(inputs) != 1 or len(shape) != 4 or self.dtype is None or not outputs:
            found = "; ".join(f"{one.name} {one.type} {one.shape}" for one in inputs)
            raise DataError(
                f"{path} is no image classifier that jcnn can run. It takes {found}. Export it "
                "with one input, a batch of images in floats or uint8, and a score a class."
            )
        named = [one for one in outputs if any(w in one.name.lower() for w in ("logit", "prob"))]
        self.names = inputs[0].name, (named or outputs)[0].name
        self.channels_last = shape[1] not in (1, 3) and shape[3] in (1, 3)
        order = (0, 3, 1, 2) if self.channels_last else range(4)
        self.batch, self.channels, self.height, self.width = (shape[axis] for axis in order)

    def forward(self, images: Tensor) -> Tensor:
        array = images.detach().float().cpu().numpy()
        array = array.transpose(0, 2, 3, 1) if self.channels_last else array
        array = array.round().clip(0, 255) if self.dtype is np.uint8 else array
        step, scores = self.batch or len(array), []
        for start in range(0, len(array), step):
            part = array[start : start + step].astype(self.dtype)
            full = np.resize(part, (step, *part.shape[1:]))  # A last batch is filled with repeats.
            try:
                (said,) = self.session.run([self.names[1]], {self.names[0]: full})
            except Exception as error:  # onnxruntime's errors share no base class.
                raise RuntimeError(" ".join(str(error).split())) from error
            scores.append(said.reshape(step, -1)[: len(part)])
        return torch.from_numpy(np.concatenate(scores)).float().to(images.device)


def read_onnx(path: Path) -> Stored:
    """Read what is known from the files beside it, then its metadata, then its input's shape."""
    network = OnnxNetwork(path)
    metadata = network.session.get_modelmeta().custom_metadata_map
    facts = {key.lower(): _parse(text) for key, text in metadata.items()}
    classes, preprocessing = folders.beside(path)
    for key in CLASS_KEYS:
        classes = folders.class_names(facts.get(key)) or classes
    for key in ("size", "mean", "std"):
        with suppress(SettingsError, TypeError):  # Anyone's metadata may mean something else by it.
            preprocessing |= checked(cast(ModelOptions, {key: facts.get(key)}))
    if is_own := metadata.get("preprocessing", "").startswith(FITTED):
        preprocessing = {"resize": "fit", "white": 1.0}
    if network.height and network.width:
        preprocessing["size"] = network.height, network.width
    if network.channels == 1:
        preprocessing["channels"] = "grey"
    if network.dtype is np.uint8:
        preprocessing |= {"white": 255.0, "mean": (0.0,), "std": (1.0,)}
    return Stored(
        network=network,
        kind=f"ONNX file {path.name}",
        classes=classes,
        preprocessing=preprocessing,
        output="probabilities" if is_own else None,
        multilabel=facts.get("multilabel") is True,
        thresholds=facts.get("thresholds", {}) if is_own else {},
        grey_scale=facts.get("grey_scale", "robust") if is_own else "robust",
    )


def _session(path: Path) -> Any:
    try:
        import onnxruntime
    except ModuleNotFoundError:
        raise JcnnError(f"{path} needs onnxruntime. Install jcnn with its `onnx` extra.") from None
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    local = ("CUDAExecutionProvider", "CPUExecutionProvider")
    providers = [name for name in local if name in onnxruntime.get_available_providers()]
    try:
        return onnxruntime.InferenceSession(path, options, providers=providers)
    except Exception as error:  # onnxruntime's errors share no base class.
        raise DataError(
            f"{path} cannot be read as ONNX: {str(error).splitlines()[0]}\nCopy it again with any "
            "file of external weights, or name a jcnn, timm or Hugging Face folder."
        ) from None


def _holds_scores(output: Any) -> bool:
    """Pass over labels, feature maps and boxes."""
    long_axes = [side for side in output.shape[1:] if side != 1]
    return ("float" in output.type or "double" in output.type) and len(long_axes) <= 1


def _parse(text: str) -> Any:
    """Exporters write JSON, Python literals or plain text."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return parse(text)
    return text
