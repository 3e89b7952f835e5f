"""What the searches for marks share: pixels described so that a mean keeps only what repeats.

Each pixel's edge and colour are written as angles on unit circles. Averaged over the aligned
carriers of a mark, the angles of the mark add up, and those of whatever lies behind it cancel. That
mean is the mark's template. Unlike a part of an object, a mark then matches fully or not at all.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn.shortcuts.scan.findings import Crop
from jcnn.shortcuts.scan.interventions import MoveMark, Stencil
from jcnn.shortcuts.scan.pictures import Box, grey
from jcnn.shortcuts.scan.search import CROPS, Candidate, best_cut

CHECKED = "Marks at a fixed place or anywhere: tags, logos, captions, rulers and frames"
CHANNELS = 10
EDGES, COLOURS = slice(0, 4), slice(4, 10)
FAINT_EDGE = 0.06  # A step of this height across two pixels counts about half.
COLOUR_TURNS, COLOUR_WEIGHT = 1.4, 0.5
FEWEST_CARRIERS = 3
BANDWIDTH = 0.08  # Of the way from the usual score of other images to that of carriers.
MOST_DOUBT = 0.3
CROP_ROOM = 1.6


def describe(images: Tensor) -> Tensor:
    """Map (..., 3, H, W) to (..., CHANNELS, H, W).

    The channels are the direction of the step in brightness, the orientation of the edge in any
    colour, which does not depend on which side is brighter, and the three colours.
    """
    planes = images.movedim(-3, 0)
    padded = functional.pad(planes, (1, 1, 1, 1), "replicate")
    dy, dx = (
        padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1],
        padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2],
    )
    step = torch.cat([grey(dy), grey(dx)])
    step *= (step.square().sum(0) + FAINT_EDGE**2).rsqrt()
    yy, xx, xy = ((a * b).sum(0) for a, b in ((dy, dy), (dx, dx), (dx, dy)))
    edge = torch.stack([xx - yy, 2 * xy]) / (xx + yy + 3 * FAINT_EDGE**2)
    angles = planes * (2 * math.pi * COLOUR_TURNS)
    colours = COLOUR_WEIGHT * angles.cos(), COLOUR_WEIGHT * angles.sin()
    return torch.cat([step, edge, *colours]).movedim(0, -3)


class Valley(NamedTuple):
    """Where the scores of carriers part from the others.

    Attributes:
        doubt: The density of scores at the threshold, over that of the lower peak beside it.
    """

    threshold: float
    doubt: float


def find_valley(scores: np.ndarray, members: np.ndarray) -> Valley | None:
    """Return the emptiest stretch between the scores that go with a class and the lower ones."""
    above = scores > best_cut(scores, members).threshold
    if (above & members).sum() < FEWEST_CARRIERS:
        return None
    low, high = np.median(scores[~above]), np.quantile(scores[above & members], 0.75)
    places = np.linspace(low, high, 65)
    density = np.exp(-(((scores - places[:, None]) / (BANDWIDTH * (high - low))) ** 2) / 2).sum(1)
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    depths = density / peaks
    return Valley(float(places[depths.argmin()]), float(depths.min()))


@dataclass(kw_only=True)
class Mark(Candidate):
    """A template, and the score above which an image carries it.

    Attributes:
        stencil: The mark's own pixels, cut to its box.
    """

    stencil: np.ndarray
    threshold: float
    fixed: bool

    @abstractmethod
    def scores(self, rows: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def boxes(self, rows: np.ndarray) -> list[Box]: ...

    def carries(self, rows: np.ndarray) -> np.ndarray:
        return self.scores(rows) > self.threshold

    def crops(self, carriers: np.ndarray) -> list[Crop]:
        rows = carriers[:CROPS]
        return [
            Crop(row=row, box=_widen(box)) for row, box in zip(rows, self.boxes(rows), strict=True)
        ]

    def intervention(self, removable: np.ndarray, addable: np.ndarray) -> MoveMark:
        return MoveMark(
            removable=removable.tolist(),
            addable=addable.tolist(),
            stencil=Stencil.of(self.stencil),
            boxes=dict(zip(removable.tolist(), self.boxes(removable), strict=True)),
            fixed=self.fixed,
        )


def bounds(mask: np.ndarray) -> tuple[slice, slice]:
    down, across = np.nonzero(mask)
    return np.s_[down.min() : down.max() + 1, across.min() : across.max() + 1]


def _widen(box: Box) -> Box:
    """Return a box round this one that shows a little of its surroundings."""
    start, end = np.array(box[:2]), np.array(box[2:])
    side = np.clip(CROP_ROOM * (end - start).max(), 0.25, 1)
    top, left = np.clip((start + end - side) / 2, 0, 1 - side)
    return top, left, top + side, left + side
