"""Time each of jcnn's commands beside its baseline, in one run. A GPU is used if there is one.

    python -m benchmarks.speed [PART ...]

Commands are timed whole, start-up included. `repro` and `pets-grid` need JCNN_TEST_DATA.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import joblib
import torch

from benchmarks import intake, ordinary, training
from jcnn.data.demo import write_demo
from jcnn.device import choose_device
from jcnn.models.classifier import Classifier
from jcnn.models.spec import Spec

PYTHON = sys.executable
ORDINARY = PYTHON, ordinary.__file__
PEAK_OF = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds(folder, *command, runs=1):
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        subprocess.run(list(map(str, command)), cwd=folder, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - started)
    return min(times)


def report(work, own, baseline, other):
    print(f"{work}: {own:.2f} s; {baseline}: {other:.2f} s; {other / own:.2f}× as fast", flush=True)


def project_on(folder, name, *options):
    seconds(folder, "jcnn", "init", name, "--images=images", "--annotations=masks", *options)
    return folder / name


def demo_project(folder, name, steps):
    if not (folder / "demo").exists():
        write_demo(folder / "demo")
    options = "--labels=labels.csv", "--set=model.pretrained=false", f"--set=train.steps={steps}"
    return project_on(folder / "demo", name, *options)


def start(folder):
    project = demo_project(folder, "idle", steps=20)
    seconds(project, "dvc", "repro")
    idle, status = (seconds(project, "dvc", verb, runs=3) for verb in ("repro", "status"))
    report("dvc repro with nothing to do", idle, "dvc status", status)


def convert(folder):
    intake.beside_image_folder(folder)


def step(_):
    training.report(training.BACKBONES, choose_device("auto"))


def step_without_bf16(_):
    """Hold PyTorch and oneDNN to AVX2, as on an older CPU."""
    device = replace(choose_device("cpu"), precision=torch.float32)
    with mock.patch.dict(os.environ, ATEN_CPU_CAPABILITY="avx2", ONEDNN_MAX_CPU_ISA="AVX2"):
        training.report(training.BACKBONES, device, ("ordinary loop", "guided"))


def predict(folder):
    spec = Spec(backbone=ordinary.BACKBONE, classes=["a", "b"], size=(ordinary.SIDE,) * 2)
    Classifier(spec).save(folder / "model")
    for count, size in ((20, (500, 375)), (1000, (500, 375)), (100, (4000, 3000))):
        photos = folder / f"{count}"
        intake.add_photos(photos, range(count), size, masks_every=0)
        own = seconds(photos, "jcnn", "predict", "images", "--csv=a.csv", "--model=../model")
        other = seconds(photos, *ORDINARY, "predict", "images")
        report(f"jcnn predict, {count} photos of {size[0]}×{size[1]}", own, "a plain loop", other)


def repro(folder):
    from benchmarks import cases

    cases.make("pets", data := folder / "pets", seed=0)
    project = project_on(data, "project")
    own = seconds(project, "dvc", "repro")
    goal = json.loads((project / "metrics.json").read_text())["guided"]["accuracy"]
    other = 2 * seconds(data, *ORDINARY, "train", "images", goal)
    report("dvc repro on pets", own, f"twice an ordinary fine-tune to {goal:.3f}", other)


def grid(folder, steps=100):
    studied, queued = (demo_project(folder, name, steps) for name in ("studied", "queued"))
    own = seconds(studied, "jcnn", "study", "grid")
    rows = (studied / "studies/results/grid/results.csv").read_text().split()[1:]
    sizes, masks = (",".join(sorted({row.split(",")[at] for row in rows})) for at in (0, 1))
    changes = f"-Sdata.train_size={sizes}", f"-Sdata.mask_count={masks}"
    other = seconds(queued, "dvc", "repro", "validate")
    other += seconds(queued, "dvc", "exp", "run", "--queue", *changes)
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):  # One cell a core, as in the study.
        other += seconds(queued, "dvc", "exp", "run", "--run-all", f"--jobs={joblib.cpu_count()}")
    ended = subprocess.check_output(["dvc", "queue", "status"], cwd=queued, text=True)
    assert ended.count("Success") == len(rows), ended
    report(f"The demo's grid at {steps} steps a cell", own, "dvc exp run --queue", other)


def pets_grid(folder):
    from benchmarks import cases

    pets = cases.SHARED / "data/pets"
    sources = f"--images={pets}/images", f"--annotations={pets}/annotations/trimaps"
    seconds(
        folder, "jcnn", "init", "p", *sources, f"--labels={pets}/labels.csv", "--foreground=1,3"
    )
    print(f"The Pets grid: {seconds(folder / 'p', 'jcnn', 'study', 'grid') / 60:.1f} minutes")


def memory(folder):
    for count in (700, 7000):
        intake.add_photos(photos := folder / f"{count}", range(count), (320, 240), masks_every=70)
        options = "--set=model.pretrained=false", "--set=data.size=160", "--set=train.steps=20"
        project = project_on(photos, "project", *options)
        said = subprocess.check_output([PYTHON, "-c", PEAK_OF, "dvc", "repro"], cwd=project)
        peak = int(said.split()[-1]) / 1024
        print(f"dvc repro on {count} images: its largest stage peaks at {peak:.0f} MB", flush=True)


ON_ANY_MACHINE = [start, step, step_without_bf16, convert, predict, memory, repro, grid]
PARTS = {part.__name__.replace("_", "-"): part for part in [*ON_ANY_MACHINE, pets_grid]}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    default = list(PARTS)[: len(ON_ANY_MACHINE) + (ordinary.DEVICE == "cuda")]
    parser.add_argument("parts", nargs="*", default=default, help=", ".join(PARTS))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](Path(scratch))


if __name__ == "__main__":
    main()
