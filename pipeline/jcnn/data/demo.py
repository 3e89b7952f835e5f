"""A small biased data set: digits whose background gives the class away, except in the test set."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jcnn import files

SIDE = 48
TINTS = {"2": (170, 60, 50), "4": (50, 140, 60), "7": (50, 80, 180), "8": (150, 130, 40)}
IMAGES_A_CLASS = {"train": 180, "val": 25, "test": 80}
MASKS_A_CLASS = 3


def write_demo(folder: Path) -> None:
    """Write `images/`, `masks/` and `labels.csv`, the same on every call."""
    rng = np.random.default_rng(0)
    digits = list(TINTS)
    rows = [("image", "label", "split", "group")]
    with files.atomic(folder) as draft:
        (draft / "images").mkdir(parents=True)
        (draft / "masks").mkdir()
        for split, count in IMAGES_A_CLASS.items():
            for number, digit in ((number, digit) for number in range(count) for digit in digits):
                backdrop = digits[number % len(digits)] if split == "test" else digit
                name = f"{split}-{digit}-{number}.png"
                mask = _glyph(digit, rng)
                ink = Image.new("RGB", mask.size, tuple(rng.integers(190, 256, 3)))
                Image.composite(ink, _texture(backdrop, rng), mask).save(draft / "images" / name)
                if split == "train" and number < MASKS_A_CLASS:
                    mask.point(lambda value: 255 * (value > 127)).save(draft / "masks" / name)
                group = "usual background" if backdrop == digit else "another digit's background"
                rows.append((name, digit, split, group))
        with (draft / "labels.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)


def _glyph(digit: str, rng: np.random.Generator) -> Image.Image:
    glyph = Image.new("L", (SIDE, SIDE))
    font = ImageFont.load_default(int(rng.integers(28, 40)))
    centre = tuple(SIDE / 2 + rng.uniform(-6, 6, 2))
    ImageDraw.Draw(glyph).text(centre, digit, 255, font, anchor="mm", stroke_width=1.5)
    return glyph.rotate(rng.uniform(-25, 25), Image.Resampling.BILINEAR)


def _texture(digit: str, rng: np.random.Generator) -> Image.Image:
    """Noisy waves in the digit's tint and direction."""
    angle = np.pi * list(TINTS).index(digit) / len(TINTS) + rng.normal(0, 0.1)
    y, x = np.indices((SIDE, SIDE))
    waves = np.sin(
        (x * np.cos(angle) + y * np.sin(angle)) * rng.uniform(0.5, 1) + rng.uniform(0, 7)
    )
    shade = rng.uniform(0.7, 1) + 0.2 * waves + rng.normal(0, 0.05, (SIDE, SIDE))
    return Image.fromarray((shade[..., None] * TINTS[digit]).clip(0, 255).astype(np.uint8))
