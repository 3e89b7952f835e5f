"""From two models' scores on the same images to which of them should serve, with the reason."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from jcnn.intervals import lowest_difference
from jcnn.shortcuts.verdict import MOST_KEPT

MEAN = "(mean)"  # Stands for all classes together among the shortfalls.
MEAN_SHARE = 1 / 8  # Of the margin: how far the mean over classes may fall.
CONTRADICTION = 0.3  # New masks that make a cleared model lose this much more are suspect.


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """How often the champion (first) and the challenger (second) are right.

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


def decide(
    comparison: Comparison,
    margin: float,
    shortfall: Mapping[str, float],
    figures: Mapping[str, float],
) -> Decision:
    """Promote the challenger only if it is shown not to be worse.

    Every class must pass, so the bounds need no correction for their number.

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
    # The champion is never right on a class that it lacks, so nothing can be lost there.
    lowest = {name: lowest_difference(own[1] - own[0]) for name, own in scores.items()}
    lowest = {name: low for name, low in lowest.items() if name not in new}
    changes[MEAN] = float(np.mean(list(changes.values())))
    behind = {name: shortfall.get(name, 0.0) - change for name, change in changes.items()}
    at_worst = {name: shortfall.get(name, 0.0) - low for name, low in lowest.items()}

    old, now = np.mean([own.mean(1) for own in scores.values()], 0)
    measure = "accuracy" if comparison.kept is None else "accuracy with and without swaps"
    found = f"{measure} is {now:.1%} against {old:.1%} on {len(comparison.units)} validation images"

    def drop(name: str) -> str:
        inherited = shortfall.get(name, 0.0)
        earlier = f", of which {_points(inherited)} were lost earlier" if inherited > 0 else ""
        return f"{_points(max(0.0, behind[name]))}{earlier}"

    worst, doubtful = max(lowest, key=behind.__getitem__), max(lowest, key=at_worst.__getitem__)
    limit = f"the margin of {_points(margin)}"
    if behind[worst] >= margin:
        return Decision(False, f"{found}; {worst} drops by {drop(worst)}, which is past {limit}")
    if behind[MEAN] > margin * MEAN_SHARE:
        allowed = _points(margin * MEAN_SHARE)
        return Decision(False, f"{found}; the mean drops by {drop(MEAN)}, and may by {allowed}")
    if at_worst[doubtful] >= margin:
        return Decision(
            False,
            f"too little evidence: {found}, but {doubtful}, with {scores[doubtful].shape[1]} "
            f"independent images, drops by {drop(doubtful)} and perhaps by "
            f"{_points(at_worst[doubtful])}, which is past {limit}. Add images, or raise "
            "data.val_share before you do",
        )
    added = f"; it adds {', '.join(new)}" if new else ""
    reason = f"{found}, and a drop past {limit} is ruled out in every class{added}"
    return Decision(True, reason, {name: round(gap, 4) for name, gap in behind.items() if gap > 0})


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
