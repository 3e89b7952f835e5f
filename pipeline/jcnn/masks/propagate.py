"""Give every image a mask, learning from the training split's drawn ones alone."""

from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn.config import Settings
from jcnn.data import selection, swap
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence, Quality, is_small
from jcnn.data.mask_kinds import spoil
from jcnn.data.source import Source, chunks
from jcnn.device import choose_device
from jcnn.masks.giveaways import mark_giveaways
from jcnn.masks.probe import DINO, Probe
from jcnn.masks.segmenter import Segmenter
from jcnn.models.backbones import SMALL, architecture_of
from jcnn.progress import track
from jcnn.training.recipe import FOR_SPOTS

PARTS = 5  # One part of the drawn masks at a time is left out to measure the estimates.


class Estimator(Protocol):
    name: str
    folds: int  # How many of the parts it can afford to leave out in turn.

    def fit(self, rows: np.ndarray) -> None: ...

    def predict(self, rows: np.ndarray) -> Tensor:
        """Return the probability of evidence, (rows, K, h, w), at any resolution."""


def propagate(settings: Settings, dataset: Dataset, cache: Path) -> Evidence:
    """Return the drawn masks that the settings allow, with estimates for all other images."""
    torch.manual_seed(settings.seed)
    training = selection.training_rows(dataset, settings)
    teachers = selection.mask_rows(dataset, settings)
    evidence = drawn_evidence(settings, dataset)
    summary = evidence.summary
    if not len(teachers):
        return evidence

    device = choose_device(settings.train.device)
    source = Source(dataset, evidence, device)
    estimator = _choose_estimator(settings, source, cache, training[source.clear[training]])
    teachers = np.random.default_rng(settings.seed).permutation(teachers)
    summary.estimator, summary.quality = estimator.name, _measure(estimator, source, teachers)
    estimator.fit(teachers)
    seen = _estimate(estimator, source)

    if dataset.multilabel:
        _keep_undrawn_labels_whole(dataset, evidence, teachers)
    else:
        # A class whose masks data.mask_count set aside is known to have evidence.
        never_drawn = selection.undrawn_classes(dataset, selection.drawn_training_rows(dataset))
        unclear = never_drawn if settings.data.no_evidence == "auto" else []
        for name in selection.undrawn_classes(dataset, teachers):
            of_class = dataset.targets[:, dataset.classes.index(name)]
            if name in summary.no_evidence:
                continue
            if name in unclear and seen[training][of_class[training]].mean() < 0.5:
                summary.no_evidence.append(name)
                evidence.bits[of_class & ~evidence.drawn], evidence.confidence[of_class] = 0, 1
            else:
                summary.undrawn_classes.append(name)
    if is_small(dataset.evidence_span):
        mark_giveaways(Source(dataset, evidence, device), training, settings.seed)
    return evidence


def rows_that_matter(settings: Settings, dataset: Dataset) -> np.ndarray:
    """Return the training rows that `propagate` reads besides those whose masks it may use."""
    training = selection.training_rows(dataset, settings)
    all_drawn = dataset.targets[selection.mask_rows(dataset, settings)].any(0).all()
    unread = all_drawn and not dataset.multilabel and not is_small(dataset.evidence_span)
    return training[:0] if unread and not dataset.no_evidence else training


def drawn_evidence(settings: Settings, dataset: Dataset) -> Evidence:
    """Held-out images keep their drawn masks too, for evaluation; nothing learns from those."""
    teachers = selection.mask_rows(dataset, settings)
    channels = len(dataset.classes) if dataset.multilabel else 1
    evidence = Evidence.empty(len(dataset), channels, dataset.size)
    held_out = selection.has_drawn_mask(dataset) & (dataset.manifest["split"] != "train")
    for rows in chunks(np.flatnonzero(held_out), dataset.size):
        evidence.set_masks(rows, dataset.masks(rows))
    for rows in chunks(teachers, dataset.size):
        masks = spoil(dataset.masks(rows), settings.data.mask_kind)
        if dataset.multilabel and (names := settings.data.mask_classes) is not None:
            masks[:, ~np.isin(dataset.classes, names)] = False
        evidence.set_masks(rows, masks)
    evidence.by_user = evidence.located()
    evidence.summary.drawn = len(teachers)
    evidence.summary.no_evidence = selection.clear_classes(dataset, settings)
    return evidence


