"""Find corners whose neighbourhood comes back in one class's images, and not in the others'.

This is the mining of discriminative patches (Singh et al. 2012), on corners alone: they put the
patches of one mark in register, and are few enough to be compared all with all.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from jcnn.shortcuts.scan import patterns

CORNERS = 40  # In each image.
WINDOW, CELL = 14, 2
DIMENSIONS = 96
MOST_SEEDS = 10_000
MOST_MATCHES, MATCH_SHARE = 12, 0.1  # Of a class's images.
LEAST_MARGIN = 0.15
SAME_PLACE = 24  # Pixels.


class Repeat(NamedTuple):
    """
    Attributes:
        margin: How much more alike the patches are than the best in other classes.
        images: Where the patches are, by their place among the searched images.
        places: (images, 2). Their centres, in pixels down and across.
    """

    margin: float
    label: int
    images: np.ndarray
    places: np.ndarray


def find(
    pictures: Iterable[Tensor], members: dict[int, np.ndarray], units: np.ndarray
) -> Iterator[Repeat]:
    """Yield repeats from the clearest down, but for those that lie beside an earlier one."""
    corners = [_corners(picture) for picture in pictures]
    places = np.stack([own for own, _ in corners])
    vectors = _whiten(torch.stack([own for _, own in corners]))
    seeds = vectors[:, : max(1, MOST_SEEDS // len(vectors))]
    homes = np.arange(len(seeds)).repeat(seeds.shape[1])
    seeds = seeds.flatten(0, 1)
    likeness = torch.cat(
        [
            (part @ vectors.flatten(0, 1).T).view(len(part), -1, CORNERS).amax(2)
            for part in seeds.split(256)
        ]
    )
    likeness[units[homes, None] == units] = -1  # Shots of one item share everything.

    ranked = []
    for label, own in members.items():
        chosen = np.flatnonzero(own[homes])
        count = int(np.clip(MATCH_SHARE * own.sum(), patterns.FEWEST_CARRIERS, MOST_MATCHES))
        inside = likeness[chosen].masked_fill(torch.from_numpy(~own), -1).topk(count)
        outside = likeness[chosen][:, ~own].topk(max(1, round(count * (~own).sum() / own.sum())))
        margins = (inside.values.mean(1) - outside.values.mean(1)).tolist()
        ranked += [
            (margin, label, seed, images)
            for margin, seed, images in zip(margins, chosen, inside.indices.numpy(), strict=True)
            if margin > LEAST_MARGIN
        ]

    taken = np.zeros(places.shape[:2], bool)
    for margin, label, seed, matches in sorted(ranked, key=lambda entry: -entry[0]):
        images = np.append(homes[seed], matches)
        best = (vectors[images] @ seeds[seed]).argmax(1).numpy()
        if taken[images, best].mean() < 0.3:
            yield Repeat(margin, label, images, places[images, best])
        taken[images] |= np.abs(places[images] - places[images, best, None]).max(2) < SAME_PLACE


def _corners(picture: Tensor) -> tuple[np.ndarray, Tensor]:
    """Return the places of the strongest corners (Shi and Tomasi's), and the patches round them."""
    dy, dx = torch.gradient(picture, dim=(1, 2))
    products = torch.stack([(dy * dy).sum(0), (dx * dx).sum(0), (dx * dy).sum(0)])
    yy, xx, xy = _smooth(_smooth(products))
    strength = yy + xx - torch.hypot(yy - xx, 2 * xy)
    peaks = strength * (strength == torch.from_numpy(ndimage.maximum_filter(strength.numpy(), 7)))
    down, across = torch.unravel_index(peaks.flatten().topk(CORNERS).indices, peaks.shape)
    reach = torch.arange(-WINDOW // 2 - 1, WINDOW // 2 + 1)
    ys, xs = (
        (at[:, None] + reach).clamp(0, n - 1)
        for at, n in zip((down, across), peaks.shape, strict=True)
    )
    patches = picture[:, ys[:, :, None], xs[:, None]].movedim(0, 1)
    cells = functional.avg_pool2d(patterns.describe(patches)[..., 1:-1, 1:-1], CELL)
    return torch.stack([down, across], 1).numpy(), cells.flatten(1)


def _smooth(maps: Tensor) -> Tensor:
    padded = functional.pad(maps, (1, 1, 1, 1))
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]


def _whiten(vectors: Tensor) -> Tensor:
    """Play down what most corners have in common, such as a flat colour or a straight edge."""
    centred = vectors - vectors.mean((0, 1))
    some = centred.flatten(0, 1)[::3]
    variances, directions = torch.linalg.eigh(some.T @ some / len(some))
    scaled = (
        directions[:, -DIMENSIONS:]
        / (variances[-DIMENSIONS:] + variances[-DIMENSIONS // 4] + 1e-6).sqrt()
    )
    return functional.normalize(centred @ scaled, dim=2)
