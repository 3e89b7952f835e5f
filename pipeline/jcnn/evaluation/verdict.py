"""From the audit's figures to true, false, or "cannot tell", with the reason."""

from jcnn.data.evidence import Quality
from jcnn.evaluation.intervals import Estimate

ALARM_GAP = 0.05  # A gap that is surely above this is a shortcut.
CLEAR_GAP = 0.10  # Failing that, a gap that is surely below this is none.
FEWEST_FOUND = 0.6
MOST_KEPT = 0.85


def judge(
    gap: Estimate, same_class: Estimate, chance: float, kept: float, quality: Quality | None
) -> tuple[bool | None, str]:
    """Say whether a model leans on the background.

    Args:
        gap: Accuracy on backgrounds of an image's own class, less that on other classes'. Both
            sides are pasted alike, so a seam cannot widen it.
        same_class: The first of those accuracies.
        chance: What a model that ignores the image scores.
        kept: The mean share of an image that the swap left in place.
        quality: Of the masks, where they are estimates.
    """
    loss = (
        f"another class's background costs it {_points(gap.value)} points of accuracy "
        f"(95% interval {_points(gap.low)} to {_points(gap.high)})"
    )
    # Evidence that an estimate missed stays in the background, and argues for its own class.
    missed = 1 - quality.found if quality else 0.0
    if gap.low > ALARM_GAP + missed / 2:
        return True, loss
    if quality and quality.found < FEWEST_FOUND:
        return None, f"the estimated masks miss the evidence in {missed:.0%} of images; draw more"
    if kept > MOST_KEPT:
        return None, f"the masks cover {kept:.0%} of the images, which leaves too little to swap"
    if same_class.low <= chance:
        return None, "on pasted images it is not surely better than chance, so a swap shows nothing"
    if gap.high < CLEAR_GAP:
        return False, loss
    return None, f"{loss}; more held-out images or more masks would settle it"


def _points(share: float) -> int:
    return round(100 * share)
