"""Open a classifier, and settle its classes and preprocessing: options, its files, or defaults."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import torch
from torch import Tensor, nn
from torch.nn import functional

from jcnn import layout
from jcnn.adapters import folders
from jcnn.adapters.model import (
    FUNCTION,
    ROUNDING,
    USUAL_SIZE,
    AnyModel,
    Function,
    Scores,
    Stored,
    in_unit_range,
    scores_of,
)
from jcnn.adapters.onnx_file import read_onnx
from jcnn.adapters.options import ModelOptions, checked
from jcnn.adapters.preprocessing import Preprocessing
from jcnn.errors import DataError, SettingsError
from jcnn.models.classifier import Classifier, keeping_modes

ModelLike = str | Path | nn.Module | Callable[[Tensor], Any]

PARTS = {"geometry": {"size", "resize", "crop"}, "values": {"white", "mean", "std"}}
OTHER_FRAMEWORKS = (".h5", ".keras", ".pb", ".tflite")


def open_model(model: ModelLike, **options: Unpack[ModelOptions]) -> AnyModel:
    """Open any classifier as a module from RGB pictures in [0, 1] to logits.

    Example:
        >>> model = jcnn.open_model("pets.onnx", classes=["cat", "dog"], mean=0.5, std=0.5)
        >>> print(*model.description(), sep="\\n")

    Args:
        model: A jcnn, timm or Hugging Face folder, an ONNX file, a module or a function. No pickle
            is read, and no code from a folder is run.
        options: What the model's own files lack or get wrong; see `ModelOptions`.
    """
    given = checked(options)
    if isinstance(model, AnyModel):
        if given:
            raise SettingsError("This model is open already. Give the options when you open it.")
        return model
    stored = _read(model)
    classes, output = given.pop("classes", None), given.pop("output", None)
    origins = {
        part: origin
        for origin, known in (("from the model", stored.preprocessing), ("given", given))
        for part, fields in PARTS.items()
        if fields & known.keys()
    }
    if "geometry" in origins and "resize" not in stored.preprocessing | given:
        origins["geometry"] = f"the size is {origins['geometry']}, the rest assumed"
    if isinstance(stored.network, Classifier) and (given or output):
        raise SettingsError("A jcnn model holds its own preprocessing. Leave those options out.")
    usual: dict[str, Any] = {"size": None if stored.kind == FUNCTION else USUAL_SIZE}
    preprocessing = Preprocessing(**usual | stored.preprocessing | given)
    if (
        preprocessing.channels == "grey"
        and max(map(len, (preprocessing.mean, preprocessing.std))) > 1
    ):
        raise SettingsError("The model takes grey images, so --mean and --std are one number each.")

    if isinstance(stored.network, Classifier):
        count = len(stored.network.spec.classes)
    else:
        scores = _probe(stored, preprocessing)
        count = scores.shape[1]
        adds_up = bool(((scores.sum(1) - 1).abs() < ROUNDING).all())
        seen: Scores = "probabilities" if in_unit_range(scores) else "logits"
        origins["output"] = "given" if output else "judged by its values"
        output = output or stored.output or seen
        if output == "probabilities" and count > 1 and not adds_up:
            stored = replace(stored, multilabel=True)
    if stored.output and origins.get("output") != "given":
        origins["output"] = "from the model"
    if classes or stored.classes:
        origins["classes"] = "given" if classes else "from the model"
    names = _names(classes or stored.classes, count, stored)
    return AnyModel(stored, preprocessing, names, output or "logits", origins)


def as_module(model: ModelLike) -> nn.Module:
    """Open a path. A module or function is taken to accept the caller's tensors as they are."""
    if isinstance(model, str | Path):
        return open_model(model)
    return model if isinstance(model, nn.Module) else Function(model)


def _read(model: ModelLike) -> Stored:
    if isinstance(model, Classifier):
        spec = model.spec
        return Stored(
            network=model,
            kind=f"jcnn model on {spec.backbone}",
            classes=spec.classes,
            preprocessing={"size": spec.size, "resize": "fit", "white": 1.0},
            output="logits",
            multilabel=spec.multilabel,
            thresholds=spec.thresholds,
            grey_scale=spec.grey_scale,
        )
    if not isinstance(model, str | Path):
        return Stored(network=as_module(model), kind=FUNCTION)
    path = Path(model).expanduser()
    if not path.exists():
        raise DataError(
            f"{path} does not exist. Name a jcnn, timm or Hugging Face folder, or an ONNX file. "
            "A model on a hub must be downloaded first, as with `hf download NAME --local-dir DIR`."
        )
    if path.is_dir():
        return _read_folder(path)
    if path.suffix.lower() in (".safetensors", ".json"):
        return _read_folder(path.parent)
    if path.suffix.lower() in folders.PICKLES:
        raise folders.pickled(path)
    if path.suffix.lower() in OTHER_FRAMEWORKS:
        raise DataError(f"{path} is a TensorFlow or Keras model. Convert it to ONNX with tf2onnx.")
    return read_onnx(path)


def _read_folder(folder: Path) -> Stored:
    if (folder / layout.MODEL_SPEC).is_file():
        return _read(Classifier.load(folder))
    has_weights = any(folder.glob("*.safetensors"))
    if has_weights and (folder / folders.CONFIG).is_file():
        return folders.read_folder(folder)
    if len(graphs := sorted(folder.glob("*.onnx"))) == 1:
        return read_onnx(graphs[0])
    if pickles := sorted(path for path in folder.iterdir() if path.suffix in folders.PICKLES):
        raise folders.pickled(pickles[0])
    raise DataError(
        f"{folder} holds no model. A jcnn model has {layout.MODEL_SPEC}, and a timm or Hugging "
        f"Face one has {folders.CONFIG} and model.safetensors. Otherwise name an ONNX file."
    )


@torch.no_grad()
def _probe(stored: Stored, preprocessing: Preprocessing) -> Tensor:
    """Return the scores for a few unlike pictures, on some of which a logit leaves [0, 1]."""
    generator, size = torch.Generator().manual_seed(0), preprocessing.size or USUAL_SIZE
    pictures = [
        functional.interpolate(torch.rand(2, 3, cells, cells, generator=generator), size).round()
        for cells in (1, 4, 16, 64)
    ]
    try:
        with keeping_modes(stored.network):
            network = stored.network.eval()
            return torch.cat([scores_of(network, preprocessing(pair)) for pair in pictures])
    except (RuntimeError, ValueError, AssertionError) as error:
        raise DataError(
            f"The {stored.kind} fails on images of {size[1]}x{size[0]}: "
            f"{str(error).strip().splitlines()[0]}\nGive the size that it takes, with --size."
        ) from error


def _names(classes: Sequence[str] | None, count: int, stored: Stored) -> list[str]:
    if classes is None:
        return [str(index) for index in range(max(2, count))]
    if count == len(classes) == 1 and not (
        stored.multilabel or isinstance(stored.network, Classifier)
    ):
        return [f"not {classes[0]}", classes[0]]
    if len(classes) != count and (len(classes), count) != (2, 1):
        raise SettingsError(
            f"The {stored.kind} gives {count} scores, but {len(classes)} classes are named. "
            "Name them all with --classes, in the order of its outputs."
        )
    return list(classes)
