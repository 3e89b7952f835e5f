"""Options that several commands share, and the settings that they stand for."""

from pathlib import Path
from typing import Annotated, Any

import typer

PLACES = {
    "data.images",
    "data.annotations",
    "data.artefacts",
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
