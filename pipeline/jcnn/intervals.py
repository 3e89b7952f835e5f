"""Means with 95% confidence intervals that stay honest when every image scores the same."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

Z = 1.96


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def proportion(scores: np.ndarray) -> Estimate | None:
    """Return the mean of scores in [0, 1] with Wilson's interval, or None for no scores."""
    if not (count := len(scores)):
        return None
    mean = float(np.mean(scores, dtype=float))
    centre = (mean + Z**2 / (2 * count)) / (1 + Z**2 / count)
    reach = Z * (mean * (1 - mean) / count + Z**2 / (4 * count**2)) ** 0.5 / (1 + Z**2 / count)
    return Estimate(mean, max(0.0, centre - reach), min(1.0, centre + reach))


def student_mean(values: np.ndarray) -> Estimate:
    """Return the mean of two or more unbounded values, with Student's interval."""
    mean, count = float(np.mean(values)), len(values)
    reach = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / count**0.5)
    return Estimate(mean, mean - reach, mean + reach)


def balanced_proportion(scores: np.ndarray, groups: np.ndarray) -> Estimate:
    """Return the mean of the groups' means, for scores in [0, 1] (Price and Bonett's interval)."""
    return _adjusted_wald(scores, groups, (0.0, 1.0), imagined=2)


def balanced_difference(differences: np.ndarray, groups: np.ndarray) -> Estimate:
    """As `balanced_proportion`, for paired differences in [−1, 1]."""
    return _adjusted_wald(differences, groups, (-1.0, 1.0), imagined=1)


def differences_by_group(differences: np.ndarray, groups: np.ndarray) -> dict[int, Estimate]:
    """Return each group's mean difference, with intervals that hold for all groups at once."""
    members = {int(group): groups == group for group in np.unique(groups)}
    z = NormalDist().inv_cdf(1 - 0.025 / len(members))
    return {
        group: _adjusted_wald(differences[own], groups[own], (-1.0, 1.0), imagined=1, z=z)
        for group, own in members.items()
    }


def lowest_difference(differences: np.ndarray) -> float:
    """Return the one-sided 95% lower bound of the mean of paired differences in [−1, 1]."""
    groups, z = np.zeros(len(differences)), NormalDist().inv_cdf(0.95)
    return _adjusted_wald(differences, groups, (-1.0, 1.0), imagined=1, z=z).low


def _adjusted_wald(
    scores: np.ndarray, groups: np.ndarray, ends: tuple[float, float], imagined: int, z: float = Z
) -> Estimate:
    """Widen the normal interval by a few imagined scores at each end, shared among the groups."""
    parts = [scores[groups == group].astype(float) for group in np.unique(groups)]
    centres, variances = [], []
    for part in parts:
        values = np.append(part, ends)
        weights = np.append(np.ones(len(part)), [imagined / len(parts)] * 2)
        centres.append(np.average(values, weights=weights))
        variances.append(np.average((values - centres[-1]) ** 2, weights=weights) / weights.sum())
    value, centre = float(np.mean([part.mean() for part in parts])), float(np.mean(centres))
    reach = z * float(np.sqrt(np.sum(variances))) / len(parts)
    low, high = max(ends[0], centre - reach), min(ends[1], centre + reach)
    return Estimate(value, min(low, value), max(high, value))


def rounded(figure: Estimate | float | None) -> float | None:
    if figure is None:
        return None
    return round(figure.value if isinstance(figure, Estimate) else figure, 4)
