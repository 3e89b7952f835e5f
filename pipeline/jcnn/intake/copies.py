"""Keep the copies of an image on one side of the splits."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from jcnn.annotations.shapes import Size
from jcnn.data import images
from jcnn.data.cache import ArrayCache
from jcnn.data.threads import in_threads
from jcnn.intake import duplicates
from jcnn.intake.problems import Cause, Problem
from jcnn.intake.samples import Sample, number_sets
from jcnn.intake.splits import SPLITS


def mark(samples: list[Sample], pixels: ArrayCache, size: Size) -> None:
    """Give one number to the samples that are exact or near copies of each other."""

    def unpadded(sample: Sample) -> np.ndarray:
        return pixels[sample.key][images.window(sample.header.size, size)]

    # Blank slices are all alike, and would tie every patient to every other.
    uses = Counter(sample.key for sample in samples)
    samples = [s for s in samples if uses[s.key] == 1 or np.ptp(unpadded(s), axis=(0, 1)).any()]
    distinct = list({sample.key: sample for sample in samples}.values())
    thumbnails = ArrayCache(pixels.folder / "thumbnails")
    missing = [sample for sample in distinct if sample.key not in thumbnails]
    thumbnails.add(in_threads(lambda s: (s.key, duplicates.thumbnail(unpadded(s))), missing))
    ties: dict[str, list[object]] = {sample.key: [sample.key] for sample in distinct}
    pairs = duplicates.near_copies(len(distinct), lambda row: thumbnails[distinct[row].key])
    for first, second in ((distinct[a], distinct[b]) for a, b in pairs):
        of_one_scan = first.scan is not None and first.scan == second.scan
        side = min(*first.header.size, *second.header.size)
        if not of_one_scan and duplicates.agree_in_detail(unpadded(first), unpadded(second), side):
            ties[first.key].append(second.key)
    for sample, number in zip(samples, number_sets(ties[s.key] for s in samples), strict=True):
        sample.copies = number


def check_labels(samples: list[Sample]) -> Iterator[Problem]:
    """Leave out exact copies whose labels differ, as nothing tells which is right."""
    for members in _sets(samples):
        if len({sample.labels for sample in members}) == 1:
            continue
        labels = defaultdict(set)
        for sample in members:
            labels[sample.key].add(sample.labels)
        for sample in members:
            other = next(one for one in members if one.labels != sample.labels)
            detail = f"{', '.join(sample.labels or ())}, unlike its copy {other.name}"
            yield Problem(Cause.COPIES_WITH_TWO_LABELS, sample.name, detail)
            if len(labels[sample.key]) > 1:
                sample.left_out = Cause.COPIES_WITH_TWO_LABELS


def check_splits(samples: list[Sample]) -> Iterator[Problem]:
    """Where given or recorded splits part a set of copies, keep those of the last split."""
    for members in _sets(samples):
        main = max(members, key=lambda sample: SPLITS.index(str(sample.split)))
        for sample in members:
            if sample.split != main.split:
                sample.left_out = Cause.COPY_ACROSS_SPLITS
                detail = f"in {sample.split}, and a copy of {main.name} in {main.split}"
                yield Problem(Cause.COPY_ACROSS_SPLITS, sample.name, detail)
            elif sample is not main:
                yield Problem(Cause.COPIES, sample.name, f"a copy of {main.name}")


def _sets(samples: list[Sample]) -> list[list[Sample]]:
    sets = defaultdict(list)
    for sample in samples:
        if sample.copies is not None:
            sets[sample.copies].append(sample)
    return [members for members in sets.values() if len(members) > 1]
