"""Run a network on many batches: here, or over the Ray cluster that `study.ray` names."""

import copy
import logging
import os
import sys
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

import torch
from torch import nn

from jcnn.config import Settings
from jcnn.device import Device, choose_device, keep_freed_memory
from jcnn.errors import JcnnError

N = TypeVar("N", bound=nn.Module)
T = TypeVar("T")
R = TypeVar("R")
RETRIES = 3  # Of a task whose worker dies.
FEWEST_BATCHES = 4  # Fewer are done before a worker has the network.

_settings: Settings | None = None
_resident: dict[str, tuple[Any, Device]] = {}  # A worker keeps the network of its last task.


def use(settings: Settings) -> None:
    """Send this process's batches to the settings' cluster, if they name one."""
    global _settings
    _settings = settings if settings.study.ray else None


def connect(settings: Settings) -> tuple[Any, int]:
    """Return Ray, and how many of the cluster's GPUs the settings allow."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise JcnnError("study.ray needs Ray. Install jcnn with its `cluster` extra.") from None
    try:
        if not ray.is_initialized():
            ray.init(settings.study.ray, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise JcnnError(
            f"No Ray cluster answers at {settings.study.ray}: {error}\n"
            "Start one with `ray start --head`, or set study.ray to null."
        ) from None
    gpus = ray.cluster_resources().get("GPU", 0) if settings.train.device != "cpu" else 0
    return ray, int(gpus)


def run(
    work: Callable[[N, Device, T], R], network: N, device: Device, batches: Iterable[T]
) -> Iterator[R]:
    """Yield `work(network, device, batch)` in order, without gradients and under autocast.

    Args:
        work: A function of a module that workers can import. It returns nothing on a device.
        network: On `device`. A worker moves its copy to a device of its own.
    """
    batches = iter(batches)
    first = list(islice(batches, FEWEST_BATCHES if _settings else 0))
    if len(first) == FEWEST_BATCHES and (joined := _join()):
        yield from _fan_out(*joined, work, network, chain(first, batches))
    else:
        yield from run_here(work, network, device, chain(first, batches))


def run_here(
    work: Callable[[N, Device, T], R], network: N, device: Device, batches: Iterable[T]
) -> Iterator[R]:
    for batch in batches:
        with torch.no_grad(), device.autocast():
            result = work(network, device, batch)
        yield result


def _join() -> tuple[Any, int] | None:
    global _settings
    try:
        return connect(_settings) if _settings else None
    except JcnnError as error:  # The answers are the same without it.
        print(f"warning: {error} This machine does the work.", file=sys.stderr)
        _settings = None
        return None


def _fan_out(
    ray: Any, gpus: int, work: Callable[..., R], network: nn.Module, batches: Iterator[Any]
) -> Iterator[R]:
    """Batches travel through Ray, so the workers need no shared storage."""
    # Without max_calls, Ray ends a worker after each task that has a GPU.
    task = ray.remote(num_gpus=min(gpus, 1), max_calls=0, max_retries=RETRIES)(_on_worker)
    sent = uuid.uuid4().hex, ray.put(copy.deepcopy(network).cpu()), "auto" if gpus else "cpu"
    workers = gpus or ray.cluster_resources().get("CPU", 1)
    waiting: deque[Any] = deque()
    try:
        for batch in batches:
            waiting.append(task.remote(work, sent, batch))
            if len(waiting) > 2 * workers:
                yield ray.get(waiting.popleft())
        yield from map(ray.get, waiting)
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise JcnnError(
            f"Ray could not finish a batch: {cause}\nEvery node needs this release of jcnn. "
            "To work on this machine, set study.ray to null."
        ) from None


def _on_worker(work: Callable[..., R], sent: tuple[str, Any, str], batch: Any) -> R:
    import ray

    name, reference, kind = sent
    if name not in _resident:
        keep_freed_memory()
        _resident.clear()
        network, device = _resident[name] = ray.get(reference), choose_device(kind)
        device.place(network)
    return next(run_here(work, *_resident[name], [copy.deepcopy(batch)]))  # Ray's is read-only.
