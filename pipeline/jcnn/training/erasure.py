"""Remove directions from frozen features, so that a linear head cannot read them."""

import numpy as np

MOST_DIRECTIONS = 32
WEAKEST = 1e-3  # Beside the strongest direction. What is weaker is rounding.


def erase(vectors: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return the vectors less their parts in the span of these directions, (count, length)."""
    _, strengths, basis = np.linalg.svd(directions, full_matrices=False)
    basis = basis[strengths > max(WEAKEST * strengths[0], 1e-9)][:MOST_DIRECTIONS]
    return np.asarray(vectors - vectors @ basis.T @ basis, vectors.dtype)


def group_directions(
    vectors: np.ndarray, kinds: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return how each group shifts the vectors, among images of one class.

    Between classes, a shift could be the class's own, so a group with one class gives none.
    """
    classes, members = (np.unique(c)[:, None] == c for c in (kinds, groups))
    mixed = members[((members.astype(float) @ classes.T) > 0).sum(1) > 1]
    by_class = classes * weights / (classes @ weights)[:, None]
    unexplained = mixed - mixed @ by_class.T @ classes
    return np.asarray((unexplained * weights) @ vectors) if len(mixed) else 0 * vectors[:1]
