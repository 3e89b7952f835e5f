"""Faults that the user can fix. Each message names the file, the cause and the fix."""

import difflib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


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


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the program with a message when the block meets a fault that is not a bug."""
    try:
        yield
    except (JcnnError, OSError) as error:
        sys.exit(f"error: {error}")
