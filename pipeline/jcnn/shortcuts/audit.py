"""The shortcut audit: change the background, and see whether the answer changes with it.

The interventions are those of ImageNet-9 (Xiao et al. 2020): mixed-same, mixed-rand and
only-background.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn import intervals
from jcnn.data import swap
from jcnn.data.evidence import Quality
from jcnn.data.pairing import Pairing
from jcnn.data.selection import strata
from jcnn.intervals import Estimate, rounded
from jcnn.models.classifier import is_right
from jcnn.shortcuts.verdict import Check, judge

Answer = Callable[[Tensor, np.ndarray], Tensor]
"""From images (batch, 3, H, W) in [0, 1], and the rows that they were made from, to the classes
answered, as booleans (batch, classes)."""

MOST_ROUNDS = 2  # Each pastes every image on one background of its class, and one of another.
PRECISION, RELATIVE_PRECISION = 0.04, 0.2  # A gap that is known so well needs no further round.
MOST_FLIPS = 8
RIM = 0.01  # Of the side.


@dataclass(frozen=True, kw_only=True)
class Material(Pairing):
    """The images to audit on.

    Attributes:
        units: (rows,). Images of one patient or scan share a number, and count once.
        subjects: The rows whose evidence is moved.
        reserve: Training rows to add to them where they are too few for a verdict.
        quality: Of the masks, where they are estimates.
        loose: (rows,), true where an object's estimate takes in a rim of its background. That rim
            would argue for the right class on any other, and narrow the gap.
    """

    classes: list[str]
    units: np.ndarray
    multilabel: bool
    subjects: np.ndarray
    reserve: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    quality: Quality | None = None
    loose: np.ndarray | None = None

    @property
    def swapped(self) -> str:
        return "background" if self.marked is None else "artefacts"

    def movable(self) -> np.ndarray:
        """Return the subjects that can be swapped, if they are of two classes or more."""
        subjects = self.swappable(self.subjects)
        return subjects if len(np.unique(strata(self.targets)[subjects])) > 1 else subjects[:0]

    def _kept(self, rows: np.ndarray, scenes: swap.Scenes, salt: np.uint64) -> Tensor:
        kept, rim = super()._kept(rows, scenes, salt), round(RIM * math.prod(self.size) ** 0.5)
        if self.loose is None:
            return kept
        trimmed = functional.max_pool2d((~kept).float(), 2 * rim + 1, 1, rim) == 0
        is_loose = torch.from_numpy(self.loose[rows]).to(kept.device).view(-1, 1, 1, 1)
        return torch.where(is_loose & trimmed.any((2, 3), keepdim=True), trimmed, kept)


@dataclass(frozen=True)
class Flip:
    """An image answered rightly as a control, and wrongly with what goes with another class."""

    row: int
    on_own: Tensor
    on_other: Tensor
    answer: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Audit:
    """All that was tested on one model.

    The accuracies are the swap's, balanced over classes. All are None where nothing was swapped.

    Attributes:
        swap: What the swap showed.
        swapped: "background", or "artefacts" where only those are marked.
        others: What else was checked.
        searched: What was looked for, besides the swap.
        untested: What was not looked for, and why.
    """

    swap: Check
    swapped: str = "background"
    others: tuple[Check, ...] = ()
    searched: tuple[str, ...] = ()
    untested: tuple[str, ...] = ()
    images: int = 0
    same_class: Estimate | None = None
    other_class: Estimate | None = None
    background_only: Estimate | None = None
    gap: Estimate | None = None
    flips: list[Flip] = field(default_factory=list, repr=False)

    @property
    def decisive(self) -> Check:
        """The check that gives the verdict: any that shows a shortcut, or else any left open."""
        checks = (*self.others, self.swap)
        found = (one for outcome in (True, None) for one in checks if one.shortcut is outcome)
        return next(found, self.swap)

    @property
    def uses_shortcut(self) -> bool | None:
        """False only if no check speaks against the model, and None if one cannot tell."""
        return self.decisive.shortcut

    @property
    def reason(self) -> str:
        return self.decisive.reason

    @property
    def all_clear(self) -> str:
        """As much as a verdict of False can claim."""
        kind = {"background": "background shortcut", "artefacts": "use of the marked artefacts"}
        return f"no {kind[self.swapped]} was found"

    def figures(self) -> dict[str, bool | float | None]:
        return {
            "uses_shortcut": self.uses_shortcut,
            "swapped_accuracy": rounded(self.other_class),
            "same_class_accuracy": rounded(self.same_class),
            "background_only_accuracy": rounded(self.background_only),
            "background_gap": rounded(self.gap),
            "background_gap_low": rounded(self.gap.low if self.gap else None),
            "background_gap_high": rounded(self.gap.high if self.gap else None),
        }

    def sentence(self, subject: str) -> str:
        if self.uses_shortcut:
            return f"{subject} uses a shortcut: {self.reason}."
        if self.uses_shortcut is False:
            return f"{subject} was tested, and {self.all_clear}: {self.reason}."
        if self.swap.shortcut is False:
            return f"{subject} is not cleared, though no swap showed a shortcut: {self.reason}."
        return f"{subject} cannot be judged: {self.reason}."


def run_audit(answers: Sequence[Answer], material: Material) -> list[Audit]:
    """Audit each model on the very same pasted images. The figures are of the subjects alone."""
    audits = _audit(answers, material)
    return [_settle(*pair, material) for pair in zip(answers, audits, strict=True)]


def _settle(answer: Answer, audit: Audit, material: Material) -> Audit:
    """A model may know training images by heart, so they can show a shortcut but not clear it."""
    if audit.uses_shortcut is not None or not audit.images or not len(material.reserve):
        return audit
    subjects = np.append(material.subjects, material.reserve)
    (wider,) = _audit([answer], replace(material, subjects=subjects))
    if not wider.uses_shortcut:
        return audit
    reason = (
        f"{audit.reason.partition(';')[0]}. That alone would not settle it, but a second test with "
        f"{wider.images - audit.images} training images added shows the shortcut"
    )
    return replace(audit, swap=wider.swap._replace(reason=reason))


@dataclass
class _Trial:
    """One model's scores so far: an array of the subjects for each round."""

    answer: Answer
    background_only: list[np.ndarray] = field(default_factory=list)
    same: list[np.ndarray] = field(default_factory=list)
    other: list[np.ndarray] = field(default_factory=list)
    flips: list[Flip] = field(default_factory=list)

    def score(self, rows: np.ndarray, views: list[Tensor], material: Material) -> None:
        """`views` are on a background of the class, of another and, at first, without evidence."""
        said = torch.stack([self.answer(view, rows).cpu() for view in views], 1)
        targets = torch.from_numpy(material.targets[rows])[:, None]
        right = is_right(said, targets, multilabel=material.multilabel).numpy()
        for scores, column in zip(
            (self.same, self.other, self.background_only), right.T, strict=False
        ):
            scores.append(column)
        shown = [flip.row for flip in self.flips]
        flipped = np.flatnonzero((right[:, 0] == 1) & (right[:, 1] < 1) & ~np.isin(rows, shown))
        for at in flipped[: MOST_FLIPS - len(shown)]:
            pictures = views[0][at].cpu().clone(), views[1][at].cpu().clone()
            self.flips.append(Flip(int(rows[at]), *pictures, said[at, 1].numpy()))


