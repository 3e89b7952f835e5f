"""From the audit's figures to true, false, or "cannot tell", with the reason."""

from jcnn.data.evidence import Quality
from jcnn.intervals import Estimate

ALARM_GAP = 0.05  # A gap that is surely above this is a shortcut.
CLEAR_GAP = 0.10  # Failing that, a gap that is surely below this is none.
ALARM_CLASS_GAP = 0.15
FEWEST_FOUND, LOWEST_IOU = 0.6, 0.2
MOST_KEPT = 0.85


def judge(
    gap: Estimate,
    class_gaps: dict[str, Estimate],
    same_class: Estimate,
    chance: float,
    kept: float,
    quality: Quality | None,
) -> tuple[bool | None, str]:
    """Say whether a model leans on the background.

    Args:
        gap: Accuracy on backgrounds of an image's own class, less that on other classes'. Both
            sides are pasted alike, so a seam cannot widen it.
        class_gaps: The same for each class, as the mean over many would hide one's shortcut.
        same_class: The first of those accuracies.
        chance: What a model that ignores the image scores.
        kept: The mean share of an image that the swap left in place.
        quality: Of the masks, where they are estimates.
    """
    worst = max(class_gaps, key=lambda name: class_gaps[name].low)
    loss, worst_loss = _cost(gap, "accuracy"), _cost(class_gaps[worst], f"accuracy on {worst}")
    # Evidence that an estimate missed stays in the background, and argues for its own class.
    missed = 1 - quality.found if quality else 0.0
    if gap.low > ALARM_GAP + missed / 2:
        return True, loss
    if class_gaps[worst].low > ALARM_CLASS_GAP + missed:
        return True, worst_loss
    if quality and (quality.found < FEWEST_FOUND or quality.iou < LOWEST_IOU):
        return None, "the estimated masks are not shown to be good enough; draw more"
    if kept > MOST_KEPT:
        return None, f"the masks cover {kept:.0%} of the images, which leaves too little to swap"
    if same_class.low <= chance:
        return None, "on pasted images it is not surely better than chance, so a swap shows nothing"
    if max(found.value for found in class_gaps.values()) > 2 * ALARM_CLASS_GAP:
        loss = worst_loss
    elif gap.high < CLEAR_GAP:
        return False, loss
    return None, f"{loss}; more held-out images or more masks would settle it"


def _cost(gap: Estimate, what: str) -> str:
    value, low, high = (round(100 * share) for share in gap)
    interval = f"95% interval {low} to {high}"
    points = f"{value if value > 0 else 'no'} point{'' if value == 1 else 's'}"
    return f"another class's background costs it {points} of {what} ({interval})"
