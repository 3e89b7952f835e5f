"""From two models' scores on the same images to which of them should serve, with the reason."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from jcnn.intervals import highest_difference, lowest_difference
from jcnn.shortcuts.verdict import MOST_KEPT

MEAN = "(mean)"  # Stands for all classes together among the shortfalls.
# Shares of the margin: how far the mean over classes may fall, and how much of a class's drop must
# be beyond doubt. Among many classes, one drops by chance.
MEAN_SHARE, SURE_SHARE = 0.04, 1 / 3
FEWEST_UNITS = 10  # A class, up to three, for a model that is no more than as good.
CONTRADICTION = 0.3  # New masks that make a cleared model lose this much more are suspect.


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The `closeness` of the champion (first) and the challenger (second) to the labels.

    Attributes:
        targets: (images, classes), boolean.
        units: (images,). Images of one patient or scan share a number.
        unchanged: (2, images, 1), or (2, images, classes) for multi-label data.
        swapped: The same on other classes' backgrounds; NaN for an image that has no mask.
        kept: The mean share of an image that a swap left in place, or None if none was made.
    """

    classes: list[str]
    champion_classes: list[str]
    targets: np.ndarray
    units: np.ndarray
    unchanged: np.ndarray
    swapped: np.ndarray
    kept: float | None

    def by_class(self, scores: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each class's scores, (2, units). A label's absence counts as a class."""
        multilabel = scores.shape[2] > 1
        for column, (name, has) in enumerate(zip(self.classes, self.targets.T, strict=True)):
            own = scores[:, :, column if multilabel else 0]
            yield name, _by_unit(own[:, has], self.units[has])
            if multilabel and not has.all():
                yield f"no {name}", _by_unit(own[:, ~has], self.units[~has])


@dataclass(frozen=True)
class Decision:
    """`shortfall` is how far the new champion lies below the best so far, by class."""

    promote: bool
    reason: str
    shortfall: dict[str, float] = field(default_factory=dict)


def closeness(probabilities: np.ndarray, targets: np.ndarray, *, multilabel: bool) -> np.ndarray:
    """Score probabilities (..., classes) from 0 to 1, as (..., 1) or for each of several labels.

    It is one less the Brier score. A model that is always sure scores its accuracy.
    """
    errors = (probabilities - targets) ** 2
    if multilabel:
        return 1 - errors
    unasked = (1 - probabilities.sum(-1, keepdims=True)) ** 2  # On classes that the data lacks.
    return 1 - (errors.sum(-1, keepdims=True) + unasked) / 2


def decide(
    comparison: Comparison,
    margin: float,
    shortfall: Mapping[str, float],
    figures: Mapping[str, float],
) -> Decision:
    """Promote the challenger unless it is worse on the whole, or clearly so in one class.

    Args:
        shortfall: The champion's own. It counts against the margin, so losses cannot add up.
        figures: The champion's part of metrics.json, from when it was trained.
    """
    if objection := _unfit(comparison, figures):
        return Decision(False, objection)
    scores = dict(comparison.by_class(np.nanmean([comparison.unchanged, comparison.swapped], 0)))
    new = sorted(set(comparison.classes) - set(comparison.champion_classes))
    if unseen := [name for name, own in scores.items() if not own.size and name not in new]:
        return Decision(False, f"too little evidence: {unseen[0]} has no validation image")
    scores = {name: own for name, own in scores.items() if own.size}
    changes = {name: float(np.mean(own[1] - own[0])) for name, own in scores.items()}
    changes[MEAN] = float(np.mean(list(changes.values())))
    behind = {name: shortfall.get(name, 0.0) - change for name, change in changes.items()}
    old, now = np.mean([own.mean(1) for own in scores.values()], 0)
    swaps = "" if comparison.kept is None else ", with and without swaps"
    found = (
        f"it scores {now:.1%} against {old:.1%} on {len(comparison.units)} validation images{swaps}"
    )

    def drop(name: str) -> str:
        inherited = shortfall.get(name, 0.0)
        earlier = f", of which {_points(inherited)} were lost earlier" if inherited > 0 else ""
        return f"{_points(behind[name])}{earlier}"

    # The champion is never right on a class that it lacks, so nothing can be lost there.
    differences = {name: own[1] - own[0] for name, own in scores.items() if name not in new}
    for name in sorted(differences, key=behind.__getitem__, reverse=True):
        at_least = shortfall.get(name, 0.0) - highest_difference(differences[name], len(scores))
        if behind[name] >= margin and at_least > margin * SURE_SHARE:
            limit = f"the margin of {_points(margin)}"
            return Decision(False, f"{found}; {name} drops by {drop(name)}, which is past {limit}")
    if behind[MEAN] > margin * MEAN_SHARE:
        allowed = _points(margin * MEAN_SHARE)
        return Decision(False, f"{found}; the mean drops by {drop(MEAN)}, and may by {allowed}")
    every = np.concatenate(list(differences.values()))
    if len(every) < FEWEST_UNITS * min(len(differences), 3) and lowest_difference(every) <= 0:
        return Decision(
            False,
            f"too little evidence: {found}, but they are of {len(every)} patients or items, too "
            "few to show that it is as good. Add images, or raise data.val_share before you do",
        )
    added = f"; it adds {', '.join(new)}" if new else ""
    gaps = {name: round(gap, 4) for name, gap in behind.items() if gap > 0}
    return Decision(
        True, f"{found}, and no class is shown to drop by {_points(margin)}{added}", gaps
    )


def _unfit(comparison: Comparison, figures: Mapping[str, float]) -> str | None:
    """Say why these images and masks cannot settle the matter, if they cannot."""
    if lost := sorted(set(comparison.champion_classes) - set(comparison.classes)):
        return f"the new model lacks classes that the champion has: {', '.join(lost)}"
    if comparison.kept is None:
        was_audited = "swapped_accuracy" in figures
        return "the masks no longer allow the audit that the champion had" if was_audited else None
    if figures.get("uses_shortcut") != 0:
        return None
    # The challenger learned from these masks, so wrong ones would favour it.
    if comparison.kept > MOST_KEPT:
        return f"the masks now cover {comparison.kept:.0%} of the images, too much for an audit"
    losses = (comparison.unchanged - comparison.swapped)[0]
    has_mask = ~np.isnan(losses[:, 0])
    known = comparison.targets[:, np.isin(comparison.classes, comparison.champion_classes)].any(1)
    if (loss := float(losses[has_mask & known].mean())) > CONTRADICTION:
        return (
            f"the audit cleared the champion, yet with the new masks a swap costs it "
            f"{_points(loss)}, so they may mark the wrong region. Check them in problems.html"
        )
    return None


def _by_unit(scores: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Average within units, as the slices of one scan are not separate evidence."""
    _, places, counts = np.unique(units, return_inverse=True, return_counts=True)
    return np.array([np.bincount(places, own) / counts for own in scores])


def _points(share: float) -> str:
    return f"{100 * share:.1f} points"
