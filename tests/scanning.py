"""Small cluttered pictures with something planted in them, and a scan of their folder."""

import csv
from types import SimpleNamespace

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jcnn.shortcuts.scan.sources import scan_dataset
from tests import toy

SIDE = 64


def clutter(rng, size=(SIDE, SIDE)):
    """Ellipses of dull colours, under a little grain."""
    image = Image.new("RGB", size, tuple(rng.integers(70, 190, 3)))
    for x, y, wide, high in rng.uniform(0, 1, (10, 4)) * (*size, 16, 16) + (0, 0, 3, 3):
        colour = rng.integers(40, 200) + rng.integers(-30, 30, 3)
        ImageDraw.Draw(image).ellipse((x - wide, y - high, x + wide, y + high), tuple(colour))
    return shifted(image, rng.normal(0, 2, (size[1], size[0], 1)))


def shifted(image, change):
    return Image.fromarray((np.array(image) + change).clip(0, 255).astype(np.uint8))


def tag(image, rng):
    image.paste((250, 0, 0), (image.width - 8, 0, image.width, 8))
    return image


def frame(image, rng):
    ImageDraw.Draw(image).rectangle((0, 0, image.width - 1, image.height - 1), None, "white", 2)
    return image


def letters(image, rng):
    place = tuple(rng.integers(0, min(image.size) - 22, 2))
    ImageDraw.Draw(image).text(
        place, "RX", (250, 0, 0), ImageFont.load_default(16), stroke_width=0.5
    )
    return image


def write(folder, plant=None, classes="ab", count=60, sizes=(SIDE, SIDE), share=2):
    """Plant something on one in `share` of the first class's images. Return their names."""
    rng, carriers = np.random.default_rng(0), set()
    for label in classes:
        (folder / "images" / label).mkdir(parents=True)
        for number in range(count):
            name = f"{label}/{label}{number}.png"
            image = clutter(rng, tuple(rng.integers(sizes[0], sizes[1] + 1, 2).tolist()))
            if plant and label == classes[0] and number % share == 0:
                image = plant(image, rng)
                carriers.add(name)
            image.save(folder / "images" / name)
    return carriers


def write_labels(folder, **columns):
    """Each column is a function of an image's class and number."""
    with (folder / "labels.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["image", *columns])
        for path in sorted((folder / "images").rglob("*.*")):
            label, number = path.parent.name, int(path.stem[1:])
            rows.writerow([path.name, *(cell(label, number) for cell in columns.values())])


def run(folder, **changes):
    labels = folder / "labels.csv"
    changes |= {"data__annotations": [], "data__labels": str(labels) if labels.exists() else None}
    dataset = toy.dataset(folder, **changes)
    scan = scan_dataset(toy.settings(folder, **changes), dataset)
    return SimpleNamespace(scan=scan, dataset=dataset.at(scan.size))


def names(result, finding):
    return set(result.dataset.manifest["image"].iloc[finding.carriers])


def f1(found, true):
    return 2 * len(found & true) / (len(found) + len(true))
