"""From the audit's figures to true, false, or "cannot tell", with the reason."""

from collections.abc import Iterator, Mapping
from math import hypot
from typing import NamedTuple

from jcnn.data.evidence import Quality
from jcnn.intervals import Estimate

ALARM_GAP = 0.05  # A gap that is surely above this is a shortcut.
CLEAR_GAP = 0.10  # Failing that, a gap that is surely below this is none.
ALARM_CLASS_GAP = 0.15
FEWEST_FOUND, LOWEST_IOU = 0.6, 0.2
MOST_KEPT = 0.85
# With no mask to measure them by, estimates are taken to be as good as they are on pets and birds.
UNDRAWN = Quality(masks=0, iou=0.6, found=0.85)
# The scan's edits are rougher than a swap with drawn masks, so their bars are higher.
ALARM_EFFECT, CLEAR_EFFECT, ALARM_SIDE_EFFECT = 0.10, 0.15, 0.20
ALARM_MISTAKES_GAP = 0.25
ALARM_CELL_GAP, CLEAR_CELL_GAP = 0.10, 0.25


class Check(NamedTuple):
    """One test's outcome: a shortcut, none, or None where it cannot tell."""

    shortcut: bool | None
    reason: str


def judge(
    gap: Estimate,
    class_gaps: dict[str, Estimate],
    same_class: Estimate,
    chance: float,
    kept: float,
    quality: Quality | None,
    swapped: str = "background",
) -> Check:
    """Say whether a model leans on the background.

    Args:
        gap: Accuracy on backgrounds of an image's own class, less that on other classes'. Both
            sides are pasted alike, so a seam cannot widen it.
        class_gaps: The same for each class, as the mean over many would hide one's shortcut.
        same_class: The first of those accuracies.
        chance: What a model that ignores the image scores.
        kept: The mean share of an image that the swap left in place.
        quality: Of the masks, where they are estimates.
        swapped: What changed places, if not the background.
    """
    worst = max(class_gaps, key=lambda name: class_gaps[name].low)
    loses = f"with another class's {swapped} it loses"
    loss = f"{loses} {_points(gap, 'accuracy')}"
    worst_loss = f"{loses} {_points(class_gaps[worst], f'accuracy on {worst}')}"
    # Evidence that an estimate missed stays in the background, and argues for its own class.
    missed = 1 - quality.found if quality else 0.0
    if gap.low > ALARM_GAP + missed / 2:
        return Check(True, loss)
    if class_gaps[worst].low > ALARM_CLASS_GAP + missed:
        return Check(True, worst_loss)
    if quality and (quality.found < FEWEST_FOUND or quality.iou < LOWEST_IOU):
        return Check(None, "the estimated masks are not shown to be good enough; draw more")
    if kept > MOST_KEPT and swapped == "background":
        return Check(None, f"the masks cover {kept:.0%} of the images, leaving too little to swap")
    if same_class.low <= chance:
        return Check(None, "on pasted images it is not surely better than chance")
    if max(found.value for found in class_gaps.values()) > 2 * ALARM_CLASS_GAP:
        loss = worst_loss
    elif gap.low <= ALARM_GAP and gap.high < CLEAR_GAP + (missed / 2 if quality is UNDRAWN else 0):
        return Check(False, loss)
    return Check(None, f"{loss}; more held-out images or more masks would settle it")


def judge_mistakes(gap: Estimate) -> Check | None:
    """Mistakes have the hardest backgrounds, so only a wide gap says anything."""
    if gap.low <= ALARM_MISTAKES_GAP:
        return None
    loss = _points(gap, "accuracy")
    return Check(True, f"on the backgrounds of images that it gets wrong, it loses {loss}")


def judge_effect(
    name: str, label: str, mean: Estimate, sides: dict[str, Estimate], slack: float = 0.0
) -> Check:
    """Say whether a model follows a finding.

    Args:
        sides: The effect where it is "removed" and "added". One can be enough, as a sharp picture
            is easily blurred, but a blurred one hardly sharpened.
        slack: How much effect the edit has on a sound model. It raises every bar.
    """
    side = max(sides, key=lambda one: sides[one].low)
    edit = {
        "removed": f"removing it turns {_share(sides[side])} of its carriers away from {label}",
        "added": f"adding it turns {_share(sides[side])} of other images into {label}",
    }[side]
    if mean.low - slack > ALARM_EFFECT or sides[side].low - slack > ALARM_SIDE_EFFECT:
        return Check(True, f"it follows {name}; {edit}")
    moved = f"{name} goes with {label}, and moves {_share(mean)} of its answers"
    largest = max(one.value for one in sides.values())
    if mean.high - slack < CLEAR_EFFECT and largest - slack < ALARM_SIDE_EFFECT:
        return Check(False, moved)
    return Check(None, f"{moved}; more images would settle it")


def judge_counterexamples(name: str, label: str, gaps: list[Estimate]) -> Check:
    """Say whether a model is free of a finding that no edit can reach. It is never accused.

    Args:
        gaps: How much oftener the class is answered with the finding than without: within the
            class, and within the others, where both kinds of image exist.
    """
    found = f"{name} goes with {label} and cannot be changed in the pixels"
    if not gaps:
        return Check(None, f"{found}, and no image goes against it")
    worst, surest = max(gaps), min(gaps, key=lambda gap: gap.high)
    is_harmless = worst.value < ALARM_CELL_GAP or (worst.low <= 0 and worst.value < CLEAR_CELL_GAP)
    if is_harmless and surest.value < ALARM_CELL_GAP and surest.high < CLEAR_CELL_GAP:
        return Check(False, f"{found}, but images that go against it are answered about as well")
    return Check(None, f"{found}; where an image goes against it, {_share(worst)} more are wrong")


def judge_cells(cells: Mapping[tuple[str, str], Estimate]) -> Iterator[Check]:
    """Say whether a class fares surely worse in one group than in another.

    That is no proof of a shortcut, as the group's images may be harder, but it clears no model.
    """
    gaps = {
        (name, group, other): _least_difference(there, here)
        for (name, group), here in cells.items()
        for (same, other), there in cells.items()
        if same == name and other != group
    }
    if not gaps:
        return
    name, group, other = max(gaps, key=gaps.__getitem__)
    here, there = cells[name, group].value, cells[name, other].value
    if gaps[name, group, other] <= (0 if there - here >= CLEAR_CELL_GAP else ALARM_CELL_GAP):
        (name, group), worst = min(cells.items(), key=lambda cell: cell[1].value)
        worst_cell = f"the worst is {name} in {group}, at {worst.value:.0%}"
        yield Check(False, f"no class is shown to fare much worse in one group ({worst_cell})")
        return
    yield Check(None, f"it is right on {here:.0%} of {name} in {group}, and {there:.0%} in {other}")


def _least_difference(higher: Estimate, lower: Estimate) -> float:
    """Return the lower end of the interval of two proportions' difference (Newcombe's)."""
    return higher.value - lower.value - hypot(higher.value - higher.low, lower.high - lower.value)


def _share(found: Estimate) -> str:
    value, low, high = (round(100 * share) for share in found)
    return f"{max(0, value)}% (95% interval {low} to {high})"


def _points(gap: Estimate, what: str) -> str:
    """To the digit that the report's table has."""
    points = f"{100 * gap.value:.1f}" if gap.value > 0 else "no"
    return f"{points} points of {what} (95% interval {100 * gap.low:.0f} to {100 * gap.high:.0f})"
