"""Progress with the time left: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import track as track_in_terminal

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 15


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    if sys.stderr.isatty():
        console = Console(stderr=True)
        yield from track_in_terminal(items, description, total, console=console, transient=True)
        return
    started = shown = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if now - shown > SECONDS_BETWEEN_LINES and done < total:
            left = timedelta(seconds=round((now - started) / done * (total - done)))
            print(f"{description}: {done}/{total}, {left} left", file=sys.stderr, flush=True)
            shown = now
