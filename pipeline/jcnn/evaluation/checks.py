"""Complete the swap's audit with all else that can speak against a model."""

from dataclasses import replace

import numpy as np

from jcnn.adapters.model import AnyModel
from jcnn.data import selection
from jcnn.data.loader import Loader
from jcnn.evaluation.assumptions import median_size
from jcnn.evaluation.metrics import Scores
from jcnn.progress import track
from jcnn.shortcuts import effects
from jcnn.shortcuts.audit import Answer, Audit
from jcnn.shortcuts.effects import Effect
from jcnn.shortcuts.material import answering
from jcnn.shortcuts.scan.findings import MARKS, Finding, Scan
from jcnn.shortcuts.verdict import judge_cells
from jcnn.shortcuts.whereabouts import is_in_the_background, is_the_evidence
from jcnn.shortcuts.whole_folder import Masks

NOT_SCANNED = "Marks, the whole picture and the files: the images were not scanned"
MOST_ALARMS, MOST_CHANGED = 6, 96  # In a project, where every run pays for them.


def effects_on_all(
    model: AnyModel, said: np.ndarray, scan: Scan, loader: Loader, audit: Audit, masks: Masks
) -> list[Effect]:
    """Test every finding, on any image. `said` holds the answers to all of them as they are."""
    # Noise and blur would not survive an input size that is much unlike the files'.
    size = model.preprocessing.reading_size(median_size(loader.dataset))
    dataset, rows = loader.dataset.at(size, model.grey_scale), np.arange(len(loader.dataset))
    answer = answering(model, dataset, loader.device)

    def effect(finding: Finding) -> Effect:
        if finding.intervention is None:
            return effects.observe(said, finding, dataset, rows)
        if is_the_evidence(finding, loader):
            return effects.as_evidence(finding)
        found = effects.intervene(answer, finding, dataset, rows)
        if finding.kind == "scenery":
            return replace(found, check=masks.trust(found.check))
        if audit.swap.shortcut is False and _swap_covers(finding, loader, audit):
            return replace(found, check=effects.by_the_swap(finding, audit.swap).check)
        return found

    return _ranked([*map(effect, track(scan.findings, "Testing findings", len(scan.findings)))])


def effects_on_held_out(
    answer: Answer, said: np.ndarray, scan: Scan, loader: Loader, audit: Audit
) -> list[Effect]:
    """Test the alarms alone. `said` holds the answers to the test images as they are."""
    dataset = loader.dataset
    val, test = (selection.split_rows(dataset, split) for split in ("val", "test"))
    found: list[Effect] = []

    def effect(finding: Finding) -> Effect:
        if finding.intervention is None:
            return effects.observe(said, finding, dataset, test)
        if is_the_evidence(finding, loader):
            return effects.as_evidence(finding)
        if _swap_covers(finding, loader, audit):
            return effects.by_the_swap(finding, audit.swap)
        if sum(one.images > 0 for one in found) >= MOST_ALARMS:
            return effects.untested(finding, f"a project tests {MOST_ALARMS} findings at most")
        return effects.intervene(answer, finding, dataset, np.append(val, test), MOST_CHANGED)

    for finding in scan.alarms:
        found.append(effect(finding))
    return _ranked(found)


def complete(audit: Audit, scan: Scan | None, found: list[Effect], scores: Scores) -> Audit:
    """A weak finding counts against a model only if the model is shown to follow it."""
    checks = [one.check for one in found if one.finding.alarm or one.check.shortcut]
    return replace(
        audit,
        others=(*audit.others, *checks, *judge_cells(scores.cells)),
        searched=(*audit.searched, *(scan.checked if scan else ())),
        untested=(*audit.untested, *(scan.unchecked if scan else [NOT_SCANNED])),
    )


def _swap_covers(finding: Finding, loader: Loader, audit: Audit) -> bool:
    swapped = audit.images > 0 and audit.swapped == "background"
    return swapped and is_in_the_background(finding, loader)


def _ranked(found: list[Effect]) -> list[Effect]:
    """Rank by effect, with the alarms that the model follows first.

    A swap of scenery takes any mark along, so scenery must not outrank the mark itself.
    """
    return sorted(
        found,
        key=lambda one: (
            bool(one.check.shortcut and one.finding.alarm),
            bool(one.check.shortcut and one.finding.alarm and one.finding.kind in MARKS),
            bool(one.check.shortcut),
            one.mean.value if one.mean else -1,
        ),
        reverse=True,
    )