def _keep_undrawn_labels_whole(dataset: Dataset, evidence: Evidence, teachers: np.ndarray) -> None:
    """A label that nobody drew could be anywhere, so its mask is the whole image."""
    for channel in np.flatnonzero(~evidence.by_user[teachers].any(0)):
        evidence.summary.undrawn_classes.append(dataset.classes[channel])
        evidence.bits[dataset.targets[:, channel] & ~evidence.by_user[:, channel], channel] = 255


def _choose_estimator(
    settings: Settings, source: Source, cache: Path, clear_rows: np.ndarray
) -> Estimator:
    model, small = settings.model, is_small(source.dataset.evidence_span)
    if model.mask_backbone != "auto":
        backbone = model.mask_backbone
    elif model.from_folder:  # Who brings a folder may be offline.
        backbone = model.backbone
    elif not model.pretrained:
        backbone = SMALL
    else:
        backbone = FOR_SPOTS.backbone if small else DINO
    if not small and architecture_of(backbone).startswith("vit"):
        return Probe(source, backbone, cache)
    return Segmenter(source, backbone, settings, clear_rows)


def _measure(estimator: Estimator, source: Source, teachers: np.ndarray) -> Quality | None:
    if len(teachers) < 2:
        return None
    overlaps, covered = [], []
    for left_out in np.array_split(teachers, min(PARTS, len(teachers)))[: estimator.folds]:
        estimator.fit(teachers[~np.isin(teachers, left_out)])
        for rows in chunks(left_out, source.dataset.size):
            guess = _to_masks(estimator.predict(rows), source, rows).any(1, keepdim=True)
            truth = torch.from_numpy(source.evidence.masks(rows)[:, :-1]).any(1, keepdim=True)
            overlaps.append(_area(guess & truth) / _area(guess | truth))
            covered.append(
                _area(truth & (swap.distance_to(guess) < swap.ERASE_MARGIN)) / _area(truth)
            )
    iou, found = torch.cat(overlaps), torch.cat(covered) > 0.5
    return Quality(masks=len(iou), iou=float(iou.mean()), found=float(found.float().mean()))


def _estimate(estimator: Estimator, source: Source) -> np.ndarray:
    """Fill in the masks that are not drawn, and return in which rows evidence was really seen."""
    dataset, evidence = source.dataset, source.evidence
    expected = dataset.targets if dataset.multilabel else ~source.clear[:, None]
    missing = expected & ~evidence.by_user
    seen = evidence.drawn
    batches = chunks(np.flatnonzero(missing.any(1)), dataset.size)
    for rows in track(batches, "Estimating masks", len(batches)):
        probabilities = estimator.predict(rows)
        estimates = _to_masks(probabilities, source, rows).numpy() & missing[rows, :, None, None]
        evidence.set_masks(rows, evidence.masks(rows)[:, :-1] | estimates)
        # Sure means that the probability lies near 1 or near 0, wherever there is any.
        sharpness = _area(probabilities**2) / _area(probabilities).clamp(min=1e-6)
        evidence.confidence[rows] = sharpness.numpy()
        spans = (probabilities > 0.5).any(1).float().mean((1, 2)).sqrt()
        seen[rows] = spans.numpy() > (dataset.evidence_span or 0) / 2
    return seen


def _to_masks(probabilities: Tensor, source: Source, rows: np.ndarray) -> Tensor:
    """The label says that the evidence is there, so a faint peak is kept as the best guess."""
    dataset = source.dataset
    probabilities = functional.interpolate(probabilities, dataset.size, mode="bilinear")
    masks = probabilities > probabilities.amax((2, 3), keepdim=True) / 2
    if dataset.multilabel:
        masks &= torch.from_numpy(dataset.targets[rows])[..., None, None]
    return masks


def _area(masks: Tensor) -> Tensor:
    return masks.sum((1, 2, 3))
