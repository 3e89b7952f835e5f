"""Qualities of a whole picture: how each is measured, and how it is changed."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor

from jcnn.device import to_pixels, to_unit_range
from jcnn.shortcuts.scan.pictures import grey, resize

Kind = Literal["colour", "brightness", "contrast", "sharpness", "noise", "compression"]
EDGE = 0.06  # Of each side. It is left out, as a frame is no quality of the picture.
BLACK = 0.03  # Darker pixels are padding, or the air round a scan.
JPEG_BLOCK, SHORTEST_SIDE = 8, 16
WARM, GREEN = (1.0, 0.0, -1.0), (-0.5, 1.0, -0.5)


class Reading:
    """The figures of one picture. `scale` is its size over that of its file."""

    def __init__(self, picture: Tensor, scale: float) -> None:
        picture = resize(picture, [max(side, SHORTEST_SIDE) for side in picture.shape[1:]])
        self.scale, self._starts = scale, [int(EDGE * side) for side in picture.shape[1:]]
        down, across = (slice(start, -start or None) for start in self._starts)
        inside = picture[:, down, across]
        self.pixels, self.grey = inside.numpy(), grey(inside)[0].numpy()

    @cached_property
    def surroundings(self) -> np.ndarray:
        """Colours (3, count) away from the centre, where the object's own would count."""
        step = max(1, max(self.grey.shape) // 48)
        pixels, lit = self.pixels[:, ::step, ::step], self.grey[::step, ::step] > BLACK
        y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in lit.shape), indexing="ij")
        outer = lit & (np.hypot(y, x) > 0.8)
        return pixels[:, outer if outer.mean() > 0.05 else lit if lit.any() else ~lit]

    @cached_property
    def fine(self) -> np.ndarray:
        """The response to Immerkær's mask, which cancels straight edges and leaves noise."""
        return np.abs(np.diff(np.diff(self.grey, 2, 0), 2, 1))

    def cast(self, axis: tuple[float, ...]) -> float:
        """The colour of the light, as the brightest surroundings show it (white patch)."""
        return float(np.array(axis) @ np.log(np.quantile(self.surroundings, 0.97, axis=1) + BLACK))

    def saturation(self) -> float:
        brightest = self.surroundings.max(0)
        return float(np.median((brightest - self.surroundings.min(0)) / (brightest + BLACK)))

    def brightness(self) -> float:
        return float(np.median(self.surroundings.mean(0)))

    def contrast(self) -> float:
        darkest, brightest = np.quantile(self.grey[::2, ::2], [0.02, 0.98])
        return float(brightest - darkest)

    def sharpness(self) -> float:
        """Curvature over slope at the edges, which does not depend on their contrast."""
        slopes = [np.diff(self.grey, axis=axis) for axis in (0, 1)]
        curves = [np.diff(slope, axis=axis) for axis, slope in enumerate(slopes)]
        return math.sqrt(_energy(curves) / (_energy(slopes) + 1e-9))

    def noise(self) -> float:
        """The grain of the smoothest parts that are neither black nor burnt out."""
        height, width = (side // 8 * 8 for side in self.fine.shape)
        grain, level = (
            maps[:height, :width].reshape(height // 8, 8, width // 8, 8).mean((1, 3))
            for maps in (self.fine, self.grey)
        )
        exposed = grain[(level > BLACK) & (level < 1 - BLACK)]
        return float(np.quantile(exposed, 0.1)) if exposed.size else 0.0

    def blockiness(self) -> float:
        """How much the small steps between pixels gather on the borders of JPEG's blocks."""
        period, strengths = JPEG_BLOCK * self.scale, []
        if period < 3 or min(self.grey.shape) < 2 * period:
            return 0.0
        for lines, start in zip((self.grey.T, self.grey), self._starts, strict=True):
            steps = np.minimum(np.abs(np.diff(lines, axis=1)), 0.04).mean(0)
            on_border = (start + np.arange(len(steps)) + 1.5) % period < 1
            excess = steps[on_border].mean() - steps[~on_border].mean()
            strengths.append(excess / (steps.mean() + 1e-4))
        return float(np.mean(strengths))


@dataclass(frozen=True)
class Quality:
    """Something that a picture has more or less of.

    Attributes:
        words: For a low level and a high one.
        change: Raises or lowers the level of a picture by an amount in [−1, 1]. Its last argument
            is the picture's scale.
        flaw: 1 if a high level is a flaw, −1 if a low one is, and else 0.
    """

    kind: Kind
    words: tuple[str, str]
    measure: Callable[[Reading], float]
    change: Callable[[Tensor, float, float], Tensor]
    flaw: int = 0


def _energy(differences: list[np.ndarray]) -> float:
    return sum(float(np.square(part).sum()) for part in differences)


def _gain(axis: tuple[float, ...], picture: Tensor, amount: float, _: float) -> Tensor:
    return picture * (amount * torch.tensor(axis)).exp()[:, None, None]


def _saturate(picture: Tensor, amount: float, _: float) -> Tensor:
    return torch.lerp(grey(picture), picture, 1 + amount * (2 if amount > 0 else 1))


def _stretch(picture: Tensor, amount: float, _: float) -> Tensor:
    return torch.lerp(picture.mean(), picture, 3**amount)


def _blur(picture: Tensor, sigma: float) -> Tensor:
    return torch.from_numpy(ndimage.gaussian_filter(picture.numpy(), (0, sigma, sigma)))


def _sharpen(picture: Tensor, amount: float, _: float) -> Tensor:
    if amount < 0:
        return _blur(picture, -3 * amount)
    return picture + 6 * amount * (picture - _blur(picture, 1))


def _add_noise(picture: Tensor, amount: float, _: float) -> Tensor:
    if amount < 0:
        return _blur(picture, -1.5 * amount)
    is_grey = torch.equal(picture[0], picture[2])
    seeded = torch.Generator().manual_seed(int(255 * picture.sum()))
    return picture + amount**2 / 4 * torch.randn(
        picture[: 1 if is_grey else 3].shape, generator=seeded
    )


def _compress(picture: Tensor, amount: float, scale: float) -> Tensor:
    if amount <= 0:
        return _blur(picture, -2 * amount * scale)
    image = Image.fromarray(to_pixels(picture[None])[0])
    own = image.resize((round(image.width / scale), round(image.height / scale)))
    own.save(file := io.BytesIO(), "JPEG", quality=round(100 * 20**-amount))
    return to_unit_range(torch.from_numpy(np.array(Image.open(file).resize(image.size)))[None])[0]


QUALITIES = {
    "warmth": Quality(
        "colour",
        ("A cold cast", "A warm cast"),
        partial(Reading.cast, axis=WARM),
        partial(_gain, WARM),
    ),
    "tint": Quality(
        "colour",
        ("A magenta cast", "A green cast"),
        partial(Reading.cast, axis=GREEN),
        partial(_gain, GREEN),
    ),
    "saturation": Quality(
        "colour", ("Faint colour", "Strong colour"), Reading.saturation, _saturate
    ),
    "brightness": Quality(
        "brightness",
        ("A dark picture", "A bright picture"),
        Reading.brightness,
        partial(_gain, (1.2,) * 3),
    ),
    "contrast": Quality("contrast", ("Low contrast", "High contrast"), Reading.contrast, _stretch),
    "sharpness": Quality("sharpness", ("Blur", "Sharpness"), Reading.sharpness, _sharpen, -1),
    "noise": Quality("noise", ("Little noise", "Noise"), Reading.noise, _add_noise, 1),
    "blockiness": Quality(
        "compression", ("Little JPEG blocking", "JPEG blocking"), Reading.blockiness, _compress, 1
    ),
}
