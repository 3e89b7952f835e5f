"""Run all checks on a data set, and keep the candidates that hold on other images."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import torch

from jcnn import intervals
from jcnn.data.dataset import Dataset
from jcnn.intake.spare_columns import Column
from jcnn.intake.values import listed
from jcnn.intervals import Estimate
from jcnn.masks.object_finder import ObjectFinder
from jcnn.shortcuts.scan import (
    fixed_marks,
    metadata,
    moving_marks,
    patterns,
    scenery,
    whole_picture,
)
from jcnn.shortcuts.scan.findings import Finding, Scan
from jcnn.shortcuts.scan.search import FEWEST_UNITS, Candidate, Search

LEAST_GAP = 0.1
ALARM_GAP, ALARM_GAP_LOW, ALARM_ODDS = 0.4, 0.25, 8
ALARM_ODDS_OF_MARK = 4  # A mark is never natural, so one on few images is an alarm too.
MOST_WEAK = 10
MOST_SUBJECTS = 300  # On each side of an intervention.
OPPOSITE = 0.75


@torch.no_grad()
def scan(dataset: Dataset, columns: Mapping[str, Column], finder: ObjectFinder | None) -> Scan:
    """
    Args:
        dataset: At the size at which its pixels are to be read.
        finder: On the same data set. Without one, scenery is not checked.
    """
    search = Search.of(dataset)
    candidates: list[Candidate] = []
    checked, unchecked = [], _too_small(search)
    if search.labels:
        facts = metadata.collect(search, columns)
        fixed = list(fixed_marks.propose(search))
        candidates += [*fixed, *moving_marks.propose(search, fixed)]
        candidates += scenery.propose(search, finder) if finder else ()
        candidates += [*whole_picture.propose(search), *metadata.propose(search, facts)]
        checked += [patterns.CHECKED, *[scenery.CHECKED] * bool(finder), whole_picture.CHECKED]
        checked += metadata.checked(facts)
        unchecked += [scenery.UNCHECKED] * (not finder) + metadata.unchecked(facts)
    # Each test widens the intervals of all, so only what shows in the searched images gets one.
    promising = [one for one in candidates if _holds(_gap(one, search, search.rows))]
    promising = _without_opposites(promising, search)
    trials = [(one, _gap(one, search, search.held_out, len(promising))) for one in promising]
    findings = [_finding(one, gap, search) for one, gap in trials if _holds(gap)]
    findings.sort(key=lambda finding: (not finding.alarm, -finding.odds_ratio))
    return Scan(
        findings=findings[: sum(finding.alarm for finding in findings) + MOST_WEAK],
        checked=checked,
        unchecked=unchecked,
        searched=len(search.rows),
        tested=len(search.held_out),
        candidates=len(promising),
        size=dataset.size,
    )


def _too_small(search: Search) -> list[str]:
    names = [name for at, name in enumerate(search.dataset.classes) if at not in search.labels]
    reason = (
        f"a class and the rest each need {2 * FEWEST_UNITS} images of different patients or items"
    )
    return [f"Anything that goes with {listed(names, 10)}: {reason}"] if names else []


def _gap(candidate: Candidate, search: Search, rows: np.ndarray, comparisons: int = 1) -> Estimate:
    members = search.dataset.targets[rows, candidate.label]
    carried, units = candidate.carries(rows), search.units[rows]
    return intervals.difference_of_proportions(carried, members, units, comparisons)


def _holds(gap: Estimate) -> bool:
    return gap.low > 0 and gap.value >= LEAST_GAP


def _without_opposites(candidates: list[Candidate], search: Search) -> list[Candidate]:
    """Of two classes, one is dark where the other is bright. Say it once, of the rarer side."""
    if len(search.dataset.classes) > 2:
        return candidates
    sided = [one for one in candidates if isinstance(one, whole_picture.Level | metadata.Rule)]
    dropped = []
    for pair in combinations(sided, 2):
        first, second = (one.carries(search.rows) for one in pair)
        if pair[0].kind == pair[1].kind and (first != second).mean() > OPPOSITE:
            dropped.append(
                max(pair, key=lambda one: one.carries(search.rows).mean() + one.is_absence / 5)
            )
    return [one for one in candidates if not any(one is other for other in dropped)]


def _finding(candidate: Candidate, gap: Estimate, search: Search) -> Finding:
    dataset, held_out = search.dataset, search.held_out
    own, carried = dataset.targets[:, candidate.label], candidate.carries(held_out)
    shares = [carried[side[held_out]].mean() for side in (own, ~own)]
    # Half an image in each cell keeps the ratio finite (Haldane's correction).
    (absent, present), (own_absent, own_present) = (
        np.bincount(2 * own[held_out] + carried, minlength=4).reshape(2, 2) + 0.5
    )
    odds_ratio = own_present / own_absent / (present / absent)
    alarm = gap.value >= ALARM_GAP and gap.low >= ALARM_GAP_LOW and odds_ratio >= ALARM_ODDS
    alarm |= isinstance(candidate, patterns.Mark) and odds_ratio >= ALARM_ODDS_OF_MARK

    rows = np.concatenate([held_out, search.rows])
    if alarm:
        rows = np.append(rows, search.rest[: max(0, candidate.reach - len(rows))])
    carried = candidate.carries(rows)
    removable, addable = rows[carried & own[rows]], rows[~carried & ~own[rows]]
    return Finding(
        kind=candidate.kind,
        label=dataset.classes[candidate.label],
        description=candidate.description,
        alarm=alarm,
        in_class=shares[0],
        in_others=shares[1],
        gap=gap,
        odds_ratio=odds_ratio,
        tested=len(held_out),
        carriers=sorted(rows[carried].tolist()),
        examined=len(rows),
        crops=candidate.crops(removable[:MOST_SUBJECTS]),
        intervention=candidate.intervention(removable[:MOST_SUBJECTS], addable[:MOST_SUBJECTS]),
    )
