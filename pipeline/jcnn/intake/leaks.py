"""Where splits that were given or recorded part a unit, keep it from leaking."""

from collections import Counter
from collections.abc import Iterator

from jcnn.intake.problems import Cause, Problem
from jcnn.intake.samples import Sample, kept, sets_of
from jcnn.intake.splits import SPLITS, number_units

MOST_LEFT_OUT = 0.5  # Of a split. What would be left after that is too little to judge by.


def close(samples: list[Sample]) -> list[Problem]:
    """Leave out what would leak. No image changes its split.

    A unit that the user's own splits part is left for `validate` to refuse.
    """
    problems = list(_copies_of_given(samples))
    number_units(kept(samples))  # A copy that is left out ties no units together.
    problems += _recorded(kept(samples))
    number_units(kept(samples))
    return problems


def _order(sample: Sample) -> int:
    return SPLITS.index(str(sample.split))


def _copies_of_given(samples: list[Sample]) -> Iterator[Problem]:
    """The user's held-out images stay as they are, so their copies in other splits go."""
    for members in sets_of(samples, lambda sample: sample.near_copies):
        held_out = [one for one in members if one.split == one.given_split != "train"]
        main = max(held_out, key=_order, default=None)
        for sample in members:
            if main and sample.split != main.split:
                sample.left_out = Cause.COPY_ACROSS_SPLITS
                detail = f"in {sample.split}, and a copy of {main.name} in {main.split}"
                yield Problem(Cause.COPY_ACROSS_SPLITS, sample.name, detail)


def _recorded(samples: list[Sample]) -> Iterator[Problem]:
    """Earlier models have learned from the training side, so it is the held-out side that goes."""
    leaked = {}
    for members in sets_of(samples, lambda sample: sample.unit):
        first = min(members, key=_order)
        for sample in members:
            if sample.split not in (first.split, sample.given_split):
                leaked[sample] = f"in {sample.split}, while {first.name} is in {first.split}"
    sizes, lost = (Counter(sample.split for sample in some) for some in (samples, leaked))
    is_too_much = any(lost[split] > MOST_LEFT_OUT * sizes[split] for split in lost)
    cause = Cause.SPLITS_LEAK if is_too_much else Cause.LEAKED_IMAGE
    for sample, detail in leaked.items():
        sample.left_out = None if is_too_much else cause
        yield Problem(cause, sample.name, detail)
