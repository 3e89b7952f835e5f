"""Means with 95% confidence intervals that stay honest when every image scores the same.

`units` numbers each score by its patient, scan or other unit. A unit's images are not separate
evidence, so it counts once. Without `units`, each score is its own.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

Z = 1.96


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def proportion(scores: np.ndarray, units: np.ndarray | None = None) -> Estimate | None:
    """Return the mean of scores in [0, 1] with Wilson's interval, or None for no scores."""
    return _wilson(scores, units, Z) if len(scores) else None


def difference_of_proportions(
    scores: np.ndarray, inside: np.ndarray, units: np.ndarray, comparisons: int = 1
) -> Estimate:
    """Return the mean of the scores `inside` less that of the others (Newcombe's interval).

    Args:
        comparisons: How many such intervals must hold at once (Bonferroni's correction).
    """
    z = NormalDist().inv_cdf(1 - 0.025 / comparisons)
    first, second = (_wilson(scores[side], units[side], z) for side in (inside, ~inside))
    value = first.value - second.value
    below = math.hypot(first.value - first.low, second.high - second.value)
    above = math.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, value - below, value + above)


def student_mean(values: np.ndarray) -> Estimate:
    """Return the mean of two or more unbounded values, with Student's interval."""
    mean, count = float(np.mean(values)), len(values)
    reach = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / count**0.5)
    return Estimate(mean, mean - reach, mean + reach)


def balanced_proportion(scores: np.ndarray, groups: np.ndarray, units: np.ndarray) -> Estimate:
    """Return the mean of the groups' means, for scores in [0, 1] (Price and Bonett's interval)."""
    return _adjusted_wald(scores, groups, units, (0.0, 1.0), 2, _student(units, 0.025))


def balanced_difference(differences: np.ndarray, groups: np.ndarray, units: np.ndarray) -> Estimate:
    """As `balanced_proportion`, for paired differences in [−1, 1]."""
    return _adjusted_wald(differences, groups, units, (-1.0, 1.0), 1, _student(units, 0.025))


def differences_by_group(
    differences: np.ndarray, groups: np.ndarray, units: np.ndarray
) -> dict[int, Estimate]:
    """Return each group's mean difference, with intervals that hold for all groups at once."""
    members = {int(group): groups == group for group in np.unique(groups)}
    z = _student(units, 0.025 / len(members))
    return {
        group: _adjusted_wald(differences[own], groups[own], units[own], (-1.0, 1.0), 1, z)
        for group, own in members.items()
    }


def lowest_difference(differences: np.ndarray) -> float:
    """Return the one-sided 95% lower bound of the mean of units' differences in [−1, 1]."""
    count, z = len(differences), NormalDist().inv_cdf(0.95)
    return _adjusted_wald(differences, np.zeros(count), np.arange(count), (-1.0, 1.0), 1, z).low


def highest_difference(differences: np.ndarray, comparisons: int) -> float:
    """Return the one-sided 95% upper bound of a mean, among so many that must hold at once."""
    count = len(differences)
    if count < 2:
        return 1.0
    error = np.std(differences, ddof=1) / count**0.5
    return float(differences.mean() + stdtrit(count - 1, 1 - 0.05 / comparisons) * error)


def _wilson(scores: np.ndarray, units: np.ndarray | None, z: float) -> Estimate:
    mean = float(np.mean(scores, dtype=float))
    count = len(scores) if units is None else _effective_count(units)
    centre = (mean + z**2 / (2 * count)) / (1 + z**2 / count)
    reach = z * (mean * (1 - mean) / count + z**2 / (4 * count**2)) ** 0.5 / (1 + z**2 / count)
    return Estimate(mean, max(0.0, centre - reach), min(1.0, centre + reach))


def _effective_count(units: np.ndarray) -> float:
    """Return the number of units, or fewer where some outweigh the others (Kish's)."""
    sizes = np.unique(units, return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def _student(units: np.ndarray, tail: float) -> float:
    return float(stdtrit(max(1.0, _effective_count(units) - 1), 1 - tail))


def _adjusted_wald(
    scores: np.ndarray,
    groups: np.ndarray,
    units: np.ndarray,
    ends: tuple[float, float],
    imagined: int,
    z: float,
) -> Estimate:
    """Widen the normal interval by a few imagined units at each end, shared among the groups."""
    members = [groups == group for group in np.unique(groups)]
    extra, places = imagined / len(members), np.unique(units, return_inverse=True)[1]
    centres, variance, influences = [], 0.0, np.zeros(len(scores))
    for own in members:
        count = _effective_count(units[own])
        total = count + 2 * extra
        centres.append((count * scores[own].mean() + extra * sum(ends)) / total)
        influences[own] = (scores[own] - centres[-1]) * count / own.sum() / total
        variance += extra * sum((end - centres[-1]) ** 2 for end in ends) / total**2
    variance += np.sum(np.bincount(places, influences) ** 2)  # A unit may span several groups.
    value = float(np.mean([scores[own].mean() for own in members]))
    centre, reach = float(np.mean(centres)), z * float(np.sqrt(variance)) / len(members)
    low, high = max(ends[0], centre - reach), min(ends[1], centre + reach)
    return Estimate(value, min(low, value), max(high, value))


def rounded(figure: Estimate | float | None) -> float | None:
    if figure is None:
        return None
    return round(figure.value if isinstance(figure, Estimate) else figure, 4)
