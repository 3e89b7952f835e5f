"""What the searches for marks share: pixels described so that a mean keeps only what repeats.

Each pixel's edge and colour are written as angles on unit circles. Averaged over the aligned
carriers of a mark, the angles of the mark add up, and those of whatever lies behind it cancel. That
mean is the mark's template. Unlike a part of an object, a mark then matches fully or not at all.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from jcnn.shortcuts.scan.pictures import grey
from jcnn.shortcuts.scan.search import best_cut

EDGES, COLOURS = slice(0, 4), slice(5, None)
FAINT_EDGE = 0.06  # A step of this height across two pixels counts about half.
# Brightness at two scales, as one would either confuse black with white or blur the greys.
GREY_TURNS, GREY_WEIGHT = (0.7, 2.2), 0.4
CHROMA_WEIGHT, STRONG_CHROMA = 1.5, 0.3
FEWEST_CARRIERS = 3
BANDWIDTH = 0.08  # Of the way from the usual score of other images to that of carriers.
RIDGE = 4.0  # As a multiple of the mean variance, since there are few windows to learn from.


def describe(images: Tensor) -> Tensor:
    """Map (..., 3, H, W) to (..., 11, H, W).

    The channels are the direction of the step in brightness; the orientation and strength of the
    edge in any colour, which do not depend on its brighter side; the brightness; and the hue.
    """
    planes = images.movedim(-3, 0)
    padded = functional.pad(planes, (1, 1, 1, 1), "replicate")
    dy = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    dx = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    step = torch.cat([grey(dy), grey(dx)])
    step *= (step.square().sum(0) + FAINT_EDGE**2).rsqrt()
    yy, xx, xy = ((a * b).sum(0) for a, b in ((dy, dy), (dx, dx), (dx, dy)))
    edge = torch.stack([xx - yy, 2 * xy, xx + yy]) / (xx + yy + 3 * FAINT_EDGE**2)
    brightness = grey(planes)
    angles = torch.cat([2 * math.pi * turns * brightness for turns in GREY_TURNS])
    hue = planes[::2] - planes[1]
    hue *= CHROMA_WEIGHT * (hue.square().sum(0) + STRONG_CHROMA**2).rsqrt()
    greys = GREY_WEIGHT * angles.cos(), GREY_WEIGHT * angles.sin()
    return torch.cat([step, edge, *greys, hue]).movedim(0, -3)


class Valley(NamedTuple):
    """Where the scores of carriers part from the others.

    Attributes:
        doubt: The density of scores at the threshold, over that of the lower peak beside it.
    """

    threshold: float
    doubt: float


def find_valley(scores: np.ndarray, members: np.ndarray) -> Valley | None:
    """Return the emptiest stretch between the scores that go with a class and the lower ones.

    Args:
        scores: Of the searched images, and then of any others. The others' labels are not read.
            They keep the threshold from resting only on the images that made the template.
        members: Which of the searched images have the class.
    """
    searched = scores[: len(members)]
    above = searched > best_cut(searched, members).threshold
    if (above & members).sum() < FEWEST_CARRIERS:
        return None
    low, high = np.median(searched[~above]), np.quantile(searched[above & members], 0.75)
    places = np.linspace(low, high, 65)
    density = np.exp(-(((scores - places[:, None]) / (BANDWIDTH * (high - low))) ** 2) / 2).sum(1)
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    depths = density / peaks
    return Valley(float(places[depths.argmin()]), float(depths.min()))


def discriminant(first: Tensor, second: Tensor) -> Tensor:
    """Return Fisher's direction between two sets, which plays down what varies within them."""
    difference = first.mean(0) - second.mean(0)
    centred = torch.cat([side - side.mean(0) for side in (first, second)]).flatten(1)
    gram = centred @ centred.T
    gram += (RIDGE * gram.diagonal().mean() + 1e-6) * torch.eye(len(gram))
    varying = torch.linalg.solve(gram, centred @ difference.flatten()) @ centred
    return difference - varying.view_as(difference)


def crispness(mean: Tensor) -> np.ndarray:
    """Return where a mean has thin edges. Objects in similar poses leave only blurred ones."""
    return energy(detail(mean[EDGES]))


def detail(maps: Tensor) -> Tensor:
    """Return (..., H, W) less its blurred copy."""
    down, across = (_blur(side).to(maps) for side in maps.shape[-2:])
    return maps - down @ maps @ across.T


@cache
def _blur(side: int) -> Tensor:
    return torch.from_numpy(ndimage.gaussian_filter1d(np.eye(side), sigma=2, axis=0))


def energy(maps: Tensor) -> np.ndarray:
    return ndimage.uniform_filter(maps.square().sum(0).numpy(), 3)


def bounds(mask: np.ndarray) -> tuple[slice, slice]:
    down, across = np.nonzero(mask)
    return np.s_[down.min() : down.max() + 1, across.min() : across.max() + 1]
