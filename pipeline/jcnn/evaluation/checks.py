"""Complete the swap's audit with all else that can speak against a model."""

from dataclasses import replace

import numpy as np

from jcnn.data import selection
from jcnn.data.source import Source
from jcnn.evaluation.metrics import Scores
from jcnn.shortcuts import effects
from jcnn.shortcuts.audit import Answer, Audit
from jcnn.shortcuts.effects import Effect
from jcnn.shortcuts.scan.findings import Finding, Scan
from jcnn.shortcuts.verdict import judge_cells

MOST_ALARMS = 4  # In a project, where every run pays for them.


def effects_on_all(answer: Answer, said: np.ndarray, scan: Scan, source: Source) -> list[Effect]:
    """Test every finding, on any image. `said` holds the answers to all of them as they are."""
    rows = np.arange(len(source.dataset))
    return _ranked(
        [
            effects.intervene(answer, finding, source, rows)
            if finding.intervention
            else effects.observe(said, finding, source, rows)
            for finding in scan.findings
        ]
    )


def effects_on_held_out(
    answer: Answer, said: np.ndarray, scan: Scan, source: Source, swap: Audit
) -> list[Effect]:
    """Test the alarms alone. `said` holds the answers to the test images as they are."""
    val, test = (selection.split_rows(source.dataset, split) for split in ("val", "test"))
    found: list[Effect] = []

    def effect(finding: Finding) -> Effect:
        if finding.intervention is None:
            return effects.observe(said, finding, source, test)
        if finding.kind == "scenery" and swap.images:
            return effects.by_the_swap(finding, swap.background)
        if sum(one.images > 0 for one in found) >= MOST_ALARMS:
            return effects.untested(finding, f"a project tests {MOST_ALARMS} findings at most")
        return effects.intervene(answer, finding, source, np.append(val, test))

    for finding in scan.alarms:
        found.append(effect(finding))
    return _ranked(found)


def complete(swap: Audit, scan: Scan | None, found: list[Effect], scores: Scores) -> Audit:
    """A weak finding counts against a model only if the model is shown to follow it."""
    checks = [one.check for one in found if one.finding.alarm or one.check.shortcut]
    return replace(
        swap,
        others=(*checks, *judge_cells(scores.cells)),
        searched=tuple(scan.checked if scan else ()),
        untested=(
            *(scan.unchecked if scan else ["marks, colour and sharpness, as no scan was made"]),
            *([] if scores.cells else ["sites and other groups, as the labels name none"]),
        ),
    )


def _ranked(found: list[Effect]) -> list[Effect]:
    """Those that the model follows come first, and then the larger effect."""
    return sorted(found, key=lambda one: (not one.check.shortcut, -(one.mean or [-1])[0]))
