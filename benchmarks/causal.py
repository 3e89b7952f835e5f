"""Time A-ACE beside the direct Hessian method on MNIST, and `jcnn explain` on one image.

python -m benchmarks.causal                 # MNIST, from JCNN_TEST_DATA
python -m benchmarks.causal MODEL IMAGE     # every method, from start to exit
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import jcnn
from benchmarks.hessian import direct_taylor
from jcnn import device
from jcnn.explain import METHODS
from jcnn.studies.attribution import digits


def timed(function, *arguments, **options):
    """Return the result, and the seconds on the clock and of the CPU, child processes included."""
    started, used = time.perf_counter(), sum(os.times()[:4])
    result = function(*arguments, **options)
    return result, time.perf_counter() - started, sum(os.times()[:4]) - used


def against_hessians(pixels):
    source = Path(os.environ["JCNN_TEST_DATA"], "data/mnist")
    (images, answers), _ = digits.split_pair(*digits.read_digits(source), (5, 6), seed=0)
    model = digits.fit(images, answers, seed=0)

    def ours(regions):
        return jcnn.causal_effects(model, images, regions, target=0, estimator="taylor", levels=16)

    direct_taylor(model, images, 0, [0], ours("grid:1").levels[:1])  # Warms both up.
    effects, *fast = timed(ours, "pixels")
    total = len(effects.expectations)
    chosen = np.random.default_rng(0).permutation(total)[:pixels]
    direct, *slow = timed(direct_taylor, model, images, 0, chosen, effects.levels)
    print(f"{total} pixels at {len(effects.levels)} levels, over {len(images)} images")
    for clock, short, long in zip(("Clock", "CPU"), fast, slow, strict=True):
        long *= total / len(chosen)
        print(f"{clock}: jcnn {short:.2f} s, direct {long:.0f} s, {long / short:.0f} times")
    print(f"Largest difference: {np.abs(direct - effects.expectations[chosen]).max():.1e}")


def one_image(model, image):
    with tempfile.TemporaryDirectory() as out:
        for method in METHODS:
            command = ["jcnn", "explain", image, "--method", method, "--model", model, "--out", out]
            _, clock, cpu = timed(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
            print(f"{method}: {clock:.1f} s on the clock, {cpu:.1f} s of CPU")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", nargs="?")
    parser.add_argument("image", nargs="?")
    parser.add_argument(
        "--pixels", type=int, default=16, help="how many the direct method is timed on, of 784"
    )
    options = parser.parse_args()
    device.keep_freed_memory()
    if options.image:
        one_image(options.model, options.image)
    else:
        against_hessians(options.pixels)


if __name__ == "__main__":
    main()
