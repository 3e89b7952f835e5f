"""Estimate defects' masks with a probe that names each patch's class.

It starts from the drawn masks. Then, twice, each training image's strongest patches take the
image's label, and an image without evidence gives its strongest false alarms as background.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn.data.pairing import Pairing
from jcnn.data.selection import balancing_weights
from jcnn.masks.features import PatchFeatures
from jcnn.models.probe import Probe, log_odds
from jcnn.plan import MasksPlan
from jcnn.training.linear import fit_linear

ROUNDS = 2
SWAPS = 2  # Of each drawn image.
PENALTY = 1e-3
BACKGROUND_WEIGHT = 5  # Beside a class's. Every image has hundreds of patches to raise an alarm.
# Patches taken from an image.
INSIDE, OUTSIDE, ODDEST = 30, 40, 12
FLAWLESS, FALSE_ALARMS, FEWEST_FOUND, MOST_FOUND = 4, 3, 2, 12
WHITENING_PATCHES = 12_000
MOST_MASKS, MOST_IMAGES = 300, 2_000  # More add time and little else.

Examples = tuple[Tensor, Tensor]
"""Patches as the probe describes them, and each one's class. The last class is the background."""


class PatchProbe:
    name = "a patch classifier on ViT features"
    folds = 5

    def __init__(self, features: PatchFeatures, plan: MasksPlan) -> None:
        rows, seed = np.array(plan.rows), plan.seed
        self._features, self._loader = features, features.loader
        targets = self._loader.dataset.targets
        self._labels, self._background = targets.argmax(1), targets.shape[1]
        self._rows = _even_sample(rows, targets[rows], np.random.default_rng(seed))
        self.probe = Probe(features.look.channels, self._background + 1, whitened=True)
        self._loader.device.place(self.probe)
        rng, teachers = np.random.default_rng(seed), np.array(plan.teachers[:MOST_MASKS])
        self._flawless = self._whiten(teachers, rng)
        self._drawn = {
            row: self._drawn_examples(row, features.patches(row[None])[0], rng) for row in teachers
        }
        if plan.swap:  # Or it would know a defect only on the ground that its class comes with.
            pairing = Pairing.of(
                self._loader, np.append(teachers, rows[self._loader.without_evidence[rows]])
            )
            for batch, _, _, views in pairing.swaps(
                pairing.swappable(teachers), [False] * SWAPS, seed
            ):
                for view in views:
                    for row, patches in zip(batch, features.of(view), strict=True):
                        self._drawn[row] += self._drawn_examples(row, patches, rng)

    def fit(self, rows: np.ndarray) -> None:
        """Learn from these rows' masks alone."""
        self._examples = [
            self._flawless,
            *(one for row in rows for one in self._drawn.get(row, [])),
        ]
        self._fit()

    def refine(self) -> None:
        """Go on to learn from the labels of the images that have no mask."""
        for _ in range(ROUNDS):
            self._examples += self._strongest_examples()
            self._fit()

    @torch.no_grad()
    def predict(self, rows: np.ndarray) -> Tensor:
        """An image's label says which class's patches are its evidence."""
        scores = self._scores(self._described(rows))[np.arange(len(rows)), :, self._labels[rows]]
        return scores.sigmoid().view(len(rows), 1, *self._features.look.grid).cpu()

    def _whiten(self, drawn: np.ndarray, rng: np.random.Generator) -> Examples:
        """Measure flawless patches, and return a few from each image as background."""
        without_evidence = self._rows[self._loader.without_evidence[self._rows]]
        rows = without_evidence if len(without_evidence) else drawn
        count = -(-WHITENING_PATCHES // len(rows))
        samples = []
        for batch in self._loader.chunks(rows):
            shares = self._features.mask_shares(batch)[:, 0]
            for patches, share in zip(self._features.patches(batch), shares, strict=True):
                samples.append(patches[_some(share == share.min(), count, rng)])
        self.probe.whiten_by(torch.cat(samples))
        few = self.probe.describe(torch.cat([sample[:FLAWLESS] for sample in samples]))
        return self._as(few, self._background)

    def _drawn_examples(
        self, row: int, patches: Tensor, rng: np.random.Generator
    ) -> list[Examples]:
        share = self._features.mask_shares(np.array([row]))[0, 0]
        inside = self.probe.describe(patches[_some(share >= share.max() / 2, INSIDE, rng)])
        outside = self.probe.describe(patches[_some(share == 0, OUTSIDE, rng)])
        # A logo is as unusual as a defect, and too small for a random sample to meet.
        near = functional.max_pool2d(share.view(1, *self._features.look.grid), 5, 1, 2).flatten()
        far = self.probe.describe(patches[np.flatnonzero(near == 0)])
        oddest = far[far[:, -1].topk(min(ODDEST, len(far))).indices]
        return [
            self._as(inside, self._labels[row]),
            self._as(torch.cat([outside, oddest]), self._background),
        ]

    def _strongest_examples(self) -> Iterator[Examples]:
        without = np.flatnonzero(self._loader.dataset.targets[self._loader.without_evidence].any(0))
        for batch in self._loader.chunks(self._rows):
            described = self._described(batch)
            for row, patches, scores in zip(batch, described, self._scores(described), strict=True):
                if (label := self._labels[row]) in without:
                    alarms = scores.amax(1).topk(min(FALSE_ALARMS, len(scores))).indices
                    yield self._as(patches[alarms], self._background)
                    continue
                own = scores[:, label]
                found = int((own > (own.max() / 2).clamp(min=0)).sum())
                count = np.clip(found, FEWEST_FOUND, MOST_FOUND)
                yield self._as(patches[own.topk(count).indices], label)

    def _fit(self) -> None:
        vectors, labels = (torch.cat(part).numpy() for part in zip(*self._examples, strict=True))
        targets = np.eye(self._background + 1, dtype=bool)[labels]
        weights = balancing_weights(targets) * np.where(targets[:, -1], BACKGROUND_WEIGHT, 1)
        weight, bias = fit_linear(
            vectors, targets, PENALTY, multilabel=False, weights=weights, iterations=50
        )
        self.probe.linear.load_state_dict({"weight": weight, "bias": bias})

    def _described(self, rows: np.ndarray) -> Tensor:
        with self._loader.device.autocast():
            return self.probe.describe(self._features.patches(rows))

    def _scores(self, described: Tensor) -> Tensor:
        return log_odds(self.probe.linear(described))

    @staticmethod
    def _as(patches: Tensor, label: int) -> Examples:
        return patches.cpu(), torch.full((len(patches),), int(label))


def _some(chosen: Tensor, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(np.flatnonzero(chosen))[:count]


def _even_sample(rows: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Thin out the common classes first."""
    if len(rows) <= MOST_IMAGES:
        return rows
    odds = balancing_weights(targets)
    return np.sort(rng.choice(rows, MOST_IMAGES, replace=False, p=odds / odds.sum()))
