"""Logistic regression on frozen features."""

import warnings

import numpy as np
import torch
from torch import Tensor

NEVER = -20.0  # The logit of a class that has no example.


def fit_linear(
    vectors: np.ndarray,
    targets: np.ndarray,
    penalty: float,
    *,
    multilabel: bool,
    weights: np.ndarray | None = None,
    iterations: int = 200,
) -> tuple[Tensor, Tensor]:
    """Return the weight (classes, length) and the bias that minimise mean loss + penalty·|w|²/2.

    Args:
        targets: (vectors, classes), boolean.
        weights: Of the vectors in that mean. By default they count alike.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression  # Slow to import, and seldom needed.

    weight = np.zeros((targets.shape[1], vectors.shape[1]), np.float32)
    bias = np.where(targets.any(0), -NEVER * multilabel, NEVER).astype(np.float32)
    weights = np.ones(len(vectors)) if weights is None else weights

    def fit(labels: np.ndarray) -> LogisticRegression:
        regression = LogisticRegression(C=1 / (penalty * len(vectors)), max_iter=iterations)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return regression.fit(vectors, labels, (weights / weights.mean()).astype(np.float32))

    if multilabel:
        for column in np.flatnonzero(targets.any(0) & ~targets.all(0)):
            fitted = fit(targets[:, column])
            weight[column], bias[column] = fitted.coef_[0], fitted.intercept_[0]
    elif len(present := np.flatnonzero(targets.any(0))) > 1:
        fitted = fit(targets.argmax(1))
        sides = np.array([[-0.5], [0.5]]) if len(present) == 2 else np.ones((len(present), 1))
        weight[present], bias[present] = sides * fitted.coef_, sides[:, 0] * fitted.intercept_
    return torch.from_numpy(weight), torch.from_numpy(bias)
