"""Tell groups, whose worst one is reported, from ids of patients put in their column."""

import re

from jcnn.annotations.names import typed
from jcnn.intake.samples import Sample
from jcnn.intake.values import PERSON

MOST_HANDFUL = 4
MOST_FEW = 12
LEAST_IMAGES_A_GROUP = 8
LEAST_IMAGES_A_NAMED_GROUP = 3


def withhold_ids(samples: list[Sample]) -> int:
    """Remove the groups if they are ids, so that none is written out, and return their number."""
    grouped = [sample for sample in samples if sample.group is not None]
    if not grouped or not _are_ids(grouped):
        return 0
    count = len({sample.group for sample in grouped})
    for sample in grouped:
        sample.group = None
    return count


def _are_ids(samples: list[Sample]) -> bool:
    groups = {str(sample.group) for sample in samples}
    if all(typed(str(sample.group)) in sample.ids.values() for sample in samples):
        return True
    if len(groups) <= MOST_FEW:
        return len(groups) > MOST_HANDFUL and all(map(PERSON.fullmatch, groups))
    images_a_group = len(samples) / len(groups)
    if not all(re.search(r"\d", group) for group in groups):
        return images_a_group < LEAST_IMAGES_A_NAMED_GROUP
    one_class_each = len({(sample.group, sample.labels) for sample in samples}) == len(groups)
    small = images_a_group < LEAST_IMAGES_A_GROUP
    return small or one_class_each or all(map(PERSON.fullmatch, groups))
