"""Options that several commands share, and the settings that they stand for."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jcnn.errors import SettingsError

IMAGES = typer.Option(metavar="DIR", help="The folder of images, searched to any depth.")
MODEL = "A model folder or an MLflow URI. By default, the project's guided model."
Annotations = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="Masks, boxes or outlines. Repeat it to mix sources."),
]
Labels = Annotated[
    Path | None,
    typer.Option(metavar="CSV", help="Each image's label. By default, its folder's name."),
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
    labels: Path | None,
    foreground: str,
    changes: list[str] | None,
) -> dict[str, Any]:
    """Return settings by dotted key. Paths are absolute, so that queued experiments find them."""
    values: dict[str, Any] = {
        "data.images": _absolute(images),
        "data.annotations": [_absolute(path) for path in annotations or []],
        "data.labels": labels and _absolute(labels),
        "data.foreground": foreground,
        "model.pretrained": True,
        **dict(map(_parse_change, changes or [])),
    }
    for key in ("model.backbone", "model.mask_backbone"):
        if (folder := Path(str(values.get(key))).expanduser()).is_dir():
            values[key] = _absolute(folder)
    return values


def _parse_change(change: str) -> tuple[str, Any]:
    import yaml

    key, equals, value = change.partition("=")
    if not equals:
        raise SettingsError(f"--set {change} has no value. Write it as in --set alpha=1.5.")
    try:
        return key.strip(), yaml.safe_load(value)
    except yaml.YAMLError:
        raise SettingsError(f"--set {change}: the value is not valid YAML. Quote it.") from None


def _absolute(path: Path) -> str:
    return str(path.expanduser().resolve())
