"""Copies of each run's data that stay on this machine, as they may hold ids and headers.

Neither git nor DVC knows of them, so no push sends them. A file that is unchanged from one run to
the next is stored once.
"""

import filecmp
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from jcnn import files

FOLDER = Path("data/snapshots")
LATEST = FOLDER / "latest"


def take(home: Path, sources: list[Path]) -> None:
    """Copy the files that the next run will read."""
    if not sources:
        shutil.rmtree(home / LATEST, ignore_errors=True)
        return
    (home / FOLDER).mkdir(mode=0o700, parents=True, exist_ok=True)
    files.write_text(home / FOLDER / ".gitignore", "*\n")
    mirror(sources, home / LATEST)


def keep(home: Path, key: str) -> None:
    """Give the latest copy a run's name, unless the run has its copy."""
    if (home / LATEST).is_dir() and not (target := _folder_of(home, key)).exists():
        with files.atomic(target) as draft:
            shutil.copytree(home / LATEST, draft, copy_function=_link)


def forget(home: Path, keys: Iterable[str]) -> None:
    for key in keys:
        shutil.rmtree(_folder_of(home, key), ignore_errors=True)


def mirror(sources: list[Path], folder: Path) -> None:
    """Make the folder hold these files, each under its absolute path, and no others."""
    wanted = {folder / path.relative_to(path.anchor): path for path in sources}
    for stale in [path for path in folder.rglob("*") if path.is_file() and path not in wanted]:
        stale.unlink()
    for target, source in wanted.items():
        if not (target.is_file() and filecmp.cmp(source, target, shallow=False)):
            with files.atomic(target) as draft:  # Never into the old file: others link to it.
                shutil.copyfile(source, draft)


def _folder_of(home: Path, key: str) -> Path:
    return home / FOLDER / key[:12]


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Not every file system has hard links.
        shutil.copyfile(source, target)
