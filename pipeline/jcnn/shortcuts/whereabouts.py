"""Ask the masks where a finding lies, as the scan has none and some edits would be unfair."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn.data.loader import Loader
from jcnn.intervals import Z
from jcnn.shortcuts.scan.findings import Finding
from jcnn.shortcuts.scan.interventions import MoveMark, ShiftQuality

COMPARED = 24  # Images on each side.
MOST_OF_EVIDENCE = 0.5
FAINT = 0.4  # Of the difference that the edit makes.


def is_the_evidence(finding: Finding, loader: Loader) -> bool:
    """Whether a mark covers most of the masked evidence, as a printed digit or a defect can."""
    change = finding.intervention
    if not isinstance(change, MoveMark) or not len(rows := _located(change.removable, loader)):
        return False
    scenes = loader.scenes(rows)
    erased = change.remove(scenes.images, rows, loader.dataset).changed
    evidence, mark = scenes.any_evidence(), (erased != scenes.images).any(1, keepdim=True)
    covered = (evidence & mark).sum((1, 2, 3)) / evidence.sum((1, 2, 3))
    return bool(covered.median() >= MOST_OF_EVIDENCE)


def is_in_the_background(finding: Finding, loader: Loader) -> bool:
    """Whether a swap moves all of a finding.

    Blue backdrops make a "cold cast" too. Its edit would then tint the evidence, which no image of
    the data does, and could upset a sound model.
    """
    if not isinstance(change := finding.intervention, ShiftQuality):
        return finding.kind == "scenery"
    sides = _located(change.removable, loader), _located(change.addable, loader)
    if min(map(len, sides)) < 2:
        return False
    carriers, others = map(loader.scenes, sides)
    removed = change.remove(carriers.images, sides[0], loader.dataset).changed
    added = change.add(others.images, sides[1], loader.dataset).changed
    with_it, without = (_look(one.images, one.any_evidence()) for one in (carriers, others))
    raised = _look(added, others.any_evidence()) - without
    lowered = with_it - _look(removed, carriers.any_evidence())
    edit = (raised.mean(0) + lowered.mean(0)) / 2
    # How far the carriers' evidence really differs, at most, in the direction of the edit.
    high, low = with_it @ edit, without @ edit
    error = (high.var() / len(high) + low.var() / len(low)).sqrt()
    return bool(high.mean() - low.mean() + Z * error < FAINT * edit @ edit)


def _located(side: list[int], loader: Loader) -> np.ndarray:
    rows = np.array(side, int)
    return rows[loader.located[rows]][:COMPARED]


def _look(images: Tensor, evidence: Tensor) -> Tensor:
    """Return the colour, contrast and grain of each image's evidence, away from its rim."""
    near = functional.avg_pool2d(evidence.float(), 5, 1, 2)
    core = near == near.amax((2, 3), keepdim=True)

    def mean(maps: Tensor) -> Tensor:
        return (maps * core).sum((2, 3), keepdim=True) / core.sum((2, 3), keepdim=True)

    grey = images.mean(1, keepdim=True)
    grain = (grey - functional.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)).abs()
    figures = [mean(images), mean((grey - mean(grey)).abs()), 20 * mean(grain)]
    return torch.cat(figures, 1).flatten(1)
