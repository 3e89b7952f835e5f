"""Find the samples that are copies of one picture."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from jcnn.data.cache import Memo
from jcnn.intake import duplicates
from jcnn.intake.previews import Previews
from jcnn.intake.problems import Cause, Problem
from jcnn.intake.samples import Sample, number_sets, sets_of


def mark(samples: list[Sample], previews: Previews) -> None:
    """Give one number to the samples that are the same file, or the same picture saved again."""

    def agree(pair: tuple[Sample, Sample]) -> bool:
        side = min(*pair[0].header.size, *pair[1].header.size)
        return duplicates.agree_in_detail(
            previews.picture(pair[0]), previews.picture(pair[1]), side
        )

    # Blank slices are all alike, and would tie every patient to every other.
    uses = Counter(sample.key for sample in samples)
    samples = [s for s in samples if uses[s.key] == 1 or not previews.part(s, "is_blank")]
    distinct = list({sample.key: sample for sample in samples}.values())
    found = duplicates.near_copies(
        previews.stack(distinct, "coarse"), lambda row: previews.part(distinct[row], "thumbnail")
    )
    pairs = {
        f"{first.key}-{second.key}": (first, second)
        for first, second in ((distinct[a], distinct[b]) for a, b in found)
        if first.scan is None or first.scan != second.scan
    }
    others = defaultdict(list)
    for key, agrees in Memo(previews.folder / "copies").map(agree, pairs, "Comparing images"):
        if agrees is True:
            others[pairs[key][0].key].append(pairs[key][1].key)
    ties = ([sample.key, *others.get(sample.key, ())] for sample in samples)
    for sample, number in zip(samples, number_sets(ties), strict=True):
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
