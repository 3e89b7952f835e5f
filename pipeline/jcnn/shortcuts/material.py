"""Choose what an audit runs on: a project's held-out images, or a whole folder."""

import numpy as np
import torch
from torch import Tensor

from jcnn.adapters.classes import matching
from jcnn.adapters.load import open_model
from jcnn.adapters.model import AnyModel
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Quality
from jcnn.data.images import window
from jcnn.data.source import Source
from jcnn.device import Device
from jcnn.models.classifier import Classifier
from jcnn.shortcuts.audit import Answer, Material

UNMEASURED = Quality(masks=0, iou=0, found=0)
WANTED_A_CLASS = 50
MOST_SUBJECTS = 300
SUREST_SUBJECTS, SUREST_DONORS = 0.8, 0.5  # Shares of each class, by the estimator's confidence.


def held_out_material(source: Source) -> Material:
    """Take test images, with validation ones where a class has few, and training backgrounds."""
    splits = (selection.split_rows(source.dataset, split) for split in ("train", "val", "test"))
    return _material(source, *splits)


def whole_material(source: Source) -> Material:
    """Let any image be moved, and any lend its background."""
    rows = np.arange(len(source.dataset))
    return _material(source, rows[:0], rows[:0], rows)


def _material(source: Source, *splits: np.ndarray) -> Material:
    dataset, evidence = source.dataset, source.evidence
    kinds, known = selection.strata(dataset.targets), source.located | source.clear
    train, val, test = (rows[known[rows]] for rows in splits)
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


def answering(model: Classifier | AnyModel, dataset: Dataset, device: Device) -> Answer:
    """Adapt a model to a data set's canvas and classes. A class that it lacks is never answered."""
    opened = open_model(model).eval()
    opened.place(device)
    same = torch.from_numpy(matching(opened.classes, dataset.classes))
    sizes = dataset.manifest[["height", "width"]].to_numpy()
    is_its_input = (opened.preprocessing.resize, opened.preprocessing.size) == ("fit", dataset.size)

    def answer(images: Tensor, rows: np.ndarray) -> Tensor:
        pictures = list(images)
        if not is_its_input:  # It has never seen the canvas's black bars.
            windows = (window(size, dataset.size) for size in sizes[rows])
            pictures = [image[:, *inner] for image, inner in zip(images, windows, strict=True)]
        return (opened.decide(opened.infer(pictures, device))[:, :, None] & same).any(1)

    return answer


def _surest(rows: np.ndarray, confidence: np.ndarray, share: float) -> np.ndarray:
    if len(rows) * share < 10:  # Too few to be choosy.
        return rows
    return rows[confidence[rows] >= np.quantile(confidence[rows], 1 - share)]
