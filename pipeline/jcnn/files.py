"""Atomic writes, free space and content hashes."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jcnn.errors import JcnnError

READ_BYTES = 2**16


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path for a new file or folder, which replaces `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if draft.is_dir() and target.is_dir():
            shutil.rmtree(target)
        draft.replace(target)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Give a file that is never changed in place a second name, at no cost where links work."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def write_text(target: Path, text: str) -> None:
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def states(paths: Iterable[str | Path]) -> dict[str, tuple[int, int, int]]:
    """Return the size and times of each file that exists. Any write changes them."""
    found = {}
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116 - pathlib doubles the time on a large folder.
            found[str(path)] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return found


def require_space(folder: Path, needed: int) -> None:
    """Raise unless the disk that holds this folder, or will hold it, has so many bytes free."""
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise JcnnError(
            f"This run needs about {needed / 1e9:.1f} GB more on the disk of {folder}, which has "
            f"{free / 1e9:.1f} GB free. Free some space, or move the project to a larger disk."
        )


def hash_file(path: str | Path) -> str:
    digest = hashlib.sha256()  # hashlib.file_digest takes twice as long on a small file.
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - so does pathlib.
        while part := file.read(READ_BYTES):
            digest.update(part)
    return digest.hexdigest()[:32]


def hash_folder(folder: Path, suffixes: tuple[str, ...] = ("",)) -> str:
    """Hash the names and contents of the files below a folder that end in one of the suffixes."""
    paths = (path for path in folder.rglob("*") if path.name.endswith(suffixes) and path.is_file())
    return hash_value({path.relative_to(folder).as_posix(): hash_file(path) for path in paths})


def hash_value(value: Any) -> str:
    """Hash anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
