"""The files beside YOLO labels that name their class numbers."""

from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import yaml

from jcnn.annotations.reading import parsing, read_text
from jcnn.errors import DataError

LISTS = ("classes.txt", ".names", ".labels")
SETTINGS = (".yaml", ".yml")
LEVELS_ABOVE = 2  # From labels/train to the data set's own folder.
LARGEST_BYTES = 2**20


class ClassList(dict[int, str]):
    """Class names by number.

    Attributes:
        keypoint_values: How many numbers follow the box in a pose row; 0 if there are no poses.
    """

    keypoint_values = 0


def find(folder: Path, source: Path) -> Path | None:
    """Return the nearest class list in or above `folder`, at most two levels above `source`."""
    levels = len(folder.parts) - len(source.parts) + 1 + LEVELS_ABOVE
    return next(_nearest_first(folder, levels, (*LISTS, *SETTINGS)), None)


def read(path: Path) -> ClassList:
    with parsing(path):
        if path.name.endswith(SETTINGS):
            settings = _load(path)
            names = settings.get("names") or []
        else:
            beside = next(_nearest_first(path.parent, 1 + LEVELS_ABOVE, SETTINGS), None)
            settings = _load(beside) if beside and b"kpt_shape" in beside.read_bytes() else {}
            names = read_text(path).strip().splitlines()
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        classes = ClassList((int(n), name.strip()) for n, name in numbered if name.strip())
        if not classes:
            raise DataError(
                "it names no classes. Write their names in it, in the order of their numbers, "
                "or delete it to call the classes 0, 1, 2 and so on."
            )
        classes.keypoint_values = prod(map(int, settings.get("kpt_shape") or [0]))
        return classes


def _nearest_first(folder: Path, levels: int, endings: tuple[str, ...]) -> Iterator[Path]:
    for level in [folder, *folder.parents][:levels]:
        for ending in endings:
            yield from filter(_is_class_list, sorted(level.glob(f"*{ending}")))


def _load(path: Path) -> Any:
    # As plain text, so that a class named `no` does not become false.
    return yaml.load(read_text(path), yaml.BaseLoader)


def _is_class_list(path: Path) -> bool:
    if path.name.startswith(".") or not path.is_file() or path.stat().st_size > LARGEST_BYTES:
        return False
    return path.name.endswith(LISTS) or b"\nnames:" in b"\n" + path.read_bytes()
