"""Whether more masks are likely to help, by how well proposals matched what was then accepted."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

USUAL, PLATEAU, MANY = 10, 20, 100  # Masks.
RECENT, FEWEST_MATCHES = 5, 3
# IoUs. A patch-sized estimate of a bird reaches 0.65, and that is enough to remove a shortcut.
GOOD, POOR = 0.55, 0.35


class Advice(NamedTuple):
    masks: int
    goal: int
    text: str


def advise(counts: Mapping[str, int], matches: Sequence[float]) -> Advice:
    """Say how many masks to aim for.

    Args:
        counts: Of the masks of each class that has evidence.
        matches: The IoU of each proposal with the mask that was then accepted, oldest first.
    """
    masks, match = sum(counts.values()), float(np.mean(matches[-RECENT:] or [0]))
    if len(matches) < FEWEST_MATCHES or masks < USUAL:
        usual = "About ten masks are enough for objects. Lesions and defects need 30 or more."
        return Advice(masks, USUAL, usual)
    found = f"The last proposals matched your masks by {match:.0%}"
    if match < POOR:
        text = f"{found}. This data needs many masks, as lesions do: aim for {MANY}."
        return Advice(masks, MANY, text)
    if len(counts) <= USUAL and (bare := [name for name, count in counts.items() if not count]):
        return Advice(masks, masks + len(bare), f"{found}, but {bare[0]} has no mask yet.")
    if match >= GOOD:  # Among many classes, one kind of object needs no mask of each.
        return Advice(masks, masks, f"{found}. More masks are unlikely to help: you can finish.")
    earlier = matches[-2 * RECENT : -RECENT]
    if masks >= PLATEAU and len(earlier) and match <= np.mean(earlier):
        return Advice(masks, masks, f"{found}, and no longer improve. Finish, and read the report.")
    return Advice(masks, max(PLATEAU, masks + RECENT), f"{found}. Some more masks should help.")
