"""Generated photos and networks with random weights, for benchmarks that need no data."""

import json

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from jcnn.data.parallel import in_processes


def add_photos(folder, numbers, size, masks):
    """Write grainy JPEGs of `size` (width, height) in two class folders, each with a disc.

    The disc's colour is the class. The first `masks` of them get its mask.
    """
    grain = np.random.default_rng(0).integers(0, 24, (2 * size[1], 2 * size[0], 3), dtype=np.uint8)
    for name in ("images/a", "images/b", "masks"):
        (folder / name).mkdir(parents=True, exist_ok=True)

    def write(number):
        rng, radius = np.random.default_rng(number), min(size) // 4
        coarse = Image.fromarray(rng.integers(0, 232, (9, 12, 3), dtype=np.uint8))
        photo, mask = coarse.resize(size, Image.Resampling.BILINEAR), Image.new("L", size)
        ImageDraw.Draw(mask).circle(
            rng.integers(radius, np.subtract(size, radius)).tolist(), radius, 255
        )
        # As bright as what it covers, or all photos would be look-alikes, as real ones are not.
        dark, light = [((110, 0, 0), (231, 130, 130)), ((0, 10, 170), (140, 150, 231))][number % 2]
        photo.paste(ImageOps.colorize(photo.convert("L"), dark, light), mask=mask)
        left, top = rng.integers(size)
        pixels = np.asarray(photo) + grain[top : top + size[1], left : left + size[0]]
        Image.fromarray(pixels).save(
            folder / "images" / "ab"[number % 2] / f"{number}.jpg", quality=90
        )
        if number - numbers[0] < masks:
            mask.save(folder / "masks" / f"{number}.png")

    list(in_processes(write, numbers))


def backbone_folder(folder, architecture, **model_args):
    """Write a timm model folder with random weights, and return its network."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    network = timm.create_model(architecture, **model_args)
    facts = {"architecture": architecture, "pretrained_cfg": network.pretrained_cfg}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(facts | {"model_args": model_args}))
    save_file(network.state_dict(), folder / "model.safetensors")
    return network
