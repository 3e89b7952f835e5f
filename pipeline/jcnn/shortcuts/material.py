"""Choose what an audit runs on: a project's held-out images, or tensors that a caller brings."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Quality
from jcnn.data.images import fit
from jcnn.data.source import Source
from jcnn.data.swap import Scenes
from jcnn.device import Device, to_pixels, to_unit_range
from jcnn.errors import DataError
from jcnn.models.classifier import Classifier, keeping_modes
from jcnn.shortcuts.audit import Answer, Audit, Material, run_audit

UNMEASURED = Quality(masks=0, iou=0, found=0)
WANTED_A_CLASS = 50
MOST_SUBJECTS = 300
SUREST_SUBJECTS, SUREST_DONORS = 0.8, 0.5  # Shares of each class, by the estimator's confidence.


def held_out_material(source: Source) -> Material:
    """Take test images, with validation ones where a class has few, and training backgrounds."""
    dataset, evidence = source.dataset, source.evidence
    kinds, known = selection.strata(dataset.targets), source.located | source.clear
    train, val, test = (
        rows[known[rows]]
        for rows in (selection.split_rows(dataset, split) for split in ("train", "val", "test"))
    )
    lots = selection.lots(dataset, np.arange(len(dataset)), 0)
    subjects, reserve, donors = [], [], []
    most = max(2, MOST_SUBJECTS // (kinds.max() + 1))
    for kind in np.unique(kinds):
        own_train, own_val, own_test = (rows[kinds[rows] == kind] for rows in (train, val, test))
        held_out = own_test if len(own_test) >= WANTED_A_CLASS else np.append(own_test, own_val)
        sure = _surest(held_out, evidence.confidence, SUREST_SUBJECTS)
        subjects.append(sure[np.argsort(lots[sure])][:most])
        spare = _surest(own_train, evidence.confidence, SUREST_SUBJECTS)
        reserve.append(spare[: most - len(subjects[-1])])
        lenders = own_train if len(own_train) else held_out
        donors.append(_surest(lenders, evidence.confidence, SUREST_DONORS))
    exact, reserves = evidence.drawn | source.clear, np.concatenate(reserve)
    estimated = not exact[np.concatenate(subjects + donors)].all()
    return Material.of(
        source,
        np.concatenate(donors),
        classes=dataset.classes,
        units=dataset.manifest["unit"].to_numpy(),
        multilabel=dataset.multilabel,
        subjects=np.concatenate(subjects),
        reserve=reserves if estimated else reserves[exact[reserves]],
        quality=(evidence.summary.quality or UNMEASURED) if estimated else None,
    )


def answering(model: Classifier, dataset: Dataset, device: Device) -> Answer:
    """Adapt a model to a data set's canvas and classes. A class that it lacks is never answered."""
    spec = model.spec
    device.place(model.eval())
    same = torch.tensor([[own == name for name in dataset.classes] for own in spec.classes])

    def answer(images: Tensor) -> Tensor:
        if spec.size != images.shape[2:]:
            refitted = np.stack([fit(pixels, spec.size) for pixels in to_pixels(images)])
            images = to_unit_range(device.upload(refitted))
        return (model.answer(images, device).cpu()[:, :, None] & same).any(1)

    return answer


def audit(
    model: nn.Module | Callable[[Tensor], Tensor],
    images: Tensor,
    masks: Tensor,
    labels: Tensor,
    units: ArrayLike | None = None,
) -> Audit:
    """Find out whether any classifier leans on the background.

    Example:
        >>> result = jcnn.audit(model, images, masks, labels)
        >>> result.uses_shortcut, result.gap

    Args:
        model: From images to logits. It runs in eval mode, and is left as it was found.
        images: Float (n, 3, H, W), prepared as the model expects and on its device. Use held-out
            images of the kind that it learned from.
        masks: (n, H, W), true on the evidence. An empty one says that the image holds none.
        labels: Class indices (n,), or 0/1 (n, classes) for a multi-label model.
        units: Each image's patient or other unit, whose images then count once in the intervals.
    """
    masks = masks[:, 0] if masks.ndim == 4 else masks
    count, size = len(images), (images.shape[-2], images.shape[-1])
    if images.ndim != 4 or masks.shape != (count, *size) or len(labels) != count:
        raise DataError(
            "audit needs images (n, 3, H, W), masks (n, H, W) and n labels, but got "
            f"{tuple(images.shape)}, {tuple(masks.shape)} and {tuple(labels.shape)}."
        )
    evidence, multilabel = masks[:, None].to(images.device) > 0.5, labels.ndim == 2

    def answer(batch: Tensor) -> Tensor:
        if isinstance(model, Classifier):
            return model.decide(model.probabilities(model(batch).logits))
        logits = model(batch)
        if multilabel:
            return logits > 0
        return nn.functional.one_hot(logits.argmax(1), logits.shape[1]).bool()

    def load(rows: np.ndarray) -> Scenes:
        return Scenes(images[rows], evidence[rows], torch.zeros_like(evidence[rows]))

    with keeping_modes(model) as parts:
        for part in parts:
            part.training = False
        with torch.no_grad():
            classes = answer(images[:1]).shape[1]
        targets = labels if multilabel else nn.functional.one_hot(labels.long(), classes)
        material = Material(
            load=load,
            size=size,
            classes=[f"class {index}" for index in range(classes)],
            targets=targets.bool().cpu().numpy(),
            units=np.arange(count) if units is None else np.asarray(units),
            lots=np.random.default_rng(0).integers(2**63, size=count, dtype=np.uint64),
            multilabel=multilabel,
            subjects=np.arange(count),
            donors=np.arange(count),
            clear=~evidence.any((1, 2, 3)).cpu().numpy(),
        )
        return run_audit([answer], material)[0]


def _surest(rows: np.ndarray, confidence: np.ndarray, share: float) -> np.ndarray:
    if len(rows) * share < 10:  # Too few to be choosy.
        return rows
    return rows[confidence[rows] >= np.quantile(confidence[rows], 1 - share)]
