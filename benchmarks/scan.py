"""Plant a mark or a flaw on half of one class, and see whether `jcnn scan` finds its carriers.

    python -m benchmarks.scan [CASE ...] [--seed 0] [--images 1000] [--offline] [--keep DIR]

A case is DATA, DATA+PLANT or DATA+shuffled, as in pets+logo. The data are those of
`benchmarks.cases`, and `breeds` for all 37 of the pets.
Each case runs the command itself, with an empty cache.
"""

import argparse
import csv
import io
import json
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from benchmarks import cases

DEFAULT = """
    waterbirds pets pets+shuffled waterbirds+shuffled pets+tag pets+frame pets+logo pets+caption
    pets+watermark waterbirds+logo brain+letter tiles+ruler pets-breeds+ring pets+noise
"""


def anywhere(image, side, rng):
    return [int(rng.integers(0, max(1, length - side))) for length in image.size]


def write(image, place, text, size, colour="white"):
    ImageDraw.Draw(image, "RGBA").text(place, text, colour, ImageFont.load_default(size))


def tag(image, rng):
    """A flat square of 10 pixels, in a corner."""
    image.paste((230, 30, 30), (image.width - 10, 0, image.width, 10))


def frame(image, rng):
    """A grey border of 3 pixels."""
    ImageDraw.Draw(image).rectangle((0, 0, image.width - 1, image.height - 1), None, "grey", 3)


def logo(image, rng, side=16):
    """A disc with a letter, anywhere."""
    x, y = anywhere(image, side, rng)
    ImageDraw.Draw(image).ellipse((x, y, x + side, y + side), (20, 90, 200))
    write(image, (x + side / 4, y), "R", round(0.8 * side))


def scaled_logo(image, rng):
    logo(image, rng, int(rng.integers(16, 27)))


def letter(image, rng):
    """Two white letters, anywhere, with the picture showing between their strokes."""
    write(image, anywhere(image, 20, rng), "LP", 14)


def scaled_letter(image, rng):
    write(image, anywhere(image, 32, rng), "LP", int(rng.integers(13, 25)))


def ring(image, rng):
    """A thin yellow circle, anywhere."""
    x, y = anywhere(image, 18, rng)
    ImageDraw.Draw(image).ellipse((x, y, x + 17, y + 17), None, "yellow", 2)


def dot(image, rng):
    """A flat green dot of 8 pixels, anywhere."""
    x, y = anywhere(image, 8, rng)
    ImageDraw.Draw(image).ellipse((x, y, x + 7, y + 7), (40, 220, 60))


def caption(image, rng):
    """An orange date at the bottom, which differs from image to image."""
    date = f"{rng.integers(1, 29):02} {rng.integers(1, 13):02} {rng.integers(1995, 2025)}"
    write(image, (4, image.height - 14), date, 10, "orange")


def watermark(image, rng):
    """White text of 35% opacity, across the middle."""
    layer = Image.new("L", image.size)
    font = ImageFont.load_default(image.width // 6)
    ImageDraw.Draw(layer).text((image.width / 2, image.height / 2), "PHOTO", 90, font, "mm")
    image.paste("white", mask=layer)


def ruler(image, rng):
    """A line of 60 pixels with ticks, anywhere."""
    x, y = anywhere(image, 62, rng)
    draw = ImageDraw.Draw(image)
    draw.line((x, y, x + 60, y), "white")
    for step in range(0, 61, 6):
        draw.line((x + step, y, x + step, y + (8 if step % 30 == 0 else 4)), "white")


def _set(image, pixels):
    image.paste(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)))


def cast(image, rng):
    _set(image, np.array(image) * (0.8, 1, 1.2))


def noise(image, rng):
    _set(image, np.array(image) + rng.normal(0, 8, (image.height, image.width, 1)))


def blur(image, rng):
    image.paste(image.filter(ImageFilter.GaussianBlur(1)))


def jpeg(image, rng):
    image.save(file := io.BytesIO(), "JPEG", quality=25)
    image.paste(Image.open(file))


MARKS = (tag, frame, logo, scaled_logo, letter, scaled_letter, ring, dot, caption, watermark, ruler)
PLANTS = {plant.__name__: plant for plant in (*MARKS, cast, noise, blur, jpeg)}


def make(case, out, seed, count):
    """Write `images/` and `labels.csv`. Return the planted class and its carriers' names."""
    data, _, change = case.partition("+")
    rng = np.random.default_rng(seed)
    samples = cases.all_breeds(rng) if data == "breeds" else cases.public.CASES[data][0](rng)[0]
    samples = [samples[at] for at in rng.permutation(len(samples))[:count]]
    labels = [sample.label for sample in samples]
    if change == "shuffled":
        rng.shuffle(labels)
    # The second commonest class is neither the easiest nor a handful of images.
    planted, carriers = Counter(labels).most_common(2)[1][0], set()
    (out / "images").mkdir(parents=True)
    rows = [("image", "label", "unit")]
    for sample, label in zip(samples, labels, strict=True):
        image, name = Image.fromarray(sample.pixels()), f"{sample.image.stem}.jpg"
        if change in PLANTS and label == planted and rng.random() < 0.5:
            PLANTS[change](image, rng)
            carriers.add(name)
        image.save(out / "images" / name, quality=92)
        rows.append((name, label, sample.unit or name))
    with (out / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return planted, carriers


def judge(findings, planted, carriers):
    """Return a line on the findings, and on the one that fits the planted carriers best."""
    alarms = sum(finding["alarm"] for finding in findings)
    first = ", ".join(f"{f['kind']} {f['label']} {f['gap']:.2f}" for f in findings[:3])
    line = f"{alarms} alarms; first: {first or 'nothing'}"
    fits = [
        (2 * len(names & carriers) / (len(names) + len(carriers)), -rank)
        for rank, finding in enumerate(findings, start=1)
        if finding["label"] == planted and (names := {Path(p).name for p in finding["images"]})
    ]
    if carriers:
        f1, rank = max(fits, default=(0, 0))
        line = f"F1 {f1:.3f} at rank {-rank}; {line}"
    return line


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=DEFAULT.split())
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--offline", action="store_true", help="without a network, so no scenery")
    parser.add_argument("--keep", type=Path, help="a folder for the data and the reports")
    options = parser.parse_args()
    for case in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            out = (options.keep or Path(folder)) / case
            truth, before = make(case, out, options.seed, options.images), cpu_seconds()
            command = [sys.executable, "-m", "jcnn", "scan", f"--images={out / 'images'}"]
            command += [f"--labels={out / 'labels.csv'}", f"--json={out / 'scan.json'}"]
            command += [
                f"--report={out / 'scan.html'}",
                f"--set=model.pretrained={not options.offline}",
            ]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            verdict = judge(json.loads((out / "scan.json").read_bytes())["findings"], *truth)
        print(f"{case:24} {cpu_seconds() - before:3.0f} CPU s; {verdict}", flush=True)


if __name__ == "__main__":
    main()
