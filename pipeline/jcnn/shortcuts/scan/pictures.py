"""Images without their padding, as (3, height, width) in [0, 1]."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn.data.dataset import Dataset
from jcnn.data.images import window
from jcnn.device import to_unit_range

Box = tuple[float, float, float, float]
"""Top, left, bottom and right, as shares of a picture's height and width."""
WHOLE: Box = (0, 0, 1, 1)


def read(dataset: Dataset, row: int) -> Tensor:
    fitted = to_unit_range(torch.from_numpy(dataset.images([row])))[0]
    return unpadded(fitted, dataset.own_sizes[row]).contiguous()


def each(dataset: Dataset, rows: np.ndarray) -> Iterator[Tensor]:
    return (read(dataset, row) for row in rows)


def unpadded(fitted: Tensor, own_size: Sequence[int]) -> Tensor:
    """Return a view of the part of (channels, H, W) that an image of this size fills."""
    down, across = window(own_size, (fitted.shape[1], fitted.shape[2]))
    return fitted[:, down, across]


def resize(maps: Tensor, size: Sequence[float]) -> Tensor:
    """Resize (channels, height, width), without aliasing."""
    size = [max(1, round(side)) for side in size]
    if list(maps.shape[1:]) == size:
        return maps
    return functional.interpolate(maps.cpu()[None], size, mode="bilinear", antialias=True)[0].to(
        maps
    )


def cut(maps: Tensor, top: int, left: int, height: int, width: int) -> Tensor:
    """Return a window of (channels, H, W), with zeros where it reaches beyond them."""
    window = maps.new_zeros(len(maps), height, width)
    inside = maps[:, max(0, top) : max(0, top + height), max(0, left) : max(0, left + width)]
    down, across = max(0, -top), max(0, -left)
    window[:, down : down + inside.shape[1], across : across + inside.shape[2]] = inside
    return window


def in_pixels(box: Box, picture: Tensor) -> tuple[int, int, int, int]:
    """Return a box's top, left, height and width."""
    top, left, bottom, right = (
        round(share * picture.shape[1 + at % 2]) for at, share in enumerate(box)
    )
    return top, left, max(1, bottom - top), max(1, right - left)


def grey(picture: Tensor) -> Tensor:
    """Return the luma, (1, height, width)."""
    return 0.299 * picture[:1] + 0.587 * picture[1:2] + 0.114 * picture[2:]
