"""CPU time of `dvc repro` on a case: the first run, a new `alpha`, and 100 new images.

    python -m benchmarks.retraining WORK waterbirds tiles

To time another release beside it, put that release's `pipeline/` on PYTHONPATH.
"""

import argparse
import resource
import shutil
import subprocess
from pathlib import Path

from benchmarks import cases

NEW_IMAGES = 100


def cpu_seconds(folder, *command):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run(command, cwd=folder, check=True)
    return round(used() - before)


def deliver(data):
    """Add unseen images of the training data's own kind, under their true labels."""
    rows = [line.split(",") for line in (data / "truth.csv").read_text().split()[1:]]
    for name, label, _ in rows[:: len(rows) // NEW_IMAGES][:NEW_IMAGES]:
        shutil.copy(data / "holdout" / name, data / "images" / label / name)
        if (labels := data / "labels.csv").exists():
            with labels.open("a") as file:
                print(name, label, name, sep=",", file=file)


def measure(case, work):
    cases.make(case, data := work / case / "data", seed=0)
    project = cases.create_project(data, seed=0)
    first = cpu_seconds(project, "dvc", "repro")
    alpha = cpu_seconds(project, "dvc", "exp", "run", "-S", "alpha=1.5")
    deliver(data)
    more = cpu_seconds(project, "dvc", "repro")
    return f"{case}: first run {first} s, a new alpha {alpha} s, {NEW_IMAGES} new images {more} s"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("cases", nargs="+", choices=cases.MASKS)
    options = parser.parse_args()
    print(*[measure(case, options.work) for case in options.cases], sep="\n")


if __name__ == "__main__":
    main()
