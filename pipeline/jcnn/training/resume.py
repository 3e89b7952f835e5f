"""Save a run's whole state now and then, so that a killed run goes on where it stopped."""

import io
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from jcnn import files
from jcnn.training import distributed

FEWEST_SECONDS, MOST_SECONDS = 2.0, 30.0
WORK_A_SAVE = 60  # Between those two, saving takes one part in this many of the time.
ABANDONED_SECONDS = 7 * 24 * 3600


class Resume:
    """The saved state of the run that `key` stands for."""

    def __init__(self, cache: Path, key: str) -> None:
        self._path = cache / "resume" / key / "state.pt"
        self._due = time.monotonic() + FEWEST_SECONDS
        self._leads = distributed.place().rank == 0

    def load(self) -> dict[str, Any] | None:
        return distributed.from_leader(self._read() if self._leads else None)

    def offer(self, state: Callable[[], dict[str, Any]]) -> None:
        """Save the state if a save is due."""
        if not self._leads or (started := time.monotonic()) < self._due:
            return
        torch.save(state(), saved := io.BytesIO())  # Writing itself, it would hide a full disk.
        with files.atomic(self._path) as draft:
            draft.write_bytes(saved.getbuffer())
        now = time.monotonic()
        self._due = now + min(max(FEWEST_SECONDS, WORK_A_SAVE * (now - started)), MOST_SECONDS)

    def clear(self) -> None:
        """Delete this run's state, and that of runs which nobody came back to."""
        own = self._path.parent
        for folder in own.parent.glob("*") if self._leads else ():
            with suppress(OSError):  # Other runs clear theirs meanwhile.
                if folder == own or time.time() - folder.stat().st_mtime > ABANDONED_SECONDS:
                    shutil.rmtree(folder)

    def _read(self) -> dict[str, Any] | None:
        try:
            return torch.load(self._path, map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, UnpicklingError):  # None, or cut by a power loss.
            return None
