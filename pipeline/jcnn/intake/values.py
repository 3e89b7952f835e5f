"""What the values of a column, or the names of a folder level, say about its role."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping

FEW = 5  # With no more sets than this, units could hardly fill three splits.
SMALL = 20  # Images in a set, on average.
PERSON = re.compile(r"(patient|pat|pt|p|pid|subject|subj|sub|case|mrn)[-_ #]?\d+", re.IGNORECASE)
PERSON_PREFIX = re.compile(r"(patient|pat|pid|subject|subj|sub|case|mrn)[-_ #]?\d+(?=[-_ ])")
_NUMBERED_NAME = re.compile(r"^\d{1,3}[._ -]+(?=[^\W\d_]{3})")  # As in 001.Albatross.


def most(answers: Iterable[object]) -> bool:
    truths = list(map(bool, answers))
    return 2 * sum(truths) > len(truths)


def look_like_ids(values: Iterable[str]) -> bool:
    """Tell codes such as `P001` and `10400` from words."""
    return most(re.search(r"\d", _NUMBERED_NAME.sub("", value)) for value in set(values))


def form_small_sets(values: Collection[str]) -> bool:
    """Given a value for each image, tell whether equal ones make many small sets."""
    sets = len(set(values))
    return FEW < sets < len(values) <= sets * max(sets, SMALL)


def agree(first: Mapping[str, Hashable], second: Mapping[str, Hashable]) -> bool:
    """Tell whether two sets of values, by image, sort their common images into the same sets."""
    pairs = {(first[image], second[image]) for image in first.keys() & second.keys()}
    return 1 < len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})
