"""A tiny biased data set that tests make for themselves."""

import numpy as np
from PIL import Image, ImageDraw

import jcnn
from benchmarks import synthetic
from jcnn import config
from jcnn.data.dataset import Dataset
from jcnn.evaluation.every_image import every_image
from jcnn.intake.convert import convert
from jcnn.masks.propagate import propagate
from jcnn.planning.make import make_plan
from jcnn.report import page
from jcnn.training import train as training
from jcnn.training.calibrate import calibrate

SIDE = 32
TINTS = {"disc": (150, 40, 40), "cross": (40, 60, 150), "ok": (40, 130, 60)}


def picture(shape, backdrop, rng, radius=9, *, inked=False):
    """Return a white shape on a noisy tint, and its mask. An `ok` picture has no shape.

    Args:
        inked: Make discs yellow, for a network that cannot learn to tell shapes apart.
    """
    mask = Image.new("L", (SIDE, SIDE))
    x, y = rng.integers(radius + 1, SIDE - radius - 1, 2)
    draw = ImageDraw.Draw(mask)
    if shape == "disc":
        draw.circle((x, y), radius, 255)
    elif shape == "cross":
        draw.line((x - radius, y, x + radius, y), 255, 5)
        draw.line((x, y - radius, x, y + radius), 255, 5)
    noise = rng.uniform(0.7, 1.2, (SIDE, SIDE, 1))
    image = Image.fromarray((noise * TINTS[backdrop]).astype(np.uint8))
    image.paste((255, 255, 150 if inked and shape == "disc" else 255), mask=mask)
    return image, mask


def write(folder, classes=("cross", "disc"), count=120, masks=4, radius=9, *, inked=False):
    """Write class folders in which the tint gives the class away, and a few masks."""
    rng = np.random.default_rng(0)
    (folder / "masks").mkdir(parents=True)
    for shape in classes:
        (folder / "images" / shape).mkdir(parents=True)
        for number in range(count):
            image, mask = picture(shape, shape, rng, radius, inked=inked)
            image.save(folder / "images" / shape / f"{shape}{number}.png")
            if number < masks and shape != "ok":
                mask.save(folder / "masks" / f"{shape}{number}.png")
    return folder


def write_misleading(folder, count=20):
    """Write class folders in which each shape lies on the other's tint."""
    rng = np.random.default_rng(1)
    for shape, backdrop in (("cross", "disc"), ("disc", "cross")):
        (folder / shape).mkdir(parents=True)
        for number in range(count):
            picture(shape, backdrop, rng)[0].save(folder / shape / f"other{number}.png")
    return folder


def backbone_folder(folder, architecture="resnet10t", **model_args):
    return synthetic.backbone_folder(folder, architecture, **model_args)


def transformer_folder(folder):
    """Write a ViT that is small enough to stand in for DINOv2, and return its name."""
    backbone_folder(folder, "test_vit", patch_size=4, depth=2, img_size=32)
    return str(folder)


def settings(folder, **changes):
    """`changes` spell dots as double underscores."""
    paths = {
        "data.images": str(folder / "images"),
        "data.annotations": [str(folder / "masks")],
        "data.labels": None,
        "train.device": "cpu",
        "train.epochs": 15,
    }
    return config.load(overrides=paths | {k.replace("__", "."): v for k, v in changes.items()})


def dataset(folder, **changes):
    convert(
        settings(folder, **changes), folder / "dataset", folder / "cache", folder / "splits.csv"
    )
    return Dataset(folder / "dataset", folder / "cache", (SIDE, SIDE))


def plan(data, **changes):
    """Plan a run on a data set that `dataset` made."""
    return make_plan(settings(data.cache_dir.parent, **changes), data)


def masks(data, **changes):
    return propagate(plan(data, **changes).masks, data)


def calibrated(model, data, folder, **changes):
    """Return the model as the `calibrate` stage leaves it."""
    made, recall = plan(data, **changes), changes.get("train__recall")
    model.save(folder / "trained")
    calibrate(
        folder / "trained", folder / "model", data, made.guided, made.masks.no_evidence, recall
    )
    return jcnn.load_model(folder / "model")


def report(evaluation, warnings=(), scan=None):
    return page.render(evaluation, every_image(evaluation), list(warnings), scan)


def train(data, evidence=None, **changes):
    """Return the guided model or, without `evidence`, the baseline."""
    made = plan(data, **changes)
    return training.train(made.guided if evidence else made.baseline, data, evidence)
