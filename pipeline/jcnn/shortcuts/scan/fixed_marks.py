"""Propose marks that keep their place: frames, corner tags, captions and watermarks.

Even a faint one shows in the mean of its class (Dekel et al. 2017).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage
from skimage.morphology import disk
from torch import Tensor

from jcnn.device import chunks
from jcnn.shortcuts.scan import patterns, views
from jcnn.shortcuts.scan.marks import Mark
from jcnn.shortcuts.scan.search import ByRow, Search

SURPRISE = 3  # How many times its usual energy the difference of two means must reach.
FAINTEST = 0.3  # Of the strongest part of a mark.
MOST_A_CLASS = 3
FEWEST_PEERS = 20
LEAST_CRISPNESS = 0.15
MOST_OTHERS = 150
FLATNESS, LEAST_CHANGE = 10, 0.02
BORDER = 5
COARSE_WEIGHT = 0.4
MOST_DOUBT = 0.6
LARGEST = 0.6  # Of the picture. What is larger is its background.
FEWEST_FRAME_SIDES = 3


def propose(search: Search) -> list[Mark]:
    tried: list[views.Square] = [views.Stretched(search.dataset)]
    if len(np.unique(search.dataset.own_sizes[search.rows], axis=0)) > 1:
        tried.append(views.Corners(search.dataset))
    found = [mark for view in tried for mark in _marks_in(search, view)]
    marks: list[Mark] = []

    def worth(mark: Mark) -> float:
        """A whole frame comes before a part of it that tells the class about as well."""
        return search.gap(mark.carries(search.rows), mark.label) * mark.stencil.sum() ** 0.05

    for mark in sorted(found, key=worth, reverse=True):
        carriers = search.rows[mark.carries(search.rows)]
        if not any(other.explains(carriers, mark.boxes(carriers)) for other in marks):
            marks.append(mark)
    return marks


def _marks_in(search: Search, view: views.Square) -> Iterator[Mark]:
    described = torch.cat([part.bfloat16() for part in _describe(view, search.rows)])
    # Sky above and grass below differ between classes too, but not in detail.
    details = torch.cat([patterns.detail(part) for part in described.split(32)])
    for label in search.labels:
        members = search.members(label)
        some = np.append(np.flatnonzero(members), np.flatnonzero(~members)[:MOST_OTHERS])
        yield from _Finder(search, view, label, some, described[some], details[some]).marks()


@dataclass
class _Finder:
    """Seeks one class's marks in `some` of the searched images, as `described` and in detail."""

    search: Search
    view: views.Square
    label: int
    some: np.ndarray
    described: Tensor
    details: Tensor

    @cached_property
    def members(self) -> np.ndarray:
        return self.search.members(self.label)[self.some]

    def marks(self) -> Iterator[Mark]:
        difference = _mean(self.details, self.members) - _mean(self.details, ~self.members)
        return filter(None, map(self._refine, _regions_to_try(patterns.energy(difference))))

    def _refine(self, region: np.ndarray) -> Mark | None:
        """Take turns at finding the carriers of a region, and the region of those carriers."""
        members = self.members
        own, peers = members, ~members
        for maps in (self.details, self.described):
            scores = _likeness(_inside(maps, region), own, peers)
            if (valley := patterns.find_valley(scores, members)) is None:
                return None
            own, others = (scores > valley.threshold) & members, scores <= valley.threshold
            if own.sum() < patterns.FEWEST_CARRIERS or (others & ~members).sum() < 2:
                return None
            # Images of the same class differ from the carriers in nothing but the mark.
            peers = others & members if (others & members).sum() >= FEWEST_PEERS else others
            means = _mean(self.described, own), _mean(self.described, peers)
            region = _strongest(patterns.energy(means[0] - means[1]), near=region)
            if region.mean() > LARGEST:
                return None
        # The others' edges are taken off, or the lack of a mark would count as one.
        crispness = patterns.crispness(means[0]) - patterns.crispness(means[1])
        crispness[self.view.seams] = crispness[:, self.view.seams] = 0
        units = np.unique(self.search.units[self.search.rows[self.some][own]])
        if crispness[region].max() < LEAST_CRISPNESS + (1 / own.sum() + 1 / len(units)) / 2:
            return None
        inside = _evidence(self.described, region)
        weights = patterns.discriminant(inside[own], inside[others & ~members])
        return self._mark(weights, region, self._fill(region, own, peers))

    def _fill(self, region: np.ndarray, own: np.ndarray, peers: np.ndarray) -> np.ndarray:
        """Add the flat inside of a tag or a frame: where its carriers alone agree in colour."""
        colours = [self.described[side, patterns.COLOURS].float() for side in (own, peers)]
        usual = colours[0].median(0).values
        within, apart = ((side - usual).square().sum(1).median(0).values for side in colours)
        flat = ndimage.binary_opening((FLATNESS * within + LEAST_CHANGE < apart).numpy())
        filled = ndimage.binary_propagation(region, mask=region | flat)
        return filled if filled.mean() <= LARGEST else region

    def _mark(self, weights: Tensor, region: np.ndarray, stencil: np.ndarray) -> Mark | None:
        down, across = patterns.bounds(stencil)
        box = np.array([down.start, across.start, down.stop, across.stop])

        @ByRow
        def scores(rows: np.ndarray) -> np.ndarray:
            parts = _describe(self.view, rows)
            return torch.cat([_evidence(part, region) @ weights for part in parts]).numpy()

        valley = patterns.find_valley(scores(self.search.sample), self.search.members(self.label))
        if valley is None or valley.doubt > MOST_DOUBT:
            return None
        is_frame = _is_frame(region)
        return Mark(
            kind="frame" if is_frame else "mark",
            label=self.label,
            description="A frame" if is_frame else f"A mark at the {_place(region)}",
            stencil=stencil[down, across],
            stretches=is_frame or isinstance(self.view, views.Stretched),
            scores=scores,
            threshold=valley.threshold,
            boxes=lambda rows: self.view.shares(rows, box),
        )


