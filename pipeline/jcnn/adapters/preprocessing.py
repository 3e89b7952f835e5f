"""From a picture of any size to a network's input, in tensor operations that keep gradients."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from jcnn.annotations.shapes import Size
from jcnn.data.images import inner_size

Resize = Literal["stretch", "crop", "fit"]
Channels = Literal["rgb", "bgr", "grey"]

LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as in Pillow and OpenCV.
SPARE_PIXELS = 2  # A photo is read at up to this many times the side that the network takes.
LONGEST_SIDE = 512  # For a network that takes any size.


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """Resize, take the centre, choose the channels, and normalise.

    Attributes:
        size: The input's height and width, or None to leave pictures as they are.
        resize: "stretch" to that shape; keep the shape and "crop"; or keep it and "fit" on black.
        crop: The share of the resized side that is kept, timm's `crop_pct`.
        white: The value of a white pixel, in whose units `mean` and `std` are.
    """

    size: Size | None = None
    resize: Resize = "stretch"
    crop: float = 1.0
    interpolation: Literal["bilinear", "bicubic", "nearest-exact"] = "bilinear"
    channels: Channels = "rgb"
    white: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    def __call__(self, pictures: Tensor) -> Tensor:
        """Prepare RGB pictures, (batch, 3, H, W) in [0, 1]."""
        own = pictures.shape[2], pictures.shape[3]
        if (resized := self._resized(own)) != own:
            smooth = self.interpolation != "nearest-exact"
            pictures = functional.interpolate(
                pictures, resized, mode=self.interpolation, antialias=smooth
            ).clamp(0, 1)
        if any(padding := self._padding(resized)):
            pictures = functional.pad(pictures, padding)
        if self.channels == "bgr":
            pictures = pictures[:, [2, 1, 0]]
        elif self.channels == "grey":
            pictures = functional.conv2d(pictures, _per_channel(LUMA, pictures))
        if (self.white, self.mean, self.std) == (1, (0,), (1,)):
            return pictures
        mean, std = (_per_channel(values, pictures) for values in (self.mean, self.std))
        return (pictures * self.white - mean) / std

    def restore(self, maps: Tensor, own: Size) -> Tensor:
        """Lay maps of the input, (batch, 1, h, w), over the picture. What is cropped gets 0."""
        resized = self._resized(own)
        maps = functional.interpolate(maps, self.size or own, mode="bilinear")
        maps = functional.pad(maps, [-side for side in self._padding(resized)])
        return functional.interpolate(maps, own, mode="bilinear")

    def reading_size(self, own: Size) -> Size:
        """Return the size to which to fit a file: its own, unless it has pixels to spare."""
        if self.size and self.resize == "fit":
            return self.size
        scale = LONGEST_SIDE / max(own)
        if self.size:
            scale = SPARE_PIXELS * max(
                new / old for new, old in zip(self._resized(own), own, strict=True)
            )
        return own if scale >= 1 else (max(1, round(own[0] * scale)), max(1, round(own[1] * scale)))

    def geometry(self) -> str:
        if self.size is None:
            return "not resized"
        verb = {"stretch": "stretched", "crop": "centre-cropped", "fit": "fitted on black"}
        kept = f", keeping {self.crop:.1%} of the side" if self.crop != 1 else ""
        return f"{verb[self.resize]} to {self.size[1]}x{self.size[0]}{kept}"

    def values(self) -> str:
        mean, std = (",".join(f"{v:.4g}" for v in values) for values in (self.mean, self.std))
        normalised = "" if (mean, std) == ("0", "1") else f", mean {mean}, std {std}"
        channels = "grey" if self.channels == "grey" else self.channels.upper()
        return f"{channels} in [0, {self.white:g}]{normalised}"

    def _resized(self, own: Size) -> Size:
        if self.size is None:
            return own
        height, width = (math.floor(side / self.crop + 1e-6) for side in self.size)
        if self.resize == "stretch":
            return height, width
        if self.resize == "fit":
            # A picture that was fitted on reading must not move by a rounding.
            fitted = own[0] <= height and own[1] <= width and (own[0] == height or own[1] == width)
            return own if fitted else inner_size(own, (height, width))
        scale = max(height / own[0], width / own[1])
        return max(height, int(own[0] * scale)), max(width, int(own[1] * scale))

    def _padding(self, resized: Size) -> tuple[int, int, int, int]:
        """Return left, right, top and bottom. A negative side is cropped."""
        size = self.size or resized
        down, across = size[0] - resized[0], size[1] - resized[1]
        top, left = int(down / 2), int(across / 2)
        return left, across - left, top, down - top


def _per_channel(values: tuple[float, ...], like: Tensor) -> Tensor:
    return torch.tensor(values, dtype=like.dtype, device=like.device).view(1, -1, 1, 1)
