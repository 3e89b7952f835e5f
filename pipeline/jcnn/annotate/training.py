"""Version the drawn masks, and run the pipeline on them while the page watches."""

import os
import re
import subprocess
import sys
from collections import deque
from pathlib import Path
from threading import Thread
from typing import Any

from jcnn import config, layout
from jcnn.errors import JcnnError
from jcnn.project import history
from jcnn.tracking import store

STAGE = re.compile(r"(?:Running stage|Stage) '(\w+)'")
LINES = 12


def version_masks(home: Path) -> bool:
    """Add the drawn masks to DVC, and tell whether there are any."""
    if not (folder := home / layout.DRAWN).is_dir():
        return False
    try:
        with store.turn(home), history.open_dvc(home) as repository:
            repository.add(str(folder), relink=False)
    except JcnnError as error:
        raise JcnnError(
            f"The masks are saved, but not versioned. Run `dvc add {layout.DRAWN}`.\n{error}"
        ) from None
    return True


def require_all_masks(home: Path) -> None:
    """Versioning a folder that lacks a colleague's masks would drop them from the project."""
    if not (pointer := (home / layout.DRAWN).with_suffix(".dvc")).exists():
        return
    (recorded,) = config.read_mapping(pointer)["outs"]
    with history.open_dvc(home) as repository:
        was_here = repository.cache.local.exists(recorded["md5"])
    if not was_here:
        raise JcnnError(
            f"{pointer} names masks that were never on this machine. Run `dvc pull {layout.DRAWN}`."
        )


class Training:
    """One `dvc repro` at a time. Its output also goes to the terminal."""

    def __init__(self, home: Path) -> None:
        self._home, self._lines = home, deque[str](maxlen=LINES)
        self._state, self._stages = "not started", list[str]()
        self._thread = Thread(target=self._run)

    def start(self) -> None:
        if self._state != "running":
            self._state, self._stages, self._thread = "running", [], Thread(target=self._run)
            self._lines.clear()
            self._thread.start()

    def wait(self) -> None:
        if self._thread.is_alive():
            self._thread.join()

    def progress(self) -> dict[str, Any]:
        total = len(config.read_mapping(self._home / "dvc.yaml")["stages"])
        return {
            "state": self._state,
            "stages": self._stages,
            "total": total,
            "lines": [*self._lines],
        }

    def _run(self) -> None:
        succeeded = False
        try:
            version_masks(self._home)
            with store.turn(self._home):
                succeeded = self._reproduce() == 0
        except JcnnError as error:
            self._lines.append(str(error))
        finally:
            self._state = "done" if succeeded else "failed"

    def _reproduce(self) -> int:
        history.put_our_python_first()
        with subprocess.Popen(
            [sys.executable, "-m", "dvc", "repro"],
            cwd=self._home,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                print(line, end="", flush=True)
                self._stages += STAGE.findall(line)
                self._lines.extend(filter(None, [line.strip()]))
        return process.returncode
