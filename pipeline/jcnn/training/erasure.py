"""Remove directions from frozen features, so that a linear head cannot read them."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

MOST_DIRECTIONS = 32
ROWS_AT_ONCE = 1_000
WEAKEST = 1e-3  # Beside the strongest direction. What is weaker is rounding.


def erase(vectors: np.ndarray, directions: np.ndarray) -> None:
    """Take from the vectors their parts along these directions, (count, length), in place."""
    _, strengths, basis = np.linalg.svd(directions, full_matrices=False)
    basis = basis[strengths > max(WEAKEST * strengths[0], 1e-9)][:MOST_DIRECTIONS]
    for part in np.array_split(vectors, -(-len(vectors) // ROWS_AT_ONCE)):
        part -= part @ basis.T @ basis


def group_directions(
    vectors: np.ndarray, kinds: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return how each group shifts the vectors, among images of one class.

    Between classes, a shift could be the class's own, so a group with one class gives none.
    """
    table = pd.DataFrame({"kind": kinds, "group": groups})
    mixed = table.groupby("group")["kind"].nunique().loc[lambda count: count > 1].index
    if not len(mixed):
        return 0 * vectors[:1]

    def sums(by: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.asarray(csr_array((weights.astype(values.dtype), (by, table.index))) @ values)

    kinds = pd.factorize(kinds)[0]
    means = sums(kinds, vectors) / np.bincount(kinds, weights).astype(vectors.dtype)[:, None]
    return np.asarray(sums(groups, vectors - means[kinds])[mixed])
