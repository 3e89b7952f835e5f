"""Decision thresholds that reach the recall which the user asked for."""

import math

import numpy as np

from jcnn.data.dataset import Dataset


def thresholds_for_recall(
    recall: float,
    probabilities: np.ndarray,
    targets: np.ndarray,
    dataset: Dataset,
    no_evidence: list[str],
) -> dict[str, float]:
    """Return a threshold for each sought class, from validation scores, (images, classes).

    Every class is sought but the fallback: the classes without evidence, or else
    the commonest. Multi-label data needs no fallback.
    """
    commonest = dataset.classes[int(dataset.targets.sum(0).argmax())]
    fallback = [] if dataset.multilabel else no_evidence or [commonest]
    return {
        name: _threshold(recall, scores[truth], scores[~truth])
        for name, scores, truth in zip(dataset.classes, probabilities.T, targets.T, strict=True)
        if name not in fallback and truth.any()
    }


def _threshold(recall: float, cases: np.ndarray, others: np.ndarray) -> float:
    # A new case scores below the k-th lowest of n with probability k / (n + 1), not (k − 1) / n.
    may_miss = max(1, math.floor((1 - recall) * (len(cases) + 1) + 1e-9))
    lowest_found = float(np.sort(cases)[may_miss - 1])
    # Moving down through a gap in the scores costs nothing here, and finds more new cases.
    return (lowest_found + float(others[others < lowest_found].max(initial=0))) / 2
