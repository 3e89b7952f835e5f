"""A tiny biased data set that tests make for themselves."""

import json

import numpy as np
from PIL import Image, ImageDraw
from safetensors.torch import save_file

from jcnn import config
from jcnn.data.dataset import Dataset
from jcnn.intake.convert import convert

SIDE = 32
TINTS = {"disc": (150, 40, 40), "cross": (40, 60, 150), "ok": (40, 130, 60)}


def picture(shape, backdrop, rng, radius=9):
    """Return a white shape on a noisy tint, and its mask. An `ok` picture has no shape."""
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
    image.paste((255, 255, 255), mask=mask)
    return image, mask


def write(folder, classes=("cross", "disc"), count=120, masks=4, radius=9):
    """Write class folders in which the tint gives the class away, and a few masks."""
    rng = np.random.default_rng(0)
    (folder / "masks").mkdir(parents=True)
    for shape in classes:
        (folder / "images" / shape).mkdir(parents=True)
        for number in range(count):
            image, mask = picture(shape, shape, rng, radius)
            image.save(folder / "images" / shape / f"{shape}{number}.png")
            if number < masks and shape != "ok":
                mask.save(folder / "masks" / f"{shape}{number}.png")
    return folder


def backbone_folder(folder):
    """Write a timm model folder with random weights, and return its network."""
    import timm

    network = timm.create_model("resnet10t")
    facts = {"architecture": "resnet10t", "pretrained_cfg": network.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(facts))
    save_file(network.state_dict(), folder / "model.safetensors")
    return network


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
