"""How doubtful each image's label is, by linear models that never saw that image or its unit."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import normalize

from jcnn.data import selection
from jcnn.training.temperature import fit_temperature

FOLDS = 10
DIMENSIONS = 256
PENALTIES = np.logspace(-3, 1.5, 10)
SUSPECT = 0.8


class Doubts(NamedTuple):
    """
    Attributes:
        doubt: The probability that the label is wrong; of several labels, the likeliest to be.
        suggested: (images, classes), boolean. What those models answer.
    """

    doubt: np.ndarray
    suggested: np.ndarray


def doubt_labels(
    embeddings: np.ndarray, targets: np.ndarray, units: np.ndarray, *, multilabel: bool
) -> Doubts:
    """Wrong labels also mislead the judges of other images, so a second round leaves them out.

    Args:
        embeddings: From a network that has seen none of the labels.
    """
    vectors = PCA(min(DIMENSIONS, *embeddings.shape), random_state=0).fit_transform(
        normalize(embeddings)
    )
    vectors /= np.sqrt(vectors.var(0).sum()) + 1e-12
    folds = selection.folds(units, FOLDS)
    trusted = np.ones(len(targets), bool)
    for _ in range(2):
        scores = np.zeros(targets.shape)
        for fold in np.unique(folds):
            teachers = folds != fold
            if (teachers & trusted).sum() > 1:
                teachers &= trusted
            ridge = RidgeCV(PENALTIES).fit(vectors[teachers], 8.0 * targets[teachers] - 4)
            scores[folds == fold] = ridge.predict(vectors[folds == fold]).reshape(
                -1, targets.shape[1]
            )
        scores = _evened(scores, targets)
        scores /= fit_temperature(scores, targets, multilabel=multilabel)
        if multilabel:
            doubt = np.abs(expit(scores) - targets).max(1)
        else:
            doubt = (softmax(scores, 1) * ~targets).sum(1)
        trusted = doubt < SUSPECT
    return Doubts(doubt, scores > 0 if multilabel else scores == scores.max(1, keepdims=True))


def _evened(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Put each class's members near 4 and the others near −4. Least squares drown a rare class."""
    for own, members in zip(scores.T, targets.T, strict=True):
        if members.any() and not members.all():
            high, low = np.median(own[members]), np.median(own[~members])
            gap = max(high - low, 2 * own[~members].std(), 1e-9)
            own[:] = 8 * (own - low) / gap - 4
    return scores
