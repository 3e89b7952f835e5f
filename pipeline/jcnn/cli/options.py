"""Options that several commands share, and the settings that they stand for."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from jcnn import layout

if TYPE_CHECKING:
    from jcnn.adapters.model import AnyModel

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


def settings_for(
    images: Path,
    annotations: list[Path] | None,
    labels: list[Path] | None,
    foreground: str,
    changes: list[str] | None,
    artefacts: list[Path] | None = None,
) -> dict[str, Any]:
    """Return settings by dotted key. Paths are absolute, so that queued experiments find them."""
    from jcnn.config import parse_change

    tables = [str(path) for path in labels or []]
    values: dict[str, Any] = {
        "data.images": str(images),
        "data.annotations": [str(path) for path in annotations or []],
        "data.artefacts": [str(path) for path in artefacts or []],
        "data.labels": tables[0] if len(tables) == 1 else tables or None,
        "data.foreground": foreground,
        "model.pretrained": True,
        **dict(map(parse_change, changes or [])),
    }
    return {key: _locate(value) if key in PLACES else value for key, value in values.items()}


def _locate(value: Any) -> Any:
    if isinstance(value, list):
        return [_locate(item) for item in value]
    exists = isinstance(value, str) and Path(value).expanduser().exists()
    return str(Path(value).expanduser().resolve()) if exists else value
