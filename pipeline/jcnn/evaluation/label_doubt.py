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

    def held_out_logits(penalty: float, trusted: np.ndarray) -> np.ndarray:
        logits = np.zeros(targets.shape)
        for fold in np.unique(folds):
            own, teachers = folds == fold, (folds != fold) & trusted
            if teachers.any():
                examples = vectors[teachers], targets[teachers]
                weight, bias = fit_linear(*examples, penalty, multilabel=multilabel)
                logits[own] = vectors[own] @ weight.numpy().T + bias.numpy()
        return logits

    def agreement_of(logits: np.ndarray) -> np.ndarray:
        """Return the probability of each image's label or, of several, the least likely one's."""
        if multilabel:
            return np.asarray(1 - np.abs(expit(logits) - targets).max(1))
        return np.asarray((softmax(logits, 1) * targets).sum(1))

    tried = {one: agreement_of(held_out_logits(one, folds >= 0)) for one in PENALTIES}
    penalty = max(tried, key=lambda one: np.log(tried[one] + SLIPS / targets.shape[1]).mean())
    # Judged within its class, or a rare class would be left out whole.
    usual = pd.Series(tried[penalty]).groupby(selection.strata(targets)).transform("median")
    scores = held_out_logits(penalty, tried[penalty] >= SUSPECT * usual.to_numpy())
    agreement = agreement_of(scores)
    slip = SLIPS * (1 - agreement) / (1 if multilabel else targets.shape[1] - 1)
    suggested = scores > 0 if multilabel else scores == scores.max(1, keepdims=True)
    return Doubts(slip / (slip + (1 - SLIPS) * agreement), suggested)
