"""How each stage's time, memory and cache grow with the number of images.

    python -m benchmarks.scale WORK [10000 100000]

The photos are generated. One thin block of DINOv2-base's width stands in for both transformers, so
that a CPU gets through them while features have their real length or more. Each size is run from
nothing, and again with 100 new images. The straight line to a million means little for the memory
of the stages from `plan` on, as their samples fill up at different sizes.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
import yaml

from benchmarks import synthetic

NEW_IMAGES, MASKS, MILLION = 100, 20, 10**6
PHOTO = (160, 120)
TRANSFORMER = {"embed_dim": 768, "depth": 1, "num_heads": 1, "mlp_ratio": 0.02, "patch_size": 4}


def write_transformer(folder):
    synthetic.backbone_folder(folder, "test_vit", **TRANSFORMER)


def run_stage(project, command):
    """Return its CPU seconds, with those of its workers, and its peak memory in MB."""
    process = subprocess.Popen(
        [sys.executable, *command.split()[1:]], cwd=project, stdout=sys.stderr
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    print(f"{command}: {usage.ru_utime:.0f} s, {usage.ru_maxrss >> 10} MB", file=sys.stderr)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def run_pipeline(project):
    stages = yaml.safe_load((project / "dvc.yaml").read_text())["stages"]
    found = {name: run_stage(project, stage["cmd"]) for name, stage in stages.items()}
    return pd.DataFrame(found, ["seconds", "MB"]).T


def cache_bytes(project):
    return sum(path.stat().st_size for path in (project / ".jcnn").rglob("*") if path.is_file())


def measure(work, count, options):
    synthetic.add_photos(data := work / str(count), range(count), PHOTO, masks=MASKS)
    subprocess.run(
        ["jcnn", "init", "project", "--images=images", "--annotations=masks", *options],
        cwd=data,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    first, cached = run_pipeline(data / "project"), cache_bytes(data / "project")
    synthetic.add_photos(data, range(count, count + NEW_IMAGES), PHOTO, masks=0)
    again = run_pipeline(data / "project")["seconds"].rename("again")
    return first.join(again), cached


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("counts", nargs="*", type=int, default=[10_000, 100_000])
    given = parser.parse_args()
    backbone = given.work / "transformer"
    with ProcessPoolExecutor(1) as apart:  # A stage's peak would begin at this process's size.
        apart.submit(write_transformer, backbone).result()
    options, results = [f"--set=model.backbone={backbone}", "--set=data.size=64"], {}
    for count in given.counts:
        results[count] = table, cached = measure(given.work, count, options)
        print(
            f"{count:,} images; {cached / 1e9:.2f} GB of cache",
            table.round(1),
            sep="\n",
            flush=True,
        )
    if len(results) > 1:
        (few, small), (many, large) = min(results.items()), max(results.items())
        table, cached = (
            b + (b - a) * (MILLION - many) / (many - few) for a, b in zip(small, large, strict=True)
        )
        print(f"A million, by a straight line; {cached / MILLION / 1e3:.1f} KB of cache an image")
        print(table.round())


if __name__ == "__main__":
    main()
