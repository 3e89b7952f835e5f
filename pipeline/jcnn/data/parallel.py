"""Work on all cores, in order, with a bounded number of results waiting in memory."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
MOST_WORKERS = 8
ITEMS_A_TASK, FEWEST_TO_FORK = 32, 500

_inherited: list[Any] = []  # In a forked worker, the function and its items.


class Budget:
    """Lets threads work at once only while their costs fit. A cost beyond it all runs alone."""

    def __init__(self, total: int) -> None:
        self._total = self._left = total
        self._changed = threading.Condition()

    @contextmanager
    def taking(self, cost: int) -> Iterator[None]:
        cost = min(cost, self._total)
        with self._changed:
            self._changed.wait_for(lambda: self._left >= cost)
            self._left -= cost
        try:
            yield
        finally:
            with self._changed:
                self._left += cost
                self._changed.notify_all()


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function(item)`. It suits decoders, which release the interpreter's lock."""
    first = list(islice(items := iter(items), 2))
    if len(first) < 2:  # One item is not worth a thread.
        yield from map(function, first)
        return
    with ThreadPoolExecutor(_workers()) as pool:
        yield from _in_order(pool, function, chain(first, items))


def in_processes(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """As `in_threads`, for many small jobs, which would spend their time waiting for that lock.

    The workers are forked, so only results are pickled and `function` must change nothing.
    """
    if len(items) < FEWEST_TO_FORK or sys.platform != "linux":  # On macOS, forking is unsafe.
        yield from in_threads(function, items)
        return
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(_workers(), fork, _inherit, (function, items)) as pool:
        for results in _in_order(pool, _work_from, range(0, len(items), ITEMS_A_TASK)):
            yield from results


def end_with_parent() -> None:
    """Exit if the process that started this one is killed, and leave no orphan holding locks."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _inherit(*job: Any) -> None:
    _inherited[:] = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the parent's to answer.
    end_with_parent()


def _work_from(start: int) -> list[Any]:
    function, items = _inherited
    return list(map(function, items[start : start + ITEMS_A_TASK]))


def _workers() -> int:
    return min(MOST_WORKERS, os.cpu_count() or 1)


def _in_order(pool: Executor, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    waiting: deque[Future[R]] = deque()
    for item in items:
        waiting.append(pool.submit(function, item))
        if len(waiting) > 4 * _workers():
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
