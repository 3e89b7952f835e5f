"""Choose what an audit runs on: a project's held-out images, or a whole folder."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from jcnn.adapters.classes import matching
from jcnn.adapters.load import open_model
from jcnn.adapters.model import AnyModel
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Quality
from jcnn.data.loader import Loader
from jcnn.device import Device
from jcnn.models.classifier import Classifier
from jcnn.shortcuts.audit import Answer, Audit, Material, run_audit
from jcnn.shortcuts.scan.pictures import resize, unpadded
from jcnn.shortcuts.verdict import UNDRAWN

UNMEASURED = Quality(masks=0, iou=0, found=0)
MARKED = "A swap of the marked artefacts"
UNMASKED = "The background: no mask says where the object is"
WANTED_A_CLASS = 50
MOST_SUBJECTS = 300
SUREST_SUBJECTS, SUREST_SOURCES = 0.8, 0.5  # Shares of each class, by the estimator's confidence.


def held_out_material(loader: Loader, *, artefacts: bool = False) -> Material:
    """Take test images, with validation ones where a class has few, and training backgrounds.

    Where the data set is not split, any image may be moved, and any may be a background source.

    Args:
        artefacts: Swap the marked artefacts, and not the backgrounds.
    """
    dataset, evidence = loader.dataset, loader.evidence
    kinds = selection.strata(dataset.targets)
    known = loader.located | ((loader.without_evidence | artefacts) & evidence.covered)
    train, val, test = (
        rows[known[rows]]
        for rows in (selection.split_rows(dataset, split) for split in ("train", "val", "test"))
    )
    if (dataset.manifest["split"] == "train").all():
        train, test = test, train
    lots = dataset.lots()
    subjects, reserve, sources = [], [], []
    most = max(2, MOST_SUBJECTS // (kinds.max() + 1))
    for kind in np.unique(kinds[known]) if known.any() else kinds[:1]:
        own_train, own_val, own_test = (rows[kinds[rows] == kind] for rows in (train, val, test))
        held_out = own_test if len(own_test) >= WANTED_A_CLASS else np.append(own_test, own_val)
        sure = _surest(held_out, evidence.confidence, SUREST_SUBJECTS)
        subjects.append(sure[np.argsort(lots[sure])][:most])
        spare = _surest(own_train, evidence.confidence, SUREST_SUBJECTS)
        reserve.append(spare[: most - len(subjects[-1])])
        pool = own_train if len(own_train) else held_out
        sources.append(_surest(pool, evidence.confidence, SUREST_SOURCES))
    exact, reserves = evidence.drawn | loader.without_evidence, np.concatenate(reserve)
    estimated = not exact[np.concatenate(subjects + sources)].all()
    summary = evidence.summary
    quality = (summary.quality or UNMEASURED) if summary.drawn or not summary.estimator else UNDRAWN
    if artefacts:
        estimated, quality = True, summary.marks_quality or UNMEASURED
    is_probed = summary.drawn and evidence.probe and not any(summary.margins) and not artefacts
    return (Material.of_artefacts if artefacts else Material.of)(
        loader,
        np.concatenate(sources),
        classes=dataset.classes,
        units=dataset.manifest["unit"].to_numpy(),
        multilabel=dataset.multilabel,
        subjects=np.concatenate(subjects),
        reserve=reserves if estimated else reserves[exact[reserves]],
        quality=quality if estimated else None,
        loose=~evidence.drawn if is_probed else None,
    )


def run_swaps(answers: Sequence[Answer], loader: Loader) -> list[Audit]:
    """Swap backgrounds and any marked artefacts. The figures are of the first that can be done."""
    audits = run_audit(answers, held_out_material(loader))
    if not loader.evidence.summary.marks_found:
        return audits
    of_marks = run_audit(answers, held_out_material(loader, artefacts=True))
    return [
        replace(audit, others=(marks.swap,), searched=(MARKED,))
        if audit.images
        else replace(marks, untested=(UNMASKED,))
        for audit, marks in zip(audits, of_marks, strict=True)
    ]


def answering(
    model: Classifier | AnyModel, dataset: Dataset, device: Device, *, soft: bool = False
) -> Answer:
    """Adapt a model to a data set's size and classes. A class that it lacks is never answered.

    Args:
        soft: Give probabilities, and not the answers.
    """
    opened = open_model(model).eval()
    opened.place(device)
    same = torch.from_numpy(matching(opened.classes, dataset.classes))
    preprocessing = opened.preprocessing
    is_its_input = (preprocessing.resize, preprocessing.size) == ("fit", dataset.size)

    def picture(fitted: Tensor, row: int) -> Tensor:
        """A foreign model has never seen a fitted image: neither its bars nor its scale."""
        if is_its_input:
            return fitted
        height, width = dataset.own_sizes[row].tolist()
        inner = unpadded(fitted, (height, width))
        if preprocessing.size:
            return inner
        return resize(inner, preprocessing.reading_size((height, width)))

    def answer(images: Tensor, rows: np.ndarray) -> Tensor:
        pictures = map(picture, images.to(device.where), rows)
        probabilities = opened.infer(pictures, device)
        said = (probabilities if soft else opened.decide(probabilities).float()) @ same.float()
        return said if soft else said > 0

    return answer


def _surest(rows: np.ndarray, confidence: np.ndarray, share: float) -> np.ndarray:
    if len(rows) * share < 10:  # Too few to be choosy.
        return rows
    return rows[confidence[rows] >= np.quantile(confidence[rows], 1 - share)]
