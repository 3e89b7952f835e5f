"""How well a set of answers matches the labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import f1_score, roc_auc_score

from jcnn.intervals import Estimate, proportion
from jcnn.models.classifier import is_right


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Lists run over the classes. A figure that cannot be computed is None."""

    right: np.ndarray
    accuracy: Estimate | None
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
        f1_macro=float(f1_score(targets, answers, labels=seen, average="macro", zero_division=0)),
        auroc=None if probabilities is None else _auroc(probabilities, targets),
        recall=[proportion(said[true], units[true]) for said, true in columns],
        precision=[proportion(true[said], units[said]) for said, true in columns],
        confusion=targets.T.astype(int) @ answers.astype(int),
        cells=dict(sorted(cells.items(), key=lambda item: item[1].value)),
    )


def _auroc(probabilities: np.ndarray, targets: np.ndarray) -> float | None:
    """Average one-against-the-rest over the classes that are both present and absent."""
    areas = [
        roc_auc_score(truth, scores)
        for truth, scores in zip(targets.T, probabilities.T, strict=True)
        if truth.any() and not truth.all()
    ]
    return float(np.mean(areas)) if areas else None
