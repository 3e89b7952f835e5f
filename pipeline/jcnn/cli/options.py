"""Options that several commands share, and the settings that they stand for."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from jcnn import layout
from jcnn.errors import JcnnError, SettingsError

if TYPE_CHECKING:
    from jcnn.adapters.model import AnyModel
    from jcnn.config import Settings

PLACES = {
    "data.images",
    "data.annotations",
    "data.artefacts",
    "data.external",
    "data.labels",
    "model.backbone",
    "model.mask_backbone",
}
IMAGES = typer.Option(metavar="DIR", help="The folder of images, searched to any depth.")
MODEL = "A model folder or an MLflow URI. By default, the project's guided model."
Annotations = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="Masks, boxes or outlines. Repeat it to mix sources."),
]
Artefacts = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="Annotations that mark a shortcut, such as a logo."),
]
Labels = Annotated[
    list[Path] | None,
    typer.Option(metavar="CSV", help="Each image's label, if not its folder's name. Repeatable."),
]
Foreground = Annotated[
    str, typer.Option(metavar="1,3", help="The values or labels that count as evidence.")
]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as alpha=1.5."),
]
MACHINE = ("train.device", "study.ray")
MachineChanges = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help=f"Change {' or '.join(MACHINE)}."),
]

ANY_MODEL = (
    "A jcnn, timm or Hugging Face folder, an ONNX file or an MLflow URI. By default, the project's "
    "guided model."
)


def _about_the_model(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{text} By default, from the model's files.")


Classes = Annotated[
    str | None, _about_the_model("A,B", "The outputs' names in order, or a file with one a line.")
]
Size = Annotated[str | None, _about_the_model("WxH", "The input's size, as in 224 or 320x240.")]
Resize = Annotated[str | None, _about_the_model("HOW", "stretch, crop (the centre) or fit (pad).")]
Crop = Annotated[float | None, _about_the_model("SHARE", "How much of the side is kept, as 0.875.")]
Channels = Annotated[str | None, _about_the_model("ORDER", "rgb, bgr or grey.")]
White = Annotated[float | None, _about_the_model("VALUE", "A white pixel's value: 1 or 255.")]
Mean = Annotated[str | None, _about_the_model("R,G,B", "Subtracted from the pixels.")]
Std = Annotated[str | None, _about_the_model("R,G,B", "What they are then divided by.")]
Output = Annotated[str | None, _about_the_model("KIND", "logits or probabilities.")]


def any_model(where: str | None, parameters: dict[str, Any]) -> "AnyModel":
    """Open a model with those of a command's parameters that describe it."""
    from jcnn.adapters.load import open_model
    from jcnn.adapters.options import ModelOptions

    given = cast(ModelOptions, {name: parameters[name] for name in ModelOptions.__annotations__})
    if where is not None and not where.startswith(layout.MODEL_URIS):
        return open_model(where, **given)
    from jcnn.tracking import models

    return open_model(models.open_model(where), **given)


def machine_settings(changes: list[str] | None) -> "Settings":
    """Return where a stored model runs: as `--set` says, or else as any project here does."""
    from jcnn import config
    from jcnn.device import available_devices
    from jcnn.project.lifecycle import find_project

    given, project = located(changes), {}
    if others := sorted(given.keys() - set(MACHINE)):
        raise SettingsError(f"--set takes {' and '.join(MACHINE)} here, and not {others[0]}.")
    with suppress(JcnnError):  # A model needs no project, nor one whose other settings are sound.
        project = dict(config.flatten(config.read_mapping(find_project() / layout.PARAMS)))
    if project.get("train.device") not in available_devices():  # It was trained elsewhere.
        project.pop("train.device", None)
    return config.load(overrides={key: project[key] for key in MACHINE if key in project} | given)


def settings_for(
    images: Path,
    annotations: list[Path] | None,
    labels: list[Path] | None,
    foreground: str,
    changes: list[str] | None,
    artefacts: list[Path] | None = None,
) -> dict[str, Any]:
    """Return settings by dotted key. Paths are absolute, so that queued experiments find them."""
    tables = [str(path) for path in labels or []]
    values: dict[str, Any] = {
        "data.images": str(images),
        "data.annotations": [str(path) for path in annotations or []],
        "data.artefacts": [str(path) for path in artefacts or []],
        "data.labels": tables[0] if len(tables) == 1 else tables or None,
        "data.foreground": foreground,
        "model.pretrained": True,
    }
    return _locate_all(values) | located(changes)


def located(changes: list[str] | None) -> dict[str, Any]:
    """Return what `--set` gives, by dotted key and with absolute paths."""
    from jcnn.config import parse_change

    return _locate_all(dict(map(parse_change, changes or [])))


def check_target(target: Path, labels_files: list[Path]) -> None:
    """Refuse now what would fail at the end, or would replace what it reads."""
    from jcnn.annotations.reading import IMAGES

    if target.is_dir():
        raise SettingsError(f"{target} is a folder. Name a file in it.")
    if target.resolve() in labels_files or target.name.lower().endswith((*IMAGES, ".csv")):
        raise SettingsError(f"{target} is named like your data. Name an .html or a .json file.")


def _locate_all(values: dict[str, Any]) -> dict[str, Any]:
    return {key: _locate(value) if key in PLACES else value for key, value in values.items()}


def _locate(value: Any) -> Any:
    if isinstance(value, list):
        return [_locate(item) for item in value]
    exists = isinstance(value, str) and Path(value).expanduser().exists()
    return str(Path(value).expanduser().resolve()) if exists else value
