"""timm and Hugging Face folders. Weights come from safetensors alone, and code from the library."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

from jcnn import files
from jcnn.adapters.model import Stored
from jcnn.errors import DataError, JcnnError

CONFIG, PROCESSOR = "config.json", "preprocessor_config.json"
PICKLES = (".bin", ".ckpt", ".joblib", ".pickle", ".pkl", ".pt", ".pth", ".tar")
LOCAL_ONLY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
RAMP = (600, 800)  # Not square, so that a stretch and a crop differ.


def pickled(path: Path) -> DataError:
    return DataError(
        f"{path} is a pickle, which can run any code when it is read, so jcnn does not read it. "
        "If you trust it, load it yourself, and convert it in one of these ways:\n"
        '  PyTorch:       torch.onnx.export(model.eval(), (example,), "model.onnx")\n'
        '  timm:          timm.models.save_for_hf(model, "folder", safe_serialization=True)\n'
        '  transformers:  model.save_pretrained("folder")\n'
        "Or pass the loaded model to jcnn.audit in Python."
    )


def read_folder(folder: Path) -> Stored:
    config = _read_config(folder)
    if "model_type" in config:
        return _read_transformers(folder, config)
    if "architecture" in config:
        return _read_timm(folder, config)
    raise DataError(
        f"{folder / CONFIG} names neither timm's `architecture` nor transformers' `model_type`. "
        "Save the model with one of those libraries, or export it to ONNX."
    )


def beside(graph: Path) -> tuple[list[str] | None, dict[str, Any]]:
    """Return the classes and preprocessing that Optimum leaves beside an ONNX file."""
    folder = graph.parents[graph.parent.name == "onnx"]
    if not (folder / CONFIG).is_file() or not (folder / PROCESSOR).is_file():
        return None, {}
    return class_names(_read_config(folder).get("id2label")), _processing(folder)


def class_names(value: Any) -> list[str] | None:
    """Read a list, a mapping from numbers or a line with commas. LABEL_0 is no name."""
    if isinstance(value, str):
        value = value.split(",")
    elif isinstance(value, dict) and all(str(key).isdecimal() for key in value):
        value = [value[key] for key in sorted(value, key=int)]
    if not isinstance(value, list | tuple):
        return None
    names = [str(name).strip() for name in value]
    return None if all(re.fullmatch(r"LABEL_\d+", name) for name in names) else names


def _read_config(folder: Path) -> dict[str, Any]:
    with _loading(folder / CONFIG):
        return dict(files.read_json(folder / CONFIG))


@contextmanager
def _loading(path: Path) -> Iterator[None]:
    try:
        yield
    except JcnnError:
        raise
    except Exception as error:  # Each library has types of its own for a file that does not fit.
        cause = " ".join(str(error).split())[:300]
        raise DataError(
            f"{path} cannot be loaded: {cause}\nCopy or save it again, or export it to ONNX."
        ) from error


def _read_timm(folder: Path, config: dict[str, Any]) -> Stored:
    import timm
    from timm.data import ImageNetInfo, infer_imagenet_subset, resolve_model_data_config

    weights = min(folder.glob("*.safetensors"), key=lambda path: path.name != "model.safetensors")
    with _loading(folder):
        # Left to find the weights itself, timm would prefer some pickles.
        network: Any = timm.create_model(f"local-dir:{folder}", pretrained=False)
        network.load_state_dict(load_file(weights))
        data = resolve_model_data_config(network)
    if not network.num_classes:
        raise _headless(folder)
    classes = class_names(network.pretrained_cfg.get("label_names"))
    if classes is None and (subset := infer_imagenet_subset(network)):
        info = ImageNetInfo(subset)
        classes = [f"{info.label_name_to_description(n)}, {n}" for n in info.label_names()]
    channels, height, width = data["input_size"]
    return Stored(
        network=network.eval(),
        kind=f"timm {config['architecture']}",
        classes=classes,
        output="logits",
        preprocessing={
            "size": (height, width),
            "resize": {"squash": "stretch", "border": "fit"}.get(data["crop_mode"], "crop"),
            "crop": data["crop_pct"],
            "interpolation": _interpolation(data["interpolation"]),
            "channels": "grey" if channels == 1 else "rgb",
            "mean": tuple(data["mean"][:channels]),
            "std": tuple(data["std"][:channels]),
        },
    )


def _read_transformers(folder: Path, config: dict[str, Any]) -> Stored:
    transformers = _transformers(folder)
    if "auto_map" in config and config["model_type"] not in transformers.CONFIG_MAPPING:
        raise DataError(
            f"{folder} needs code of its own, which jcnn does not run. If you trust it, load it "
            "yourself, and export it with torch.onnx.export or pass it to jcnn.audit in Python."
        )
    with _loading(folder):
        indexes = map(files.read_json, folder.glob("*.safetensors.index.json"))
        named = [name for index in indexes for name in index["weight_map"].values()]
        for name in filter(None, [*named, config.get("transformers_weights")]):
            if not name.endswith((".safetensors", ".safetensors.index.json")):
                raise pickled(folder / name)
        network, loaded = transformers.AutoModelForImageClassification.from_pretrained(
            folder,
            use_safetensors=True,
            dtype=torch.float32,
            attn_implementation="eager",  # A config could name a kernel to fetch from the hub.
            output_loading_info=True,
            **LOCAL_ONLY,
        )
    if any("num_batches_tracked" not in name for name in loaded["missing_keys"]):
        raise _headless(folder)  # transformers has filled them in at random.
    preprocessing: dict[str, Any] = {}
    if (folder / PROCESSOR).is_file() or "pretrained_cfg" in config:
        preprocessing = _processing(folder, grey=config.get("num_channels") == 1)
    elif isinstance(side := config.get("image_size"), int):
        preprocessing["size"] = side, side
    if config.get("num_channels") == 1:
        preprocessing["channels"] = "grey"
    return Stored(
        network=network.eval(),
        kind=f"Hugging Face {type(network).__name__}",
        classes=class_names(network.config.id2label),
        preprocessing=preprocessing,
        output="logits",
        multilabel=config.get("problem_type") == "multi_label_classification",
    )


def _processing(folder: Path, *, grey: bool = False) -> dict[str, Any]:
    """Measure what the image processor does, as each family has settings of its own for it."""
    with _loading(folder / PROCESSOR):
        processor = _transformers(folder).AutoImageProcessor.from_pretrained(folder, **LOCAL_ONLY)

        def process(pixels: np.ndarray) -> np.ndarray:
            picture = Image.fromarray(pixels.round().astype(np.uint8))
            done = processor(picture.convert("L") if grey else picture, return_tensors="pt")
            return done["pixel_values"][0].double().numpy()

        black, white, red = (
            np.median(process(np.full((*RAMP, 3), colour)), (1, 2))
            for colour in (0, 255, (255, 0, 0))
        )
        ramps = [
            process(np.dstack([places * 255 / length] * 3))[0]
            for places, length in zip(np.indices(RAMP), RAMP, strict=True)
        ]
    size, gain = ramps[0].shape, white - black
    # A ramp's slope in the result is the share of that side which the network sees.
    lines = ramps[0][:, size[1] // 2], ramps[1][size[0] // 2]
    seen = [np.polyfit(np.arange(len(n)) / len(n), n, 1)[0] / gain[0] for n in lines]
    crop = min(1.0, max(seen))
    return {
        "size": None if size == RAMP else size,
        "resize": "stretch" if abs(seen[0] - seen[1]) < 0.02 else "crop",
        "crop": max(size) / round(max(size) / crop),
        "interpolation": _interpolation(getattr(processor, "resample", "bicubic")),
        "channels": "bgr" if ((red - black) / gain).argmax() == 2 else "rgb",
        "mean": tuple((-black / gain).round(5).tolist()),
        "std": tuple((1 / gain).round(5).tolist()),
    }


def _interpolation(name: str | int | None) -> str:
    """Take timm's name or Pillow's number."""
    if name in ("nearest", Image.Resampling.NEAREST):
        return "nearest-exact"
    return "bilinear" if name in ("bilinear", Image.Resampling.BILINEAR) else "bicubic"


def _transformers(folder: Path) -> Any:
    try:
        import transformers
    except ModuleNotFoundError:
        raise JcnnError(
            f"{folder} needs transformers. Install jcnn with its `huggingface` extra."
        ) from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _headless(folder: Path) -> DataError:
    return DataError(
        f"{folder} lacks the weights of a classifier's head, as a bare backbone does. "
        "Name the model that was trained on your classes."
    )
