"""The shortcut audit: change the background, and see whether the answer changes with it.

The interventions are those of ImageNet-9 (Xiao et al. 2020): mixed-same, mixed-rand and
only-background.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from jcnn import intervals
from jcnn.data import swap
from jcnn.data.evidence import Quality
from jcnn.data.selection import strata
from jcnn.data.source import chunks
from jcnn.data.swap import Scenes
from jcnn.intervals import Estimate, rounded
from jcnn.models.classifier import is_right
from jcnn.progress import track
from jcnn.shortcuts.verdict import judge

Answer = Callable[[Tensor], Tensor]
"""From images (batch, 3, H, W) in [0, 1] to the classes answered, as booleans (batch, classes)."""

DRAWS = 2  # Backgrounds of each kind for each image.
SAME_THEN_OTHER = [True] * DRAWS + [False] * DRAWS
MOST_FLIPS = 8


@dataclass(frozen=True, kw_only=True)
class Material:
    """The images to audit on.

    Attributes:
        load: Rows to their scenes.
        targets: (rows, classes), boolean.
        subjects: The rows whose evidence is moved.
        reserve: Training rows to add to them where they are too few for a verdict.
        donors: The rows that lend backgrounds. They should come from the data that the model
            learned from, where a background goes with a class.
        clear: (rows,), true for images with no evidence. A patch of them stands in for it.
        margin: The context kept with the evidence, as a share of the side.
        quality: Of the masks, where they are estimates.
    """

    load: Callable[[np.ndarray], Scenes]
    size: tuple[int, int]
    classes: list[str]
    targets: np.ndarray
    multilabel: bool
    subjects: np.ndarray
    reserve: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    donors: np.ndarray
    clear: np.ndarray
    margin: float = 0.0
    quality: Quality | None = None

    def movable(self) -> np.ndarray:
        """Return the subjects that can be swapped: none, unless two classes have masks."""
        kinds = strata(self.targets)
        subjects = self.subjects[np.isin(kinds[self.subjects], kinds[self.donors])]
        possible = len(np.unique(kinds[subjects])) > 1 and not self.clear[self.donors].all()
        return subjects if possible else subjects[:0]


@dataclass(frozen=True)
class Flip:
    """An image answered rightly on its own class's background, and wrongly on another's."""

    row: int
    on_own: Tensor
    on_other: Tensor
    answer: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Audit:
    """The accuracies are balanced over classes. All are None where nothing could be swapped."""

    uses_shortcut: bool | None
    reason: str
    images: int = 0
    same_class: Estimate | None = None
    other_class: Estimate | None = None
    background_only: Estimate | None = None
    gap: Estimate | None = None
    flips: list[Flip] = field(default_factory=list, repr=False)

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
        return {
            True: f"{subject} uses a shortcut: {self.reason}.",
            False: f"{subject} shows no shortcut: {self.reason}.",
            None: f"{subject} cannot be judged: {self.reason}.",
        }[self.uses_shortcut]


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
    reason = f"with {wider.images - audit.images} training images added, {wider.reason}"
    return replace(audit, uses_shortcut=True, reason=reason)


@torch.no_grad()
def _audit(answers: Sequence[Answer], material: Material) -> list[Audit]:
    kinds, subjects = strata(material.targets), material.movable()
    if not len(subjects):
        reason = "a swap needs masks on held-out images of at least two classes"
        return [Audit(uses_shortcut=None, reason=reason) for _ in answers]

    rng = np.random.default_rng(0)
    scores: list[list[Tensor]] = [[] for _ in answers]
    flips: list[list[Flip]] = [[] for _ in answers]
    kept_shares = []
    subjects = rng.permutation(subjects)
    for rows, scenes, kept, pasted in swaps(material, subjects, SAME_THEN_OTHER, rng):
        kept_shares.append(kept.float().mean((1, 2, 3)).cpu())
        views = [swap.erase(scenes), *pasted]
        targets = torch.from_numpy(material.targets[rows])
        for answer, model_scores, model_flips in zip(answers, scores, flips, strict=True):
            said = torch.stack([answer(view).cpu() for view in views], 1)
            right = is_right(said, targets[:, None], multilabel=material.multilabel)
            model_scores.append(right)
            flipped = torch.nonzero((right[:, 1] == 1) & (right[:, -1] < 1))[:, 0].tolist()
            for at in flipped[: MOST_FLIPS - len(model_flips)]:
                pictures = views[1][at].cpu().clone(), views[-1][at].cpu().clone()
                model_flips.append(Flip(int(rows[at]), *pictures, said[at, -1].numpy()))

    groups, kept_share = kinds[subjects], float(torch.cat(kept_shares).mean())
    return [
        _summarise(torch.cat(parts).numpy(), groups, kept_share, material, found)
        for parts, found in zip(scores, flips, strict=True)
    ]


def swaps(
    material: Material, subjects: np.ndarray, same_class: Sequence[bool], rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Scenes, Tensor, list[Tensor]]]:
    """Paste the subjects' evidence on a background of their own class, or of another.

    Yields:
        For each batch: its rows, their scenes, the region kept, and the pasted images for each
        item of `same_class`.
    """
    kinds, donors = strata(material.targets), material.donors
    pools = {kind: donors[kinds[donors] == kind] for kind in np.unique(kinds[donors])}
    batches = chunks(subjects, material.size)
    for rows in track(batches, "Swapping backgrounds", len(batches)):
        scenes = material.load(rows)
        kept = _kept(material, rows, scenes, rng)
        pasted = []
        for same in same_class:
            lenders = np.array([_lender(pools, kinds[row], row, same, rng) for row in rows])
            pasted.append(swap.paste(scenes.images, kept, swap.erase(material.load(lenders))))
        yield rows, scenes, kept, pasted


def _kept(material: Material, rows: np.ndarray, scenes: Scenes, rng: np.random.Generator) -> Tensor:
    if (clear := material.clear[rows]).any():
        with_evidence = material.donors[~material.clear[material.donors]]
        shapes = material.load(np.where(clear, rng.choice(with_evidence, len(rows)), rows))
        scenes = scenes._replace(evidence=shapes.evidence)
    return swap.kept_region(scenes, material.margin)


def _lender(
    pools: dict[int, np.ndarray], kind: int, row: int, same: bool, rng: np.random.Generator
) -> int:
    pool = pools[kind if same else rng.choice([other for other in pools if other != kind])]
    return int(rng.choice(pool[pool != row] if len(pool) > 1 else pool))


def _summarise(
    scores: np.ndarray, groups: np.ndarray, kept: float, material: Material, flips: list[Flip]
) -> Audit:
    same, other = scores[:, 1 : 1 + DRAWS].mean(1), scores[:, 1 + DRAWS :].mean(1)
    same_class = intervals.balanced_proportion(same, groups)
    gap = intervals.balanced_difference(same - other, groups)
    chance = 0.5 if material.multilabel else 1 / len(np.unique(groups))
    wholly_right = (scores == 1).astype(float)  # One label among many must not fade either.
    losses = wholly_right[:, 1 : 1 + DRAWS].mean(1) - wholly_right[:, 1 + DRAWS :].mean(1)
    kinds = np.unique(material.targets, axis=0)
    class_gaps = {
        ";".join(np.array(material.classes)[kinds[group]]) or "no label": estimate
        for group, estimate in intervals.differences_by_group(losses, groups).items()
    }
    uses_shortcut, reason = judge(gap, class_gaps, same_class, chance, kept, material.quality)
    return Audit(
        uses_shortcut=uses_shortcut,
        reason=reason,
        images=len(groups),
        same_class=same_class,
        other_class=intervals.balanced_proportion(other, groups),
        background_only=intervals.balanced_proportion(scores[:, 0], groups),
        gap=gap,
        flips=flips,
    )
