"""A content hash for each of the user's files, so that DVC notices exactly when they change."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jcnn import files, layout
from jcnn.annotations import class_lists, limits
from jcnn.config import DataSettings
from jcnn.errors import DataError

CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class HashedFiles:
    """A file or folder that the user named.

    Attributes:
        hashes: By posix path below `folder`, in sorted order.
    """

    path: Path
    hashes: dict[str, str]

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent


@dataclass(frozen=True)
class Inventory:
    """The user's files.

    Attributes:
        class_lists: Hashes of the files that name YOLO's classes from outside.
        drawn: The masks that `jcnn annotate` saved, if there is a folder of them.
    """

    images: HashedFiles
    annotations: list[HashedFiles]
    labels: list[HashedFiles]
    class_lists: list[str]
    drawn: HashedFiles | None
    artefacts: list[HashedFiles]
    external: list[HashedFiles]

    def as_json(self) -> dict[str, Any]:
        return {
            "images": self.images.hashes,
            "annotations": [source.hashes for source in self.annotations],
            "artefacts": [source.hashes for source in self.artefacts],
            "external": [source.hashes for source in self.external],
            "labels": [source.hashes for source in self.labels],
            "class_lists": self.class_lists,
            "drawn": self.drawn.hashes if self.drawn else {},
        }


def check_sources(data: DataSettings) -> None:
    """Raise unless the images, annotations and labels are where the settings say."""
    _check(data.images, data.annotations, data.labels_files, data.artefacts, data.external)


def check_names(data: DataSettings) -> None:
    """Name an image file whose name is not Unicode. DVC would fail on it without naming it."""
    walk(data.images)


def take(data: DataSettings, cache_dir: Path | None, drawn: Path | None = None) -> Inventory:
    """List and hash the user's files. One whose size and times are unchanged is not read."""
    memory = cache_dir and cache_dir / "hashes.json"
    return take_paths(
        data.images,
        data.annotations,
        data.labels_files,
        memory,
        drawn,
        data.artefacts,
        data.external,
    )


def take_paths(
    images: Path,
    annotations: Sequence[Path],
    labels: Sequence[Path] | None,
    memory: Path | None,
    drawn: Path | None = None,
    artefacts: Sequence[Path] = (),
    external: Sequence[Path] = (),
) -> Inventory:
    """Take an inventory. Without a `memory` file no content is read, and paths stand for it."""
    _check(images, annotations, labels or [], artefacts, external)
    known: dict[str, list[str]] = files.read_json(memory) if memory and memory.exists() else {}
    seen: dict[str, list[str]] = {}

    def content_hash(path: str) -> str:
        try:
            status = os.stat(path)  # noqa: PTH116 - pathlib would double this stage's time.
            state = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            if memory is None or status.st_size > limits.FILE_BYTES:
                return files.hash_value([path, status.st_size])
            entry = seen.get(path) or known.get(path)
            seen[path] = entry if entry and entry[0] == state else [state, files.hash_file(path)]
        except OSError:  # Whoever opens the file next reports it.
            return files.hash_value(path)
        return seen[path][1]

    def source(path: Path) -> HashedFiles:
        found = walk(path.absolute())
        if path.name.endswith(class_lists.SETTINGS):  # YOLO's data.yaml stands for its labels.
            found += [pair for pair in walk(path.absolute().parent) if pair[0].endswith(".txt")]
        return HashedFiles(path, {name: content_hash(full) for name, full in found})

    sources = [source(path) for path in dict.fromkeys(annotations)]
    marks = [source(path) for path in dict.fromkeys(artefacts)]
    with_text = [
        s.folder.resolve() for s in sources + marks if any(n.endswith(".txt") for n in s.hashes)
    ]
    lists = [content_hash(str(path)) for f in with_text if (path := class_lists.find(f, f))]
    own = source(drawn) if drawn and _has_drawn(drawn) else None
    tables = [source(path) for path in dict.fromkeys(labels or [])]
    inventory = Inventory(
        source(images), sources, tables, lists, own, marks, [*map(source, external)]
    )
    if memory and seen != known:
        files.write_json(memory, seen)
    return inventory


def walk(path: Path) -> list[tuple[str, str]]:
    """Return the name and full path of a file, or of each file below a folder, sorted."""
    if not path.is_dir():
        return [(path.name, str(path))]
    return sorted(_descend(str(path), "", (os.path.realpath(path),)))


def _descend(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if len(above) > limits.FOLDER_DEPTH:
        raise DataError(
            f"{folder} lies more than {limits.FOLDER_DEPTH} folders deep. Move its files up."
        )
    with os.scandir(folder) as entries:
        visible = [e for e in entries if not e.name.startswith(".") and e.name not in CLUTTER]
    for entry in visible:
        if entry.name.encode(errors="ignore").decode() != entry.name:
            raise DataError(
                f"{os.fsencode(entry.path)!r}: the name is not valid "
                f"{sys.getfilesystemencoding()}. Rename it or, if it is UTF-8, set PYTHONUTF8=1."
            )
        if not entry.is_dir():
            if entry.is_file() or not Path(entry).exists():  # A broken link is reported later.
                yield prefix + entry.name, entry.path
        elif (real := os.path.realpath(entry)) not in above and not _is_jcnn(Path(entry)):
            yield from _descend(entry.path, f"{prefix}{entry.name}/", (*above, real))


def _is_jcnn(folder: Path) -> bool:
    """A project among the images, or its drawn masks, must not be taken for the user's data."""
    project = folder.parent.parent if folder.match(layout.DRAWN.as_posix()) else folder
    return (project / "dvc.yaml").exists() and (project / "stages").is_dir()


def _has_drawn(folder: Path) -> bool:
    """Refuse to go on without masks that DVC knows of, as a clone would before its first pull."""
    pointer = folder.with_suffix(".dvc")
    if pointer.exists() and not folder.is_dir():
        raise DataError(
            f"{folder} is missing. Run `dvc pull`, or delete {pointer.name} to give up its masks."
        )
    return folder.is_dir()


def _check(
    images: Path,
    annotations: Sequence[Path],
    labels: Sequence[Path],
    artefacts: Sequence[Path],
    external: Sequence[Path],
) -> None:
    wanted = [
        ("data.images", "folder", images, images.is_dir()),
        *(("data.annotations", "file or folder", path, path.exists()) for path in annotations),
        *(("data.artefacts", "file or folder", path, path.exists()) for path in artefacts),
        *(("data.external", "folder", path, path.is_dir()) for path in external),
        *(("data.labels", "file", path, path.is_file()) for path in labels),
    ]
    if faults := [
        f"{path}: there is no such {kind}. Correct {setting}, or run `dvc pull` if DVC keeps it."
        for setting, kind, path, found in wanted
        if not found
    ]:
        raise DataError("\n".join(faults))
    for path in external:
        if path.resolve().is_relative_to(images.resolve()):
            raise DataError(
                f"{path}, in data.external, lies inside data.images and would be trained on. "
                "Move it out of there."
            )
