"""Run cells in local processes or on a Ray cluster, and say how each one ended."""

import multiprocessing
import os
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stderr, redirect_stdout
from queue import SimpleQueue

from jcnn import layout
from jcnn.config import Settings
from jcnn.data.parallel import end_with_parent
from jcnn.errors import exit_on_error
from jcnn.studies.cells import Cell

Ending = tuple[Cell, str | None]
"""A cell, and why it failed if it did."""

MOST_CPU_WORKERS = 8  # Each holds PyTorch and a model, so further cores go to threads.
DIED = "Its process died, perhaps for lack of memory. Lower study.workers or train.batch_size."


def run_cells(cells: list[Cell], settings: Settings) -> Iterator[Ending]:
    if cells:
        yield from (_on_ray if settings.study.ray else _locally)(cells, settings)


def attempt(cell: Cell) -> str | None:
    """Run a cell with its output in a log of its own. Return why it failed, if it did."""
    from jcnn.studies.cell import run_cell

    if not (cell.home / layout.PARAMS).exists():
        return f"This worker cannot see {cell.home}. Put the project on shared storage."
    cell.folder.mkdir(parents=True, exist_ok=True)
    path = cell.folder / "log.txt"
    with path.open("a", 1, "utf-8") as log, redirect_stdout(log), redirect_stderr(log):
        try:
            with exit_on_error():
                run_cell(cell)
        except SystemExit as fault:
            return str(fault).removeprefix("error: ")
        except Exception as bug:
            traceback.print_exc()
            return f"{bug!r}. See {path}."
    return None


def _locally(cells: list[Cell], settings: Settings) -> Iterator[Ending]:
    """Give each worker a pool of its own, as one death breaks every job in a pool."""
    from joblib import cpu_count  # Unlike os.cpu_count, it heeds a container's limit.

    gpus, cores = _gpus(settings), cpu_count(only_physical_cores=True)
    workers = settings.study.workers
    if workers == "auto":
        workers = len(gpus) or min(cores, MOST_CPU_WORKERS)
    workers = min(workers, len(cells))
    threads = os.environ.get("OMP_NUM_THREADS", str(max(1, cores // workers)))

    def start(number: int) -> ProcessPoolExecutor:
        variables = {"OMP_NUM_THREADS": threads}
        if gpus:
            variables["CUDA_VISIBLE_DEVICES"] = gpus[number % len(gpus)]
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _enter, (variables,))

    pools, idle = [start(number) for number in range(workers)], SimpleQueue[int]()
    for number in range(workers):
        idle.put(number)

    def run(cell: Cell) -> Ending:
        number = idle.get()
        try:
            return cell, pools[number].submit(attempt, cell).result()
        except BrokenProcessPool:
            pools[number] = start(number)
            return cell, DIED
        finally:
            idle.put(number)

    waiters = ThreadPoolExecutor(workers)
    try:
        yield from (job.result() for job in as_completed([waiters.submit(run, c) for c in cells]))
    finally:
        waiters.shutdown(wait=False, cancel_futures=True)
        for process in multiprocessing.active_children():
            process.kill()


def _gpus(settings: Settings) -> list[str]:
    if settings.train.device not in ("auto", "cuda"):
        return []
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else list(map(str, range(count)))


def _enter(variables: dict[str, str]) -> None:
    os.environ.update(variables)  # Before PyTorch is imported.
    end_with_parent()


def _on_ray(cells: list[Cell], settings: Settings) -> Iterator[Ending]:
    from jcnn import cluster

    ray, gpus = cluster.connect(settings)
    try:
        workers = settings.study.workers
        cells_a_gpu = -(-workers // gpus) if gpus and workers != "auto" else 1
        # Ray runs the cell again if its worker dies, and training then resumes.
        options = {"num_gpus": bool(gpus) / cells_a_gpu, "max_retries": cluster.RETRIES}
        task = ray.remote(attempt).options(**options)
        waiting = {task.remote(cell): cell for cell in cells}
        while waiting:
            (job,), _ = ray.wait(list(waiting))
            cell = waiting.pop(job)
            try:
                yield cell, ray.get(job)
            except ray.exceptions.RayError as error:
                yield cell, f"Ray could not finish it: {str(error).strip().splitlines()[-1]}"
    finally:
        ray.shutdown()
