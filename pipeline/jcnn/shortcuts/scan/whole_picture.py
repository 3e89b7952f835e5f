"""Propose qualities of the whole picture that go with a class."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from jcnn.data.dataset import Dataset
from jcnn.progress import track
from jcnn.shortcuts.scan import pictures
from jcnn.shortcuts.scan.findings import Crop
from jcnn.shortcuts.scan.interventions import ShiftQuality
from jcnn.shortcuts.scan.qualities import QUALITIES, Reading
from jcnn.shortcuts.scan.search import CROPS, ByRow, Candidate, Search, best_cut

CHECKED = "The whole picture: colour cast, brightness, contrast, sharpness, noise and compression"
IN_DETAIL = ("sharpness", "noise", "compression")  # A thumbnail of the picture would hide these.
DETAIL = (0.33, 0.33, 0.67, 0.67)
TRIED_IMAGES, BISECTIONS = 12, 5


@dataclass(kw_only=True)
class Level(Candidate):
    """A quality whose level, times `sign`, lies above a threshold."""

    dataset: Dataset
    levels: ByRow
    quality: str
    sign: int
    threshold: float

    def carries(self, rows: np.ndarray) -> np.ndarray:
        return self.sign * self._levels(rows) > self.threshold

    def crops(self, carriers: np.ndarray) -> list[Crop]:
        box = DETAIL if self.kind in IN_DETAIL else pictures.WHOLE
        return [Crop(row=row, box=box) for row in carriers[:CROPS]]

    def intervention(self, removable: np.ndarray, addable: np.ndarray) -> ShiftQuality:
        return ShiftQuality(
            removable=removable.tolist(),
            addable=addable.tolist(),
            quality=self.quality,
            size=self.dataset.size,
            removal=self._amount(removable, addable, -self.sign),
            addition=self._amount(addable, removable, self.sign),
        )

    def _levels(self, rows: np.ndarray) -> np.ndarray:
        return self.levels(rows)[:, list(QUALITIES).index(self.quality)]

    def _amount(self, rows: np.ndarray, goal_rows: np.ndarray, sign: int) -> float:
        """Return the change that brings the median level of some rows to that of others."""
        quality, goal = QUALITIES[self.quality], np.median(self._levels(goal_rows))
        ranked = rows[np.argsort(self._levels(rows))]
        typical = ranked[np.linspace(0, len(rows) - 1, TRIED_IMAGES).round().astype(int)]
        tried = list(_scaled(self.dataset, typical))
        amount = sign / 2
        for step in range(BISECTIONS):
            levels = [
                quality.measure(Reading(quality.change(picture, amount, scale).clamp(0, 1), scale))
                for picture, scale in tried
            ]
            amount += np.sign(goal - np.median(levels)) / 2 ** (step + 2)
        return amount


def propose(search: Search) -> Iterator[Level]:
    """Yield each class's best quality of each kind."""
    levels = ByRow(partial(_measure, search.dataset))
    table = dict(zip(QUALITIES, levels(search.rows).T, strict=True))
    for kind in dict.fromkeys(quality.kind for quality in QUALITIES.values()):
        for label in search.labels:
            cut, name, sign = max(
                (best_cut(sign * table[name], search.members(label)), name, sign)
                for name in QUALITIES
                for sign in (1, -1)
                if QUALITIES[name].kind == kind
            )
            yield Level(
                kind=kind,
                label=label,
                description=QUALITIES[name].words[sign > 0],
                is_absence=sign == -QUALITIES[name].flaw,
                dataset=search.dataset,
                levels=levels,
                quality=name,
                sign=sign,
                threshold=cut.threshold,
            )


def _scaled(dataset: Dataset, rows: np.ndarray) -> Iterator[tuple[Tensor, float]]:
    for picture, own in zip(pictures.each(dataset, rows), dataset.own_sizes[rows], strict=True):
        yield picture, max(picture.shape) / max(own)


def _measure(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    readings = (Reading(*pair) for pair in track(_scaled(dataset, rows), "Measuring", len(rows)))
    return np.array([[quality.measure(one) for quality in QUALITIES.values()] for one in readings])
