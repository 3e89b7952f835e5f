"""How well a set of answers matches the labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from sklearn.metrics import f1_score, roc_auc_score

from jcnn.data.dataset import Dataset
from jcnn.intervals import Estimate, balanced_proportion, proportion
from jcnn.models.classifier import is_right

CALIBRATION_BINS = 15


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Lists run over the classes. A figure that cannot be computed is None."""

    right: np.ndarray
    accuracy: Estimate | None
    beats_chance: bool
    """Whether accuracy, balanced over classes, surely exceeds that of a guess."""
    f1_macro: float
    auroc: float | None
    recall: list[Estimate | None]
    precision: list[Estimate | None]
    confusion: np.ndarray
    """(true class, answer) counts. For multi-label data, which classes came together."""
    cells: dict[tuple[str, str], Estimate]
    """The share of a class's images in a group that are given that class, worst first."""


def score(
    answers: np.ndarray,
    probabilities: np.ndarray | None,
    targets: np.ndarray,
    classes: list[str],
    groups: pd.Series,
    units: np.ndarray,
    *,
    multilabel: bool,
) -> Scores:
    """Score boolean answers, (images, classes), against boolean targets of the same shape."""
    right = is_right(torch.tensor(answers), torch.tensor(targets), multilabel=multilabel).numpy()
    seen = np.flatnonzero((answers | targets).any(0))
    columns = list(zip(answers.T, targets.T, strict=True))
    cells = {
        (name, str(group)): estimate
        for group, rows in groups.groupby(groups.to_numpy()).indices.items()
        for name, (said, true) in zip(classes, columns, strict=True)
        if (estimate := proportion(said[rows][true[rows]], units[rows][true[rows]]))
    }
    return Scores(
        right=right,
        accuracy=proportion(right, units),
        beats_chance=_beats_chance(answers, targets, units, multilabel=multilabel),
        f1_macro=float(f1_score(targets, answers, labels=seen, average="macro", zero_division=0)),
        auroc=None if probabilities is None else _auroc(probabilities, targets),
        recall=[proportion(said[true], units[true]) for said, true in columns],
        precision=[proportion(true[said], units[said]) for said, true in columns],
        confusion=(csr_array(targets, dtype=int).T @ csr_array(answers, dtype=int)).toarray(),
        cells=dict(sorted(cells.items(), key=lambda item: item[1].value)),
    )


def score_rows(
    answers: np.ndarray, probabilities: np.ndarray | None, dataset: Dataset, rows: np.ndarray
) -> Scores:
    """As `score`, against a data set's labels."""
    groups, targets = dataset.manifest["group"].iloc[rows], dataset.targets[rows]
    units, classes = dataset.manifest["unit"].to_numpy()[rows], dataset.classes
    return score(
        answers, probabilities, targets, classes, groups, units, multilabel=dataset.multilabel
    )


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Return the expected calibration error: how far confidence lies from accuracy, bin by bin."""
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(confidence))


def _beats_chance(
    answers: np.ndarray, targets: np.ndarray, units: np.ndarray, *, multilabel: bool
) -> bool:
    """With several labels an image, the two classes are a label's presence and its absence."""
    if multilabel:
        right, kinds = (answers == targets).ravel(), targets.ravel()
        units = units.repeat(targets.shape[1])
    else:
        right, kinds = (answers == targets).all(1), targets.argmax(1)
    return balanced_proportion(right, kinds, units).low > 1 / max(2, len(np.unique(kinds)))


def _auroc(probabilities: np.ndarray, targets: np.ndarray) -> float | None:
    """Average one-against-the-rest over the classes that are both present and absent."""
    areas = [
        roc_auc_score(truth, scores)
        for truth, scores in zip(targets.T, probabilities.T, strict=True)
        if truth.any() and not truth.all()
    ]
    return float(np.mean(areas)) if areas else None