@torch.no_grad()
def _audit(answers: Sequence[Answer], material: Material) -> list[Audit]:
    subjects = material.movable()
    if not len(subjects):
        reason = "a swap needs masks on images of at least two classes"
        return [Audit(swap=Check(None, reason)) for _ in answers]

    subjects = subjects[np.argsort(material.lots[subjects])]
    trials, audits = dict(enumerate(map(_Trial, answers))), dict[int, Audit]()
    for number in range(MOST_ROUNDS):
        kept_shares = []
        for rows, scenes, kept, views in material.swaps(subjects, [True, False], seed=number):
            kept_shares.append(kept.float().mean((1, 2, 3)).cpu())
            views += [] if number or material.marked is not None else [swap.erase(scenes)]
            for trial in trials.values():
                trial.score(rows, views, material)
        kept_share = float(torch.cat(kept_shares).mean())
        audits |= {at: _summarise(t, subjects, kept_share, material) for at, t in trials.items()}
        if not (trials := {at: t for at, t in trials.items() if not _is_settled(audits[at])}):
            break
    return list(audits.values())


def _is_settled(audit: Audit) -> bool:
    if audit.uses_shortcut is None or (gap := audit.gap) is None:
        return False
    return (gap.high - gap.low) / 2 <= max(PRECISION, RELATIVE_PRECISION * gap.value)


def _summarise(trial: _Trial, subjects: np.ndarray, kept: float, material: Material) -> Audit:
    groups, units = strata(material.targets)[subjects], material.units[subjects]
    same, other = (np.concatenate(s).reshape(-1, len(subjects)) for s in (trial.same, trial.other))
    same_class = intervals.balanced_proportion(same.mean(0), groups, units)
    gap = intervals.balanced_difference((same - other).mean(0), groups, units)
    chance = 0.5 if material.multilabel else 1 / len(np.unique(groups))
    losses = (same == 1).mean(0) - (other == 1).mean(0)  # One label among many must not fade.
    kinds = np.unique(material.targets, axis=0)
    class_gaps = {
        ";".join(np.array(material.classes)[kinds[group]]) or "no label": estimate
        for group, estimate in intervals.differences_by_group(losses, groups, units).items()
    }
    background_only = None
    if trial.background_only:
        scores = np.concatenate(trial.background_only)
        background_only = intervals.balanced_proportion(scores, groups, units)
    return Audit(
        swap=judge(gap, class_gaps, same_class, chance, kept, material.quality, material.swapped),
        swapped=material.swapped,
        images=len(groups),
        same_class=same_class,
        other_class=intervals.balanced_proportion(other.mean(0), groups, units),
        background_only=background_only,
        gap=gap,
        flips=trial.flips,
    )
