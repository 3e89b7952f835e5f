"""Propose marks that keep their place: frames, corner tags, captions and watermarks.

Even a faint one shows in the mean of its class (Dekel et al. 2017).
"""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import ndimage
from skimage.morphology import disk
from torch import Tensor

from jcnn.data.source import chunks
from jcnn.shortcuts.scan import patterns, views
from jcnn.shortcuts.scan.marks import Mark
from jcnn.shortcuts.scan.search import ByRow, Search

SURPRISE = 2.5  # How many times its usual energy the difference of two means must reach.
FAINTEST = 0.3  # Of the strongest part of a mark.
MOST_A_CLASS = 3
ROUNDS = 2
FEWEST_PEERS = 20
LEAST_CRISPNESS = 0.15
MOST_COMPARED, FLATNESS, LEAST_CHANGE = 50, 10, 0.02
MOST_DOUBT = 0.6
LARGEST = 0.6  # Of the picture. What is larger is its background.
FEWEST_FRAME_SIDES = 3


def propose(search: Search) -> list[Mark]:
    tried: list[views.Square] = [views.Stretched(search.dataset)]
    if len(np.unique(search.dataset.own_sizes[search.rows], axis=0)) > 1:
        tried.append(views.Corners(search.dataset))
    found = [mark for view in tried for mark in _Finder(search, view).marks()]
    marks: list[Mark] = []

    def worth(mark: Mark) -> float:
        """A whole frame comes before a part of it that tells the class about as well."""
        return search.gap(mark.carries(search.rows), mark.label) * mark.stencil.sum() ** 0.05

    for mark in sorted(found, key=worth, reverse=True):
        carriers = search.rows[mark.carries(search.rows)]
        if not any(other.explains(carriers, mark.boxes(carriers)) for other in marks):
            marks.append(mark)
    return marks


class _Finder:
    def __init__(self, search: Search, view: views.Square) -> None:
        self._search, self._view = search, view
        self._described = torch.cat([part.bfloat16() for part in self._describe(search.rows)])

    def marks(self) -> Iterator[Mark]:
        for label in self._search.labels:
            members = self._search.members(label)
            # Sky above and grass below differ between classes too, but not in detail.
            difference = patterns.detail(self._mean(members) - self._mean(~members))
            energy = patterns.energy(difference)
            chance = np.median(energy)
            for _ in range(MOST_A_CLASS):
                if energy.max() <= SURPRISE * chance:
                    break
                region = _strongest(energy)
                energy[ndimage.binary_dilation(region, iterations=4)] = 0
                if mark := self._refine(label, difference, region):
                    yield mark

    def _refine(self, label: int, difference: Tensor, region: np.ndarray) -> Mark | None:
        """Take turns at finding the carriers of a template, and the template of those carriers."""
        members = self._search.members(label)
        for _ in range(ROUNDS):
            scores = _score(self._described, difference, region)
            if (valley := patterns.find_valley(scores, members)) is None:
                return None
            own, others = (scores > valley.threshold) & members, scores <= valley.threshold
            if own.sum() < patterns.FEWEST_CARRIERS or not (others & ~members).any():
                return None
            # Images of the same class differ from the carriers in nothing but the mark.
            peers = others & members if (others & members).sum() >= FEWEST_PEERS else others
            means = self._mean(own), self._mean(peers)
            difference = means[0] - means[1]
            region = _strongest(patterns.energy(difference), near=region)
        # The others' edges are taken off, or the lack of a mark would count as one.
        crispness = patterns.crispness(means[0]) - patterns.crispness(means[1])
        crispness[self._view.seams] = crispness[:, self._view.seams] = 0
        if crispness[region].max() < LEAST_CRISPNESS + 1 / own.sum() or region.mean() > LARGEST:
            return None
        inside, template = self._described[:, :, region].float(), torch.zeros_like(difference)
        template[:, region] = patterns.discriminant(inside[own], inside[others & ~members])
        return self._mark(label, template, region, self._fill(region, own, peers))

    def _fill(self, region: np.ndarray, own: np.ndarray, peers: np.ndarray) -> np.ndarray:
        """Add the flat inside of a tag or a frame: where its carriers alone agree in colour."""
        sides = [self._described[np.flatnonzero(side)[:MOST_COMPARED]] for side in (own, peers)]
        colours = [side[:, patterns.COLOURS].float() for side in sides]
        usual = colours[0].median(0).values
        within, apart = ((side - usual).square().sum(1).median(0).values for side in colours)
        flat = ndimage.binary_opening((FLATNESS * within + LEAST_CHANGE < apart).numpy())
        filled = ndimage.binary_propagation(region, mask=region | flat)
        return filled if filled.mean() <= LARGEST else region

    def _mark(
        self, label: int, template: Tensor, region: np.ndarray, stencil: np.ndarray
    ) -> Mark | None:
        down, across = patterns.bounds(stencil)
        box = np.array([down.start, across.start, down.stop, across.stop])

        @ByRow
        def scores(rows: np.ndarray) -> np.ndarray:
            return np.concatenate([_score(part, template, region) for part in self._describe(rows)])

        valley = patterns.find_valley(scores(self._search.sample), self._search.members(label))
        if valley is None or valley.doubt > MOST_DOUBT:
            return None
        is_frame = _is_frame(region)
        return Mark(
            kind="frame" if is_frame else "mark",
            label=label,
            description="A frame" if is_frame else f"A mark at the {_place(region)}",
            stencil=stencil[down, across],
            stretches=is_frame or isinstance(self._view, views.Stretched),
            scores=scores,
            threshold=valley.threshold,
            boxes=lambda rows: self._view.shares(rows, box),
        )

    def _describe(self, rows: np.ndarray) -> Iterator[Tensor]:
        for batch in chunks(rows, (self._view.side, self._view.side)):
            yield patterns.describe(torch.stack([self._view.picture(row) for row in batch]))

    def _mean(self, chosen: np.ndarray) -> Tensor:
        weights = torch.from_numpy(chosen / chosen.sum()).to(self._described)
        return (weights @ self._described.flatten(1)).float().view(self._described.shape[1:])


def _score(described: Tensor, template: Tensor, region: np.ndarray) -> np.ndarray:
    used = torch.from_numpy(np.flatnonzero(region))
    weights = template.flatten(1)[:, used].flatten()
    parts = (part.flatten(2).index_select(2, used).flatten(1) for part in described.split(64))
    return torch.cat([part.float() @ weights for part in parts]).numpy()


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
