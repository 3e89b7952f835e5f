"""Faults that the user can fix. Each message names the file, the cause and the fix."""

import difflib
import io
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

FULL_DISK = (
    "disk I/O error",
    "No space left on device",
    "Disk quota exceeded",
    "File too large",
    "disk is full",
)
NO_MEMORY = ("out of memory", "allocate memory", "bad_alloc")
LESS_MEMORY = "Lower train.batch_size or data.size, or use a machine with more memory."


class JcnnError(Exception):
    """A fault that commands and stages show as a message, without a traceback."""


class SettingsError(JcnnError):
    """A setting is unknown, or its value cannot be used."""


class DataError(JcnnError):
    """An image, annotation, labels file or model folder cannot be used."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or nothing if none is near."""
    nearest = difflib.get_close_matches(wrong.lower(), list(known), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def listed(names: Iterable[str], most: int = 4) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the program with a message when the block meets a fault that is not a bug."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # An ASCII locale cannot print every class.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except Exception as error:
        if shortage := _shortage(error):
            sys.exit(f"error: {shortage}")
        if isinstance(error, JcnnError | OSError):
            sys.exit(f"error: {error}")
        raise


def _shortage(error: Exception) -> str | None:
    """Explain a lack of disk or memory. Libraries report both under types of their own."""
    text = str(error).partition("\n")[0]
    if any(sign in text for sign in FULL_DISK):
        return f"The disk is full or failing. Free some space, and run the command again.\n{text}"
    if isinstance(error, JcnnError):
        return None
    if isinstance(error, BrokenExecutor):
        return "A worker process was killed, as happens when memory runs out. Run it again."
    if isinstance(error, MemoryError) or any(sign in text for sign in NO_MEMORY):
        return f"Out of memory ({text or 'Python got no more'}). {LESS_MEMORY}"
    return None
