"""Divide an image into the regions that an intervention sets as a whole."""

import re

import numpy as np
import torch
from skimage.segmentation import slic
from torch import Tensor

from jcnn.errors import DataError, SettingsError

Regions = str | np.ndarray | Tensor
"""`superpixels` or `grid`, with an optional count as in `grid:100`; `pixels`; or a mask."""

COUNT = 64
NAMED = re.compile(r"pixels|(?P<kind>superpixels|grid)(:(?P<count>[1-9]\d{0,5}))?")


def partition(image: Tensor, regions: Regions) -> np.ndarray:
    """Number each pixel of an image (channels, H, W) by its region, from 0 and with no gaps.

    In a mask, each distinct value is a region, in rising order.
    """
    height, width = image.shape[1:]
    if not isinstance(regions, str):
        labels = torch.as_tensor(regions).cpu().numpy()
        if labels.shape != (height, width):
            raise DataError(
                f"The regions have the shape {labels.shape}, but the image has {(height, width)}. "
                "Give one value a pixel."
            )
    elif not (named := NAMED.fullmatch(regions)):
        raise SettingsError(
            f"The regions {regions} are unknown. Use superpixels, grid, pixels or a mask, "
            "with a count as in grid:100."
        )
    elif regions == "pixels":
        labels = np.arange(height * width)
    else:
        divide = _grid if named["kind"] == "grid" else _superpixels
        labels = divide(image, min(int(named["count"] or COUNT), height * width))
    return np.unique(labels, return_inverse=True)[1].reshape(height, width)


def _grid(image: Tensor, count: int) -> np.ndarray:
    height, width = image.shape[1:]
    side = (height * width / count) ** 0.5
    down, across = (max(1, round(length / side)) for length in (height, width))
    rows, columns = np.indices((height, width))
    return rows * down // height * across + columns * across // width


def _superpixels(image: Tensor, count: int) -> np.ndarray:
    pixels = image.detach().float().cpu().numpy()
    # SLIC merges small shards into a neighbour of any colour. The blur keeps a texture from
    # shattering, and the low limit keeps a mark's surroundings out of the mark's region.
    return slic(
        pixels,
        count,
        compactness=0.4,
        sigma=1,
        min_size_factor=0.2,
        convert2lab=False,
        channel_axis=0,
    )
