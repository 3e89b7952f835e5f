"""Test candidates on the held-out images, and judge how strong each one is."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from jcnn import intervals
from jcnn.intervals import Estimate
from jcnn.shortcuts.scan.findings import Kind
from jcnn.shortcuts.scan.marks import Mark
from jcnn.shortcuts.scan.metadata import Rule
from jcnn.shortcuts.scan.search import Candidate, Search
from jcnn.shortcuts.scan.whole_picture import Level

LEAST_GAP = 0.1
# Dogs are outdoors more often than cats, with a gap of .35 and an odds ratio of 5.
ALARM_GAP, ALARM_GAP_LOW, ALARM_ODDS = 0.4, 0.25, 8
ALARM_ODDS_OF_MARK = 4  # A mark is never natural, so one on few images is an alarm too.
OPPOSITE = 0.75  # The share of images on which two candidates disagree.
CAUSE_ODDS = 2  # A cause's odds ratio is at least this many times its side effect's.
MOST_LEFT = 0.7  # Of a side effect's gap. Some is left, as its cause is not always recognised.
FEWEST_EXCEPTIONS = 5


@dataclass
class Trial:
    """A candidate on some rows: which of them carry it, and which have its class."""

    candidate: Candidate
    carried: np.ndarray
    members: np.ndarray
    gap: Estimate
    side_effects: list[Kind] = field(default_factory=list)

    @classmethod
    def of(cls, candidate: Candidate, search: Search, rows: np.ndarray, among: int = 1) -> "Trial":
        carried, members = candidate.carries(rows), search.dataset.targets[rows, candidate.label]
        gap = intervals.difference_of_proportions(carried, members, search.units[rows], among)
        return cls(candidate, carried, members, gap)

    @property
    def holds(self) -> bool:
        return self.gap.low > 0 and self.gap.value >= LEAST_GAP

    @property
    def odds_ratio(self) -> float:
        """Half an image in each cell keeps it finite (Haldane's correction)."""
        cells = np.bincount(2 * self.members + self.carried, minlength=4) + 0.5
        return float(cells[0] * cells[3] / (cells[1] * cells[2]))

    @property
    def alarm(self) -> bool:
        if isinstance(self.candidate, Mark):
            return self.odds_ratio >= ALARM_ODDS_OF_MARK
        is_wide = self.gap.value >= ALARM_GAP and self.gap.low >= ALARM_GAP_LOW
        return is_wide and self.odds_ratio >= ALARM_ODDS

    def explains(self, other: "Trial") -> bool:
        """Tell whether the other is its side effect, as the grain of leaves is of a forest.

        Among images that are alike in this one, a side effect tells less of the class.
        """
        if isinstance(self.candidate, Rule) or isinstance(other.candidate, Rule | Mark):
            return False
        if self.candidate.kind == other.candidate.kind:
            return False
        total = weights = 0.0
        for stratum in (self.carried, ~self.carried):  # Pooled as Mantel and Haenszel do.
            own, rest = (other.carried[stratum & side] for side in (other.members, ~other.members))
            if len(own) and len(rest):
                weight = len(own) * len(rest) / stratum.sum()
                total, weights = total + weight * (own.mean() - rest.mean()), weights + weight
        if CAUSE_ODDS * other.odds_ratio > self.odds_ratio or weights < FEWEST_EXCEPTIONS:
            return False
        return total / weights < MOST_LEFT * other.gap.value


def shortlist(candidates: list[Candidate], search: Search) -> list[Candidate]:
    """Each test widens the intervals of all, so only what holds in the searched images gets one."""
    trials = [
        Trial.of(one, search, search.rows, among=1 if isinstance(one, Mark) else len(candidates))
        for one in candidates
    ]
    trials = [trial for trial in trials if trial.holds]
    sided = [trial for trial in trials if isinstance(trial.candidate, Level | Rule)]
    # Of two classes, one is dark where the other is bright. That is said once, of the rarer side.
    mirrored = [
        max(pair, key=lambda trial: trial.carried.mean() + trial.candidate.is_absence / 5)
        for pair in combinations(sided, 2)
        if pair[0].candidate.subject == pair[1].candidate.subject
        and (pair[0].members != pair[1].members).all()
        and (pair[0].carried != pair[1].carried).mean() > OPPOSITE
    ]
    return [trial.candidate for trial in trials if not any(trial is one for one in mirrored)]


def confirm(candidates: list[Candidate], search: Search) -> list[Trial]:
    """Return the trials that hold, but for side effects: alarms first, and then by odds ratio."""
    trials = [Trial.of(one, search, search.held_out, len(candidates)) for one in candidates]
    kept: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: (not trial.alarm, -trial.odds_ratio)):
        if not trial.holds:
            continue
        if cause := next((one for one in kept if one.explains(trial)), None):
            cause.side_effects.append(trial.candidate.kind)
        else:
            kept.append(trial)
    return kept
