"""The images that suggest candidates, those that test them, and what a candidate is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.shortcuts.scan.findings import Crop, Kind
from jcnn.shortcuts.scan.interventions import AnyIntervention

FEWEST_IN_HALF, MOST_IN_HALF, WANTED_A_CLASS = 400, 1200, 40
FEWEST_UNITS = 3  # Of a class, and of the others, in each half.
MOST_CLASSES = 100  # With more, a half would hold too few images of each.
CROPS = 8


@dataclass(frozen=True, kw_only=True)
class Search:
    """Two samples of a data set that share no unit. Each prefix of either holds all classes alike.

    Attributes:
        rows: Those in which candidates are sought.
        held_out: Those on which they are tested.
        rest: All the other rows.
        labels: The columns of the classes that have enough units in both samples.
    """

    dataset: Dataset
    rows: np.ndarray
    held_out: np.ndarray
    rest: np.ndarray
    units: np.ndarray
    labels: list[int]

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        units, targets = dataset.manifest["unit"].to_numpy(), dataset.targets
        kinds, largest = selection.strata(targets), np.argsort(-targets.sum(0), kind="stable")
        order = np.argsort(dataset.lots())
        order = order[selection.in_turns(units[order])]  # One image of every unit comes first.
        leaders = order[: len(np.unique(units))]
        leaders = leaders[np.argsort(kinds[leaders], kind="stable")]
        is_searched = np.isin(units, units[leaders[::2]])
        is_wanted = targets[:, largest[:MOST_CLASSES]].any(1) | ~targets.any(1)
        most = np.clip(WANTED_A_CLASS * len(dataset.classes), FEWEST_IN_HALF, MOST_IN_HALF)
        halves = (order[(side & is_wanted)[order]] for side in (is_searched, ~is_searched))
        rows, held_out = (half[selection.in_turns(kinds[half])][:most] for half in halves)

        def has_enough_units(label: int) -> bool:
            own = targets[:, label]
            cells = (half[side[half]] for half in (rows, held_out) for side in (own, ~own))
            return all(len(np.unique(units[cell])) >= FEWEST_UNITS for cell in cells)

        return cls(
            dataset=dataset,
            rows=rows,
            held_out=held_out,
            rest=order[~np.isin(order, np.append(rows, held_out))],
            units=units,
            labels=sorted(filter(has_enough_units, largest[:MOST_CLASSES].tolist())),
        )

    @property
    def sample(self) -> np.ndarray:
        return np.append(self.rows, self.held_out)

    def gap(self, carried: np.ndarray, label: int) -> float:
        """Return how many more of a class's `rows` than of the others are `carried`, as a share."""
        members = self.members(label)
        return float(carried[members].mean() - carried[~members].mean())

    def members(self, label: int) -> np.ndarray:
        """Return which of `rows` have this class."""
        return self.dataset.targets[self.rows, label]


@dataclass(kw_only=True)
class Candidate(ABC):
    """A rule that tells the carriers of something, fixed before it sees the held-out images.

    Attributes:
        label: The column of the class that it seems to go with.
        is_absence: Whether it is the lack of something, as little noise is.
        reach: In how many images at most its carriers are listed.
    """

    kind: Kind
    label: int
    description: str
    is_absence: bool = False
    reach: ClassVar[int] = 10_000

    @property
    def subject(self) -> str:
        """What it is a rule about."""
        return self.kind

    @abstractmethod
    def carries(self, rows: np.ndarray) -> np.ndarray:
        """Return a boolean for each row."""

    def crops(self, carriers: np.ndarray) -> list[Crop]:
        return [Crop(row=row) for row in carriers[:CROPS]]

    def intervention(self, removable: np.ndarray, addable: np.ndarray) -> AnyIntervention | None:
        return None


class Cut(NamedTuple):
    """A threshold, and how many more of a class's images than of the others lie above it."""

    gap: float
    threshold: float


def best_cut(scores: np.ndarray, members: np.ndarray) -> Cut:
    """Return the cut with the widest gap (Youden's J). A score of NaN lies above none."""
    values, places = np.unique(np.nan_to_num(scores, nan=-np.inf), return_inverse=True)
    weights = np.where(members, 1 / members.sum(), -1 / (~members).sum())
    gaps = -np.bincount(places, weights).cumsum()[:-1]
    gaps[np.isinf(values[:-1]) | np.isinf(values[1:])] = 0
    if not len(gaps) or gaps.max() <= 0:
        return Cut(0.0, np.inf)
    best = gaps.argmax()
    return Cut(float(gaps[best]), float(values[best : best + 2].mean()))


class ByRow:
    """Remembers what `compute` gives for each row, so that candidates can share the work."""

    def __init__(self, compute: Callable[[np.ndarray], np.ndarray]) -> None:
        self._compute, self._known = compute, dict[int, np.ndarray]()

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if len(new := rows[[row not in self._known for row in rows]]):
            self._known |= zip(new, self._compute(new), strict=True)
        return np.stack([self._known[row] for row in rows])
