"""Test each of a scan's findings on a model: take it from its carriers, and give it to others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from jcnn import intervals
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.device import chunks, to_unit_range
from jcnn.intervals import Estimate, rounded
from jcnn.shortcuts.audit import Answer, Flip
from jcnn.shortcuts.scan.findings import Finding
from jcnn.shortcuts.scan.interventions import Intervention, MoveMark, Pair, ShiftQuality, Stencil
from jcnn.shortcuts.verdict import Check, judge_counterexamples, judge_effect

ROUNDS = (24, 48, 96, 192)  # The images on each side after each round. A settled test stops.
FLIPS_A_SIDE = 2
SMALL_MARK = 0.1  # Of the picture.
SCENERY_SLACK = 0.07  # What a rough outline leaves of an object argues for that object's class.


@dataclass(frozen=True, kw_only=True)
class Effect:
    """How far a finding moves a model toward the finding's class, as a share of the answers.

    Attributes:
        removed: The fall in that answer on carriers that lose the finding.
        added: Its rise on images of other classes that get it.
        mean: Of those two. All three are None where no image was changed.
    """

    finding: Finding
    check: Check
    images: int = 0
    removed: Estimate | None = None
    added: Estimate | None = None
    mean: Estimate | None = None
    flips: Sequence[Flip] = field(default=(), repr=False)

    def figures(self) -> dict[str, Any]:
        return {
            "model_follows": self.check.shortcut,
            "reason": self.check.reason,
            "effect": rounded(self.mean),
            "effect_low": rounded(self.mean.low if self.mean else None),
            "effect_high": rounded(self.mean.high if self.mean else None),
            "effect_of_removing": rounded(self.removed),
            "effect_of_adding": rounded(self.added),
            "images_changed": self.images,
        }


@torch.no_grad()
def intervene(
    answer: Answer, finding: Finding, dataset: Dataset, rows: np.ndarray, most: int = ROUNDS[-1]
) -> Effect:
    """Measure the effect of a finding that lies in the pixels, on as few of `rows` as settle it.

    Args:
        most: How many images to change on each side, at most.
    """
    assert finding.intervention is not None
    change = _whole(finding.intervention)
    column, units = dataset.classes.index(finding.label), dataset.manifest["unit"].to_numpy()
    carriers, others = (
        _in_order(dataset, side, rows)[:most] for side in (change.removable, change.addable)
    )
    trials = {
        name: (
            _Trial(answer, dataset, column, edit, own),
            _Trial(answer, dataset, column, edit, rest),
        )
        for name, edit, own, rest in (
            ("removed", change.remove, carriers, others),
            ("added", change.add, others, carriers),
        )
        if len(own)
    }
    if not trials:
        return untested(finding, "no held-out image can take it or lose it")
    slack = SCENERY_SLACK * (finding.kind == "scenery")
    for count in ROUNDS:
        losses, tried = [], [trial.rows[:count] for trial, _ in trials.values()]
        for trial, mirror in trials.values():
            losses.append(trial.losses(count))
            # Blur or noise can cost any model accuracy. That shows in the opposite classes too,
            # where the same edit would only help a model that follows it.
            if isinstance(change, ShiftQuality) and losses[-1].sum() > 1 and len(mirror.rows):
                harm = np.clip(mirror.losses(count).mean(), 0, losses[-1].mean())
                losses[-1] = losses[-1] - harm
        sides = np.repeat(np.arange(len(tried)), list(map(len, tried)))
        scores = np.concatenate(losses), sides, units[np.concatenate(tried)]
        mean = intervals.balanced_difference(*scores)
        by_side = dict(zip(trials, intervals.differences_by_group(*scores).values(), strict=True))
        check = judge_effect(_name(finding), finding.label, mean, by_side, slack)
        if check.shortcut is not None:
            break
    return Effect(
        finding=finding,
        check=check,
        images=len(sides),
        mean=mean,
        flips=[flip for trial, _ in trials.values() for flip in trial.flips],
        **by_side,
    )


def observe(said: np.ndarray, finding: Finding, dataset: Dataset, rows: np.ndarray) -> Effect:
    """For a finding in the files, compare a class's images that carry it with those that do not.

    Args:
        said: The model's answers to `rows` as they are, (rows, classes).
    """
    if finding.examined < len(dataset):
        return untested(finding, "it is not in the pixels, and not all its carriers are known")
    column, units = dataset.classes.index(finding.label), dataset.manifest["unit"].to_numpy()[rows]
    carries, is_class = np.isin(rows, finding.carriers), dataset.targets[rows, column]
    gaps = [
        intervals.difference_of_proportions(said[side, column], carries[side], units[side])
        for side in (is_class, ~is_class)
        if len(np.unique(carries[side])) == 2
    ]
    return Effect(finding=finding, check=judge_counterexamples(_name(finding), finding.label, gaps))


def as_evidence(finding: Finding) -> Effect:
    reason = f"{_name(finding)} goes with {finding.label}, but by the masks it is the evidence"
    return Effect(finding=finding, check=Check(False, reason))


def untested(finding: Finding, why: str) -> Effect:
    reason = f"{_name(finding)} goes with {finding.label}, and was not tested, as {why}"
    return Effect(finding=finding, check=Check(None, reason))


def by_the_swap(finding: Finding, background: Check) -> Effect:
    """Let the swap of backgrounds speak for a finding that lies in them."""
    reason = f"{_name(finding)} goes with {finding.label}, and {background.reason}"
    return Effect(finding=finding, check=background._replace(reason=reason))


@dataclass
class _Trial:
    """One edit of some rows, made only as far as it is asked for."""

    answer: Answer
    dataset: Dataset
    column: int
    edit: Callable[..., Pair]
    rows: np.ndarray
    flips: list[Flip] = field(default_factory=list)
    _losses: list[float] = field(default_factory=list)

    def losses(self, count: int) -> np.ndarray:
        """Return 1 where the edit makes the answer about the class wrong, and −1 where right."""
        dataset = self.dataset
        for batch in chunks(self.rows[len(self._losses) : count], dataset.size):
            images = to_unit_range(torch.from_numpy(dataset.images(batch)))
            pair, truth = self.edit(images, batch, dataset), dataset.targets[batch, self.column]
            changed, control = (self.answer(view, batch).cpu().numpy() for view in pair)
            lost = 1.0 * (control[:, self.column] == truth) - (changed[:, self.column] == truth)
            self._losses += lost.tolist()
            for at in np.flatnonzero(lost > 0)[: FLIPS_A_SIDE - len(self.flips)]:
                pictures = pair.control[at].cpu().clone(), pair.changed[at].cpu().clone()
                self.flips.append(Flip(int(batch[at]), *pictures, changed[at]))
        return np.array(self._losses)


def _whole(change: Intervention) -> Intervention:
    """Move a small mark with all of its box.

    An outline can miss flat parts, and a control in the shape of letters would still be read.
    """
    if not isinstance(change, MoveMark) or not change.boxes:
        return change
    top, left, bottom, right = np.array(list(change.boxes.values())).T
    if np.median((bottom - top) * (right - left)) > SMALL_MARK:
        return change
    return change.model_copy(update={"stencil": Stencil.of(np.ones(change.stencil.size, bool))})


def _in_order(dataset: Dataset, side: list[int], allowed: np.ndarray) -> np.ndarray:
    return selection.shuffled(dataset, np.intersect1d(side, allowed).astype(int))


def _name(finding: Finding) -> str:
    return finding.description[0].lower() + finding.description[1:].removesuffix(" like this")
