"""Check and time the whole product on a CUDA host. It needs no network and no data.

    python -m benchmarks.gpu [--device cuda] [--images 2000]

It runs the CUDA tests, and then each recipe from `jcnn init` to `jcnn audit`, on generated photos.
The backbones have the real architectures and random weights, so only the times mean anything.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import synthetic
from benchmarks.speed import seconds
from jcnn.device import choose_device
from jcnn.errors import exit_on_error
from jcnn.planning.backbones import DINO_BASE, DINO_SMALL

BACKBONES = {"two-looks": DINO_BASE, "patches": DINO_SMALL, "fine-tune": "resnet50.a1_in1k"}


def check(recipe, work, changes):
    settings = {
        "model.recipe": recipe,
        "model.backbone": work / BACKBONES[recipe],
        "model.mask_backbone": work / DINO_SMALL,
    }
    options = [
        f"--set={change}" for change in (*map("{0[0]}={0[1]}".format, settings.items()), *changes)
    ]
    seconds(work, "jcnn", "init", recipe, "--images=images", "--annotations=masks", *options)
    project, photo = work / recipe, work / "images/a/0.jpg"
    commands = {
        "dvc repro": ["dvc", "repro"],
        "predict": ["jcnn", "predict", work / "images", "--csv=answers.csv"],
        "explain": ["jcnn", "explain", photo, "--regions=grid:9", "--out=maps"],
        "audit": ["jcnn", "audit", "build/plain"],
    }
    times = {name: f"{seconds(project, *command):.0f} s" for name, command in commands.items()}
    accuracy = json.loads((project / "metrics.json").read_text())["guided"]["accuracy"]
    return f"{recipe}: {', '.join(map(' '.join, times.items()))}; accuracy {accuracy}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--images", type=int, default=2000)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    with exit_on_error():
        print(f"On {choose_device(given.device)}")
    os.environ["HF_HUB_OFFLINE"] = "1"
    if given.device == "cuda":
        subprocess.run([sys.executable, "-m", "pytest", "-m", "cuda"], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        synthetic.add_photos(work := Path(scratch), range(given.images), (320, 240), masks=20)
        for name in BACKBONES.values():
            synthetic.backbone_folder(work / name, name)
        changes = f"train.device={given.device}", *given.set
        print(*[check(recipe, work, changes) for recipe in BACKBONES], sep="\n")


if __name__ == "__main__":
    main()