def _describe(view: views.Square, rows: np.ndarray) -> Iterator[Tensor]:
    for batch in chunks(rows, (view.side, view.side)):
        yield patterns.describe(torch.stack([view.picture(row) for row in batch]))


def _mean(maps: Tensor, chosen: np.ndarray) -> Tensor:
    weights = torch.from_numpy(chosen / chosen.sum()).to(maps)
    return (weights @ maps.flatten(1)).float().view(maps.shape[1:])


def _inside(maps: Tensor, region: np.ndarray) -> Tensor:
    """Return each image's values in the region as one vector."""
    used = np.flatnonzero(np.broadcast_to(region, maps.shape[1:]))
    return maps.flatten(1).index_select(1, torch.from_numpy(used)).float()


def _evidence(maps: Tensor, region: np.ndarray) -> Tensor:
    """As `_inside`, with stress on the detail, which nature imitates less often than a colour."""
    return _inside(patterns.detail(maps).add_(maps, alpha=COARSE_WEIGHT), region)


def _likeness(vectors: Tensor, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Score each vector by how much nearer it is to the mean of one set than of the other.

    Each is left out of its own set, or all of a small class would seem to carry a mark.
    """
    centred = (vectors - vectors.mean(0)).numpy()
    own_products = np.square(centred).sum(1)
    near, far = (
        (centred @ centred[side].sum(0) - side * own_products) / (side.sum() - side)
        for side in (first, second)
    )
    return near - far


def _regions_to_try(energy: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the border, as a thin frame shows only in sum, and then the strongest places."""
    yield ~np.pad(np.ones_like(energy, bool)[BORDER:-BORDER, BORDER:-BORDER], BORDER)
    chance = np.median(energy)
    for _ in range(MOST_A_CLASS):
        if energy.max() <= SURPRISE * chance:
            return
        yield (region := _strongest(energy))
        energy = energy * ~ndimage.binary_dilation(region, iterations=4)


def _strongest(energy: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
    """Return the region round the highest energy, or round the highest within `near`."""
    sought = energy if near is None else energy * near
    strong = energy >= FAINTEST * sought.max()
    parts, _ = ndimage.label(ndimage.binary_dilation(strong, disk(4)))  # Letters make one word.
    own = strong & (parts == parts.flat[sought.argmax()])
    return own | ndimage.binary_closing(own, disk(2))


def _is_frame(region: np.ndarray) -> bool:
    depth = len(region) // 6
    sides = (np.rot90(region, turns)[:depth].any(0).mean() for turns in range(4))
    return sum(side > 0.7 for side in sides) >= FEWEST_FRAME_SIDES


def _place(region: np.ndarray) -> str:
    down, across = (int(3 * at / len(region)) for at in ndimage.center_of_mass(region))
    return f"{('top', '', 'bottom')[down]} {('left', '', 'right')[across]}".strip() or "centre"
