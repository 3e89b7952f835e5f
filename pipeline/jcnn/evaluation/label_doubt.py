"""How doubtful each image's label is, by linear models that never saw that image or its unit."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from jcnn.data import selection
from jcnn.training.linear import fit_linear

FOLDS = 5
DIMENSIONS = 256
PENALTIES = (3e-3, 3e-4, 3e-5)
SUSPECT = 0.2  # Of the usual probability of a class's labels.
SLIPS = 0.1  # The share of labels that is taken to be wrong, before any image is seen.


class Doubts(NamedTuple):
    """
    Attributes:
        doubt: The probability that the label is wrong; of several labels, the likeliest to be.
        suggested: (images, classes), boolean. What those models answer.
    """

    doubt: np.ndarray
    suggested: np.ndarray


class Judges:
    """A linear model for each fold of the units, fitted to some images of the other folds.

    Wrong labels also mislead the judges of other images, so a second round leaves them out.

    Args:
        embeddings: From a network that has seen none of the labels.
        folds: Each image's, from `selection.folds`.
    """

    def __init__(
        self, embeddings: np.ndarray, targets: np.ndarray, folds: np.ndarray, *, multilabel: bool
    ) -> None:
        self._multilabel, self._classes = multilabel, targets.shape[1]
        self._pca = PCA(min(DIMENSIONS, *embeddings.shape), random_state=0)
        vectors = self._pca.fit_transform(normalize(embeddings))
        self._spread = float(np.sqrt(vectors.var(0).sum())) + 1e-12
        vectors /= self._spread

        def fit(penalty: float, trusted: np.ndarray) -> np.ndarray:
            self._fitted = {
                fold: fit_linear(vectors[rows], targets[rows], penalty, multilabel=multilabel)
                for fold in range(FOLDS)
                if (rows := (folds != fold) & trusted).any()
            }
            return self._agreement(self._logits(vectors, folds), targets)

        tried = {penalty: fit(penalty, folds >= 0) for penalty in PENALTIES}
        penalty = max(tried, key=lambda one: np.log(tried[one] + SLIPS / targets.shape[1]).mean())
        # Judged within its class, or a rare class would be left out whole.
        usual = pd.Series(tried[penalty]).groupby(selection.strata(targets)).transform("median")
        fit(penalty, tried[penalty] >= SUSPECT * usual.to_numpy())

    def doubt(self, embeddings: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> Doubts:
        scores = self._logits(self._pca.transform(normalize(embeddings)) / self._spread, folds)
        agreement = self._agreement(scores, targets)
        slip = SLIPS * (1 - agreement) / (1 if self._multilabel else targets.shape[1] - 1)
        suggested = scores > 0 if self._multilabel else scores == scores.max(1, keepdims=True)
        return Doubts(slip / (slip + (1 - SLIPS) * agreement), suggested)

    def _logits(self, vectors: np.ndarray, folds: np.ndarray) -> np.ndarray:
        logits = np.zeros((len(vectors), self._classes))
        for fold, (weight, bias) in self._fitted.items():
            logits[folds == fold] = vectors[folds == fold] @ weight.numpy().T + bias.numpy()
        return logits

    def _agreement(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the probability of each image's label or, of several, the least likely one's."""
        if self._multilabel:
            return np.asarray(1 - np.abs(expit(logits) - targets).max(1))
        return np.asarray((softmax(logits, 1) * targets).sum(1))
