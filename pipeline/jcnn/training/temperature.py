"""The number by which logits are divided, so that a confidence of 90% is right 90% of the time."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax

WIDEST = 50  # The factor by which logits may shrink or grow.
TINY = 1e-9


def fit_temperature(logits: np.ndarray, targets: np.ndarray, *, multilabel: bool) -> float:
    """Fit it to held-out images (Guo et al. 2017). It changes no answer.

    A right answer counts as a little less than sure, as in Platt's scaling: images that are all
    answered rightly would otherwise ask for infinite confidence.
    """
    logits = logits.astype(float)
    if multilabel:
        right = (logits >= 0) == targets
    else:
        right = np.take_along_axis(targets, logits.argmax(1)[:, None], 1)[:, 0]
    wanted = right * (right.size + 1) / (right.size + 2)

    def loss(log_temperature: float) -> float:
        scaled = logits / np.exp(log_temperature)
        sure = (expit(np.abs(scaled)) if multilabel else softmax(scaled, 1).max(1)).clip(
            0, 1 - TINY
        )
        return -float(np.mean(wanted * np.log(sure) + (1 - wanted) * np.log1p(-sure)))

    # Saturated confidences make the loss flat, where a local search would stop.
    grid = np.linspace(-np.log(WIDEST), np.log(WIDEST), 17)
    start, step = min(grid, key=loss), grid[1] - grid[0]
    return float(np.exp(minimize_scalar(loss, bounds=(start - step, start + step)).x))
