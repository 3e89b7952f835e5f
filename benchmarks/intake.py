"""Measure how the intake stages grow with the number of photos.

    python -m benchmarks.intake

Each figure is the least of three runs. CPU time is given too, as other work distorts the clock.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from jcnn.data.dataset import Dataset

SIDE = 160
RUNS = 3
STAGES = ("inventory", "convert", "validate")
# Runs a stage, and leaves its peak memory and the number of files that it decoded in a file.
WATCHED_STAGE = """
import runpy, sys
from pathlib import Path
from PIL import ImageFile
decoded, load = set(), ImageFile.ImageFile.load
ImageFile.ImageFile.load = lambda self: decoded.add(self.filename) or load(self)
runpy.run_module(sys.argv[1], run_name="__main__")
peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
Path("usage").write_text(f"{peak} {len(decoded)}")
"""
IMAGE_FOLDER = """
import os, sys
from torch.utils.data import DataLoader
from torchvision import datasets, transforms
steps = [transforms.Resize(list(map(int, sys.argv[1:]))), transforms.PILToTensor()]
folder = datasets.ImageFolder("images", transforms.Compose(steps))
for batch in DataLoader(folder, 10, num_workers=os.cpu_count(), multiprocessing_context="fork"):
    pass
"""


def add_photos(project: Path, numbers: range, size: tuple[int, int], masks_every: int) -> None:
    """Write grainy JPEGs of `size` (width, height) in two class folders, and some masks."""
    grain = np.random.default_rng(0).integers(0, 24, (*size[::-1], 3), dtype=np.uint8)
    for folder in ("images/a", "images/b", "masks"):
        (project / folder).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        coarse = np.random.default_rng(number).integers(0, 232, (9, 12, 3), dtype=np.uint8)
        pixels = np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR))
        path = project / "images" / "ab"[number % 2] / f"{number}.jpg"
        Image.fromarray(pixels + grain).save(path, quality=90)
        if masks_every and number % masks_every == 0:
            mask = Image.new("L", size)
            ImageDraw.Draw(mask).circle((40 + number % 199, 40 + number % 97), 35, fill=255)
            mask.save(project / "masks" / f"{number}.png")
    data = f"{{images: images, annotations: masks, labels: null, size: {SIDE}}}"
    (project / "params.yaml").write_text(f"data: {data}")


def run_python(project: Path, *arguments: str) -> None:
    environment = os.environ | {"PYTHONPATH": str(Path.cwd()), "DVC_ROOT": str(project)}
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=project, env=environment, check=True, capture_output=True)


def run_stage(project: Path, stage: str) -> np.ndarray:
    """Return the stage's CPU seconds, peak megabytes and files decoded."""
    before = sum(os.times()[2:4])
    run_python(project, "-c", WATCHED_STAGE, f"stages.{stage}")
    kilobytes, decoded = map(int, (project / "usage").read_text().split())
    return np.array([sum(os.times()[2:4]) - before, kilobytes / 1024, decoded])


def report_stages(title: str, runs: list[list[np.ndarray]]) -> None:
    print(title)
    for stage, (seconds, megabytes, decoded) in zip(STAGES, np.min(runs, axis=0), strict=True):
        print(f"  {stage:10}{seconds:6.2f} s CPU{megabytes:6.0f} MB{decoded:6.0f} files decoded")


def least_time(work: Callable[[], object]) -> np.ndarray:
    """Return the clock's and the CPU's seconds."""
    times = []
    for _ in range(RUNS):
        start = np.array([time.perf_counter(), time.process_time()])
        work()
        times.append([time.perf_counter(), time.process_time()] - start)
    return np.min(times, axis=0)


def scaling(project: Path) -> None:
    def from_nothing() -> list[np.ndarray]:
        shutil.rmtree(project / ".jcnn", ignore_errors=True)
        (project / "splits.csv").unlink(missing_ok=True)
        return [run_stage(project, stage) for stage in STAGES]

    def with_five_more(first: int) -> list[np.ndarray]:
        add_photos(project, range(first, first + 5), (320, 240), masks_every=1)
        return [run_stage(project, stage) for stage in STAGES]

    for numbers in (range(700), range(700, 7000)):
        add_photos(project, numbers, (320, 240), masks_every=11)
        report_stages(f"{numbers.stop} images", [from_nothing() for _ in range(RUNS)])
    more = [with_five_more(7000 + 5 * run) for run in range(RUNS)]
    report_stages("5 more images and 5 more masks", more)

    dataset = Dataset(project / "build/dataset", project / ".jcnn/cache")
    batches = np.random.default_rng(0).integers(0, len(dataset), (100, 32))
    _, seconds = least_time(lambda: [(dataset.images(b), dataset.masks(b)) for b in batches])
    print(f"A random batch of 32: {1000 * seconds / len(batches):.1f} ms CPU")


def decoding(project: Path, count: int, size: tuple[int, int]) -> None:
    """Time the two stages beside the script, each whole and then less a run on ten photos."""

    def ours(folder: Path) -> None:
        shutil.rmtree(folder / ".jcnn", ignore_errors=True)
        (folder / "splits.csv").unlink(missing_ok=True)
        for stage in STAGES[:2]:
            run_python(folder, "-m", f"stages.{stage}")

    def theirs(folder: Path) -> None:
        run_python(folder, "-c", IMAGE_FOLDER, str(SIDE * size[1] // size[0]), str(SIDE))

    times = []
    for photos in (10, count):
        add_photos(folder := project / str(photos), range(photos), size, masks_every=0)
        times.append([least_time(partial(work, folder))[0] for work in (ours, theirs)])
    (own, other), (own_rate, other_rate) = times[1], (count - 10) / np.diff(times, axis=0)[0]
    print(
        f"{count} photos of {size[0]}×{size[1]}: convert {own:.2f} s, ImageFolder {other:.2f} s; "
        f"{other / own:.2f}× as fast. Further photos a second: {own_rate:.0f}, {other_rate:.0f}",
        flush=True,
    )


def beside_image_folder(folder: Path) -> None:
    sizes = {(128, 128): 4000, (500, 375): 2000, (1920, 1080): 300, (4000, 3000): 80}
    for size, count in sizes.items():
        decoding(folder / str(size[0]), count, size)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        scaling(Path(scratch))


if __name__ == "__main__":
    main()
