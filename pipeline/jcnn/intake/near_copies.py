"""Find the samples that show one item: copies, other shots, and exports of one source."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from jcnn.annotations.reading import stem
from jcnn.data.cache import Memo
from jcnn.intake import likeness, look_alikes
from jcnn.intake.previews import Previews
from jcnn.intake.problems import Cause, Problem
from jcnn.intake.samples import Sample, number_sets, sets_of

# Other items of a kind seldom agree by the first, and two patients' scans not by the second.
LIKELY, SURE = 0.25, 0.55
# No item has more shots than this, or than this share of all images if that is more.
MOST_SHOTS, MOST_SHARE = 32, 0.02
PAIRS_AT_ONCE = 50_000
_EXPORT = re.compile(r"(.+)\.rf\.[0-9a-z]+", re.IGNORECASE)  # Roboflow's, one for each variant.


class Link(NamedTuple):
    """Two samples that may show one item, once the first is turned."""

    first: Sample
    second: Sample
    turn: int

    @property
    def least_agreement(self) -> float:
        """It takes more to join what the user's own ids or splits tell apart."""
        splits = {self.first.given_split, self.second.given_split} - {None}
        return SURE if len(splits) > 1 or (self.first.ids and self.second.ids) else LIKELY

    @property
    def key(self) -> str:
        return f"{self.first.key}-{self.second.key}-{self.turn}-{self.least_agreement}"


def mark(samples: list[Sample], previews: Previews) -> list[Problem]:
    """Give one number to the samples that show one item. Their copies must be marked first."""
    # Slices are held together by their scan, and blank ones would tie one patient to the next.
    distinct = {s.key: s for s in samples if s.scan is None and s.copies is not None}
    links = _links([distinct[key] for key in sorted(distinct)], previews)
    _number(samples, links)
    if crowds := _crowds(samples, links):  # A fixed camera's photos all match.
        crowded = {sample for members in crowds for sample in members}
        _number(samples, [link for link in links if link.first not in crowded])
    return [
        Problem(Cause.TOO_MANY_ALIKE, first.name, f"and {len(others):,} like it")
        for first, *others in crowds
    ]


def report(samples: list[Sample]) -> Iterator[Problem]:
    """Name the near-copies that nothing else would have kept together."""
    for main, *others in sets_of(samples, lambda sample: sample.near_copies):
        for sample in others:
            is_known = sample.copies == main.copies or _share_an_id(sample, main)
            if not is_known and not (_source(sample) and _source(sample) == _source(main)):
                yield Problem(Cause.NEAR_COPIES, sample.name, f"like {main.name}")


def _links(samples: list[Sample], previews: Previews) -> list[Link]:
    """Return the pairs whose detail agrees. Each pair is compared once."""

    def agrees(link: Link) -> bool:
        first, second = (likeness.log_brightness(previews.picture(one)) for one in link[:2])
        ratio = max(link.second.header.size) / max(link.first.header.size)
        turned = likeness.turned(first, link.turn)
        return likeness.agree(turned, second, ratio, link.least_agreement)

    def pairs() -> Iterator[Link]:
        seen = set()
        for first, second, turn in look_alikes.candidates(previews.stack(samples, "sketch")):
            if (pair := min(first, second) * len(samples) + max(first, second)) not in seen:
                seen.add(pair)
                if not _share_an_id(samples[first], samples[second]):
                    yield Link(samples[first], samples[second], turn)

    memo, found, waiting = Memo(previews.folder / "agreements"), [], pairs()
    while links := {link.key: link for link in islice(waiting, PAIRS_AT_ONCE)}:
        results = dict(memo.map(agrees, links, "Comparing images"))
        found += [link for key, link in links.items() if results[key] is True]
    return found


def _share_an_id(first: Sample, second: Sample) -> bool:
    return not first.ids.items().isdisjoint(second.ids.items())


def _number(samples: list[Sample], links: list[Link]) -> None:
    linked = defaultdict(list)
    for link in links:
        linked[link.first].append(link.second.copies)
    ties = ([one.copies, _source(one), *linked.get(one, ())] for one in samples)
    for sample, number in zip(samples, number_sets(ties), strict=True):
        sample.near_copies = number


def _crowds(samples: list[Sample], links: list[Link]) -> list[list[Sample]]:
    """Return the linked sets that are too large for one item, or hold most of a class."""
    linked = {link.first.near_copies for link in links if link.first.copies != link.second.copies}
    classes = Counter(label for sample in samples for label in sample.labels or ())

    def is_crowd(members: list[Sample]) -> bool:
        own = Counter(label for sample in members for label in sample.labels or ())
        is_large = len(members) > max(MOST_SHOTS, MOST_SHARE * len(samples))
        fills_classes = bool(own) and all(2 * own[label] > classes[label] for label in own)
        return is_large or fills_classes

    sets = sets_of(samples, lambda sample: sample.near_copies)
    return [members for members in sets if members[0].near_copies in linked and is_crowd(members)]


def _source(sample: Sample) -> object:
    """Return what an export's variants share. Photos of other classes may have had its name."""
    found = _EXPORT.fullmatch(stem(sample.file.name))
    return found and (found[1], sample.labels)
