"""Run all checks on a data set, and keep the candidates that hold on other images."""

from collections.abc import Mapping

import numpy as np
import torch

from jcnn.data.dataset import Dataset
from jcnn.errors import listed
from jcnn.intake.spare_columns import Column
from jcnn.masks.object_finder import ObjectFinder
from jcnn.shortcuts.scan import fixed_marks, marks, metadata, moving_marks, scenery, whole_picture
from jcnn.shortcuts.scan.findings import Finding, Scan
from jcnn.shortcuts.scan.search import FEWEST_UNITS, MOST_CLASSES, Candidate, Search
from jcnn.shortcuts.scan.trials import Trial, confirm, shortlist

MOST_WEAK = 10
MOST_SUBJECTS = 300  # On each side of an intervention.


@torch.no_grad()
def scan(dataset: Dataset, columns: Mapping[str, Column], finder: ObjectFinder | None) -> Scan:
    """Find what goes with a class in the pixels, the files and the columns.

    Args:
        dataset: At the size at which its pixels are to be read.
        finder: On the same data set. Without one, scenery is not checked.
    """
    search = Search.of(dataset)
    candidates: list[Candidate] = []
    checked, unchecked = [], _too_small(search)
    if search.labels:
        facts, fixed = metadata.collect(search, columns), fixed_marks.propose(search)
        candidates += [*fixed, *moving_marks.propose(search, fixed)]
        checked.append(marks.CHECKED)
        if finder and (surroundings := scenery.Surroundings(finder, search.rows)).are_seen:
            candidates += scenery.propose(search, surroundings)
            checked.append(scenery.CHECKED)
        else:
            unchecked.append(scenery.UNSEEN if finder else scenery.NO_NETWORK)
        candidates += [*whole_picture.propose(search), *metadata.propose(search, facts)]
        checked += [whole_picture.CHECKED, *metadata.checked(facts)]
        unchecked += metadata.unchecked(facts)
    candidates = shortlist(candidates, search)
    trials = confirm(candidates, search)
    shown = trials[: sum(trial.alarm for trial in trials) + MOST_WEAK]
    return Scan(
        findings=[_finding(trial, search) for trial in shown],
        checked=checked,
        unchecked=unchecked,
        searched=len(search.rows),
        tested=len(search.held_out),
        candidates=len(candidates),
        size=dataset.size,
    )


def _too_small(search: Search) -> list[str]:
    names = [name for at, name in enumerate(search.dataset.classes) if at not in search.labels]
    reason = f"a class and the rest each need {2 * FEWEST_UNITS} separate images, patients or items"
    if len(search.dataset.classes) > MOST_CLASSES:
        reason += f", and only the {MOST_CLASSES} largest classes are examined"
    return [f"Anything that goes with {listed(names, 10)}: {reason}"] if names else []


def _finding(trial: Trial, search: Search) -> Finding:
    """Only for an alarm is it worth the time to look for carriers beyond the samples."""
    candidate, rows = trial.candidate, np.append(search.held_out, search.rows)
    if trial.alarm:
        rows = np.append(rows, search.rest[: max(0, candidate.reach - len(rows))])
    carried, own = candidate.carries(rows), search.dataset.targets[rows, candidate.label]
    removable, addable = rows[carried & own][:MOST_SUBJECTS], rows[~carried & ~own][:MOST_SUBJECTS]
    return Finding(
        kind=candidate.kind,
        label=search.dataset.classes[candidate.label],
        description=candidate.description,
        alarm=trial.alarm,
        in_class=trial.carried[trial.members].mean(),
        in_others=trial.carried[~trial.members].mean(),
        gap=trial.gap,
        odds_ratio=trial.odds_ratio,
        side_effects=list(dict.fromkeys(trial.side_effects)),
        carriers=sorted(rows[carried].tolist()),
        examined=len(rows),
        crops=candidate.crops(removable),
        intervention=candidate.intervention(removable, addable),
    )
