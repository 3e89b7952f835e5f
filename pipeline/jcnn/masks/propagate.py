"""Give every image a mask, learning from the training split's drawn ones alone."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn.data import packing, selection, swap
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence, Quality
from jcnn.data.loader import Loader
from jcnn.data.mask_kinds import spoil
from jcnn.device import choose_device, chunks
from jcnn.masks.features import PatchFeatures
from jcnn.masks.object_probe import ObjectProbe
from jcnn.masks.patch_probe import PatchProbe
from jcnn.masks.segmenter import Segmenter
from jcnn.masks.shortcut_patches import mark_shortcut_patches
from jcnn.plan import MasksPlan
from jcnn.progress import track

PARTS = 5  # One part of the drawn masks at a time is left out to measure the estimates.
MOST_MEASURED = 1_000
FAINTEST_ARTEFACT = 0.25  # A probability. A missed one does more harm than a false one.


class Estimator(Protocol):
    name: str
    folds: int  # How many of the parts it can afford to leave out in turn.

    def fit(self, rows: np.ndarray) -> None: ...

    def predict(self, rows: np.ndarray) -> Tensor:
        """Return the probability of evidence, (rows, K, h, w), at any resolution."""


def propagate(plan: MasksPlan, dataset: Dataset) -> Evidence:
    """Return the drawn masks that the plan allows, with estimates for all other images."""
    evidence = _spread(plan, dataset)
    if plan.artefacts:
        marks, summary = _spread(plan.artefacts, dataset.of_artefacts()), evidence.summary
        for rows in chunks(np.flatnonzero(marks.located()), evidence.size):
            evidence.add_shortcut_patches(rows, marks.masks(rows)[:, :1])
        summary.marked, summary.marks_quality = marks.summary.drawn, marks.summary.quality
        summary.marks_found = int(marks.located().sum())
    return evidence


def _spread(plan: MasksPlan, dataset: Dataset) -> Evidence:
    torch.manual_seed(plan.seed)
    dataset = dataset.at(plan.size)
    evidence = drawn_evidence(plan, dataset)
    summary = evidence.summary
    if not plan.teachers:
        return evidence

    device = choose_device(plan.device)
    loader = Loader(dataset, evidence, device)
    teachers = np.random.default_rng(plan.seed).permutation(plan.teachers)
    estimator = _create_estimator(plan, loader, teachers)
    faintest = 0 if plan.everywhere else FAINTEST_ARTEFACT
    summary.estimator = estimator.name
    summary.quality = _measure(estimator, loader, teachers, faintest)
    estimator.fit(teachers)
    if isinstance(estimator, PatchProbe):
        estimator.refine()
    _estimate(estimator, loader, faintest)
    if isinstance(estimator, ObjectProbe | PatchProbe):
        weights = estimator.probe.state_dict().items()
        evidence.probe = {name: value.cpu().numpy() for name, value in weights}

    if dataset.multilabel:
        _keep_undrawn_labels_whole(dataset, evidence, teachers)
    else:
        undrawn = selection.undrawn_classes(dataset, teachers)
        summary.undrawn_classes = [name for name in undrawn if name not in plan.no_evidence]
    if plan.shortcut_patches:
        mark_shortcut_patches(Loader(dataset, evidence, device), np.array(plan.rows), plan.seed)
    return evidence


def drawn_evidence(plan: MasksPlan, dataset: Dataset) -> Evidence:
    """Held-out images keep their drawn masks too, for evaluation; nothing learns from those."""
    dataset = dataset.at(plan.size)
    channels = len(dataset.classes) if dataset.multilabel else 1
    evidence = Evidence.empty(len(dataset), channels, dataset.size)
    if plan.covered is not None:
        evidence.covered = np.isin(np.arange(len(dataset)), plan.covered)
        evidence.summary.sampled = len(plan.covered)
    held_out = selection.has_drawn_mask(dataset) & (dataset.manifest["split"] != "train")
    for rows in chunks(np.flatnonzero(held_out & evidence.covered), dataset.size):
        evidence.set_masks(rows, dataset.masks(rows))
    for rows in chunks(np.array(plan.teachers, int), dataset.size):
        masks = spoil(dataset.masks(rows), plan.mask_kind)
        if dataset.multilabel and plan.mask_classes is not None:
            masks[:, ~np.isin(dataset.classes, plan.mask_classes)] = False
        evidence.set_masks(rows, masks)
    evidence.by_user = evidence.located()
    summary = evidence.summary
    summary.drawn, summary.margins = len(plan.teachers), plan.margins
    summary.no_evidence = list(plan.no_evidence)
    return evidence


def _keep_undrawn_labels_whole(dataset: Dataset, evidence: Evidence, teachers: np.ndarray) -> None:
    """A label that nobody drew could be anywhere, so its mask is the whole image."""
    undrawn = ~evidence.by_user[teachers].any(0)
    evidence.summary.undrawn_classes += np.array(dataset.classes)[undrawn].tolist()
    whole = dataset.targets & ~evidence.by_user & undrawn
    for rows in chunks(np.flatnonzero(whole.any(1) & evidence.covered), dataset.size):
        evidence.set_masks(rows, evidence.masks(rows)[:, :-1] | whole[rows, :, None, None])


def _create_estimator(plan: MasksPlan, loader: Loader, teachers: np.ndarray) -> Estimator:
    if plan.look is None:
        return Segmenter(loader, plan)
    covered = np.flatnonzero(loader.evidence.covered)
    is_read_once = plan.estimator == "object-probe" and len(covered) > packing.LARGE
    kept = np.sort(teachers[:MOST_MEASURED]) if is_read_once else covered
    features = PatchFeatures(plan.look, loader, kept)
    if plan.estimator == "patch-probe":
        return PatchProbe(features, plan)
    return ObjectProbe(features)


def _measure(
    estimator: Estimator, loader: Loader, teachers: np.ndarray, faintest: float
) -> Quality | None:
    if len(teachers) < 2:
        return None
    overlaps, covered = [], []
    parts = np.array_split(teachers[:MOST_MEASURED], min(PARTS, len(teachers)))
    for left_out in parts[: estimator.folds]:
        estimator.fit(teachers[~np.isin(teachers, left_out)])
        for rows in loader.chunks(left_out):
            guess = _to_masks(estimator.predict(rows), loader, rows, faintest).any(1, keepdim=True)
            truth = torch.from_numpy(loader.evidence.masks(rows)[:, :-1]).any(1, keepdim=True)
            overlaps.append(_area(guess & truth) / _area(guess | truth))
            covered.append(
                _area(truth & (swap.distance_to(guess) < swap.ERASE_MARGIN)) / _area(truth)
            )
    iou, found = torch.cat(overlaps), torch.cat(covered) > 0.5
    return Quality(masks=len(iou), iou=float(iou.mean()), found=float(found.float().mean()))


def _estimate(estimator: Estimator, loader: Loader, faintest: float) -> None:
    """Fill in the masks that are not drawn."""
    dataset, evidence = loader.dataset, loader.evidence
    expected = dataset.targets if dataset.multilabel else ~loader.without_evidence[:, None]
    missing = expected & ~evidence.by_user
    batches = loader.chunks(np.flatnonzero(missing.any(1) & evidence.covered))
    for rows in track(batches, "Estimating masks", len(batches)):
        probabilities = estimator.predict(rows)
        estimates = (
            _to_masks(probabilities, loader, rows, faintest).numpy() & missing[rows, :, None, None]
        )
        evidence.set_masks(rows, evidence.masks(rows)[:, :-1] | estimates)
        evidence.confidence[rows] = sureness(probabilities).numpy()


def sureness(probabilities: Tensor) -> Tensor:
    """An estimate is sure if its probability lies near 1 or near 0, wherever there is any."""
    return _area(probabilities**2) / _area(probabilities).clamp(min=1e-6)


def _to_masks(probabilities: Tensor, loader: Loader, rows: np.ndarray, faintest: float) -> Tensor:
    """Where the label says that the evidence is there, even a faint peak is the best guess."""
    dataset = loader.dataset
    probabilities = functional.interpolate(probabilities, dataset.size, mode="bilinear")
    masks = probabilities > (probabilities.amax((2, 3), keepdim=True) / 2).clamp(min=faintest)
    if dataset.multilabel:
        masks &= torch.from_numpy(dataset.targets[rows])[..., None, None]
    return masks


def _area(masks: Tensor) -> Tensor:
    return masks.sum((1, 2, 3))
