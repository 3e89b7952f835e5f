"""Find the samples that are copies of one picture."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from jcnn.annotations.shapes import Size
from jcnn.data import images
from jcnn.data.cache import ArrayCache
from jcnn.data.threads import in_threads
from jcnn.intake import duplicates
from jcnn.intake.problems import Cause, Problem
from jcnn.intake.samples import Sample, number_sets, sets_of


def mark(samples: list[Sample], pixels: ArrayCache, size: Size) -> None:
    """Give one number to the samples that are the same file, or the same picture saved again."""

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
        sample.copies = sample.near_copies = number


def check_labels(samples: list[Sample]) -> Iterator[Problem]:
    """Leave out exact copies whose labels differ, as nothing tells which is right."""
    for members in sets_of(samples, lambda sample: sample.copies):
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


def report(samples: list[Sample]) -> Iterator[Problem]:
    for main, *others in sets_of(samples, lambda sample: sample.copies):
        yield from (Problem(Cause.COPIES, one.name, f"a copy of {main.name}") for one in others)
