"""Propose kinds of surroundings that go with a class.

A ViT's background patches also tell of the object beside them. So the kinds are formed without
labels, from the patches farthest from the object: a classifier would read the object in them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn.device import chunks
from jcnn.masks.object_finder import MOST_IMAGES, ObjectFinder, mean_of
from jcnn.shortcuts.scan import pictures
from jcnn.shortcuts.scan.findings import Crop
from jcnn.shortcuts.scan.interventions import Stencil, SwapScenery
from jcnn.shortcuts.scan.search import CROPS, ByRow, Candidate, Search, best_cut

CHECKED = "Scenery: the surroundings of the object"
NO_NETWORK = "Scenery: it needs a pretrained vision transformer, and the model settings allow none"
UNSEEN = "Scenery: too few images show any surroundings beside what seems to be the object"
CONTEXT_SHARE, LEAST_CONTEXT_SHARE = 0.25, 0.04  # Of an image's patches.
LEAST_SHARE_SEEN = 0.5  # Of the images.
CLUSTER_COUNTS = (2, 4, 8)
STENCIL = (48, 48)
CROP_PATCHES = 5


class Surroundings:
    """Describes each image by the mean of the patches that lie farthest from its object."""

    def __init__(self, finder: ObjectFinder, rows: np.ndarray) -> None:
        self.finder, self.vectors = finder, ByRow(self._vectors)
        finder.describe(rows)
        finder.fit(rows)
        patches, far = self._context(rows[:MOST_IMAGES])
        # A place that the object always fills has no mean of its own, so each leans on that of all.
        overall, seen = patches[far].sum(0) / far.sum().clamp(min=1), far.sum(0)[:, None]
        self._usual = torch.lerp(overall, mean_of(patches, far, 0)[0], seen / (seen + 5))
        self.are_seen = bool(self.vectors(rows).any(1).mean() >= LEAST_SHARE_SEEN)

    def likeness(self, row: int, direction: np.ndarray) -> Tensor:
        """Return how much each patch outside the object points in this direction, (1, h, w)."""
        rows = np.array([row])
        patches = self.finder.tokens(rows)[:, 1:]
        outside = (self._logits(rows, patches).flatten(1) < 0) & self.finder.on_picture(rows)
        scores = (patches - self._usual) @ torch.from_numpy(direction)
        return torch.where(outside, scores, -scores.abs().max()).view(1, *self.finder.look.grid)

    def outline(self, row: int) -> Stencil:
        rows, dataset = np.array([row]), self.finder.dataset
        logits = self._logits(rows, self.finder.tokens(rows)[:, 1:])[0]
        inside = pictures.unpadded(pictures.resize(logits, dataset.size), dataset.own_sizes[row])
        return Stencil.of(pictures.resize(inside, STENCIL)[0].numpy() > 0)

    def _logits(self, rows: np.ndarray, patches: Tensor) -> Tensor:
        logits = self.finder.probe(patches)[..., 0]
        logits = torch.where(self.finder.on_picture(rows), logits, logits.amin(1, True))
        return logits.view(-1, 1, *self.finder.look.grid)

    def _context(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the patches, and which of them describe the surroundings."""
        patches = self.finder.tokens(rows)[:, 1:]
        logits = self._logits(rows, patches)
        nearby = functional.max_pool2d(logits, 3, 1, 1).flatten(1)
        clear = (nearby < 0) & self.finder.on_picture(rows)
        nearness = (nearby + logits.flatten(1)).masked_fill(~clear, torch.inf)
        ranks = nearness.argsort(1).argsort(1) / patches.shape[1]
        enough = clear.float().mean(1, keepdim=True) >= LEAST_CONTEXT_SHARE
        return patches, clear & (ranks < CONTEXT_SHARE) & enough

    def _vectors(self, rows: np.ndarray) -> np.ndarray:
        """Return vectors of length 1, or of 0 where the object fills the picture."""
        self.finder.describe(rows)
        contexts = map(self._context, chunks(rows, self.finder.dataset.size))
        means = [mean_of(patches - self._usual, far, 1)[:, 0] for patches, far in contexts]
        return functional.normalize(torch.cat(means)).numpy()


@dataclass(kw_only=True)
class Scenery(Candidate):
    """Surroundings that point in one direction."""

    surroundings: Surroundings
    direction: np.ndarray
    threshold: float
    reach: ClassVar[int] = 1_200  # Each image costs a pass through the network.

    def carries(self, rows: np.ndarray) -> np.ndarray:
        vectors = self.surroundings.vectors(rows)
        return (vectors @ self.direction > self.threshold) & vectors.any(1)

    def crops(self, carriers: np.ndarray) -> list[Crop]:
        """Show the upper half of the carriers, from the most typical down."""
        ranked = carriers[np.argsort(-self.surroundings.vectors(carriers) @ self.direction)]
        return [self._crop(row) for row in ranked[:: max(1, len(ranked) // (2 * CROPS))][:CROPS]]

    def intervention(self, removable: np.ndarray, addable: np.ndarray) -> SwapScenery:
        objects = {int(row): self.surroundings.outline(row) for row in (*removable, *addable)}
        return SwapScenery(removable=removable.tolist(), addable=addable.tolist(), objects=objects)

    def _crop(self, row: int) -> Crop:
        dataset = self.surroundings.finder.dataset
        likeness = self.surroundings.likeness(row, self.direction)
        fine = pictures.resize(likeness, [side / 4 for side in dataset.size])
        inside = pictures.unpadded(fine, dataset.own_sizes[row])
        height, width = inside.shape[1:]
        side = min(height, width, round(CROP_PATCHES * fine.shape[1] / likeness.shape[1]))
        means = functional.avg_pool2d(inside, side, 1)[0]
        top, left = divmod(int(means.argmax()), means.shape[1])
        return Crop(
            row=row, box=(top / height, left / width, (top + side) / height, (left + side) / width)
        )


def propose(search: Search, surroundings: Surroundings) -> Iterator[Scenery]:
    """Yield the kind of surroundings that goes best with each class."""
    from sklearn.cluster import KMeans  # Slow to import, and not needed without a network.

    vectors = surroundings.vectors(search.rows)
    distinct = np.unique(vectors[vectors.any(1)], axis=0)
    counts = [
        n for n in sorted({*CLUSTER_COUNTS, 2 * len(search.labels)}) if 4 * n <= len(distinct)
    ]
    centres = [
        centre
        for count in counts
        for centre in KMeans(count, n_init=2, random_state=0).fit(distinct).cluster_centers_
    ]
    scores = [np.where(vectors.any(1), vectors @ centre, np.nan) for centre in centres]
    for label in search.labels if centres else ():
        cut, best = max((best_cut(own, search.members(label)), at) for at, own in enumerate(scores))
        yield Scenery(
            kind="scenery",
            label=label,
            description="Scenery like this",
            surroundings=surroundings,
            direction=centres[best],
            threshold=cut.threshold,
        )
