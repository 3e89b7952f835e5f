"""Find the samples that show one item: copies, other shots, and exports of one source."""

import re
from collections.abc import Iterator

from jcnn.annotations.reading import stem
from jcnn.annotations.shapes import Size
from jcnn.data.cache import ArrayCache
from jcnn.intake.problems import Cause, Problem
from jcnn.intake.samples import Sample, number_sets, sets_of

_EXPORT = re.compile(r"(.+)\.rf\.[0-9a-z]+", re.IGNORECASE)  # Roboflow's, one for each variant.


def mark(samples: list[Sample], pixels: ArrayCache, size: Size, *, by_look: bool) -> None:
    """Give one number to the samples that show one item. Their copies must be marked first."""
    ties = ([sample.copies, _source(sample) if by_look else None] for sample in samples)
    for sample, number in zip(samples, number_sets(ties), strict=True):
        sample.near_copies = number


def report(samples: list[Sample]) -> Iterator[Problem]:
    """Name the near-copies that nothing else would have kept together."""
    for main, *others in sets_of(samples, lambda sample: sample.near_copies):
        for sample in others:
            is_known = sample.copies == main.copies or sample.ids.items() & main.ids.items()
            if not is_known and not (_source(sample) and _source(sample) == _source(main)):
                yield Problem(Cause.NEAR_COPIES, sample.name, f"like {main.name}")


def _source(sample: Sample) -> object:
    """Return what an export's variants share. Photos of other classes may have had its name."""
    found = _EXPORT.fullmatch(stem(sample.file.name))
    return found and (found[1], sample.labels)
