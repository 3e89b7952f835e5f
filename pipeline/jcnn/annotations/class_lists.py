"""The files beside YOLO labels that name their class numbers."""

from pathlib import Path

import yaml

from jcnn.annotations.reading import parsing, read_text

LISTS = ("classes.txt", ".names", ".labels")
SETTINGS = (".yaml", ".yml")
LEVELS_ABOVE = 2  # From labels/train to the data set's own folder.
LARGEST_BYTES = 2**20


def find(folder: Path, source: Path) -> Path | None:
    """Return the nearest class list in or above `folder`, at most two levels above `source`."""
    for level in [folder, *folder.parents][
        : len(folder.parts) - len(source.parts) + 1 + LEVELS_ABOVE
    ]:
        for pattern in (*LISTS, *SETTINGS):
            for path in sorted(level.glob(f"*{pattern}")):
                if _is_class_list(path):
                    return path
    return None


def read(path: Path) -> dict[int, str]:
    with parsing(path):
        text = read_text(path)
        if not path.name.endswith(SETTINGS):
            return dict(enumerate(name.strip() for name in text.strip().splitlines()))
        # As plain text, so that a class named `no` does not become false.
        names = yaml.load(text, yaml.BaseLoader)["names"]
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): name.strip() for number, name in numbered}


def _is_class_list(path: Path) -> bool:
    if path.name.startswith(".") or not path.is_file() or path.stat().st_size > LARGEST_BYTES:
        return False
    return path.name.endswith(LISTS) or b"\nnames:" in b"\n" + path.read_bytes()
