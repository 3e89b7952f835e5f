"""Weigh training rows so that a site, scanner or other group says nothing about the class."""

import numpy as np
import pandas as pd

from jcnn.data.dataset import Dataset
from jcnn.data.selection import strata

FEW = 4  # Added to each cell's count, so that a stray image does not weigh as much as a site.
NAMED = 3


def codes(dataset: Dataset) -> np.ndarray:
    """Number each row by its group. Rows without one share a number."""
    return np.asarray(pd.factorize(dataset.manifest["group"], use_na_sentinel=False)[0])


def shared_by_classes(dataset: Dataset, rows: np.ndarray) -> bool:
    """Whether some class lies in several groups here, so that weights can change anything."""
    kinds = strata(dataset.targets)[rows]
    return len(np.unique(cells(kinds, codes(dataset)[rows]))) > len(np.unique(kinds))


def cells(kinds: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Number each row by its pair of class and group."""
    return np.unique(kinds * (groups.max(initial=0) + 1) + groups, return_inverse=True)[1]


def weights(kinds: np.ndarray, groups: np.ndarray, *, balance: bool) -> np.ndarray:
    """Return a weight a row, with which a class's groups count alike. They add up to 1.

    Args:
        balance: Make the classes count alike too. Otherwise each keeps its share.
    """
    own = cells(kinds, groups)
    within = 1 / (np.bincount(own)[own] + FEW)
    within /= np.bincount(kinds, within)[kinds]
    found = within if balance else within * np.bincount(kinds)[kinds]
    return np.asarray(found / found.sum())


def unsettled(dataset: Dataset, rows: np.ndarray) -> list[str]:
    """Name the classes that these rows cannot tell from their group, in a sentence or none."""
    names = dataset.manifest["group"].to_numpy()[rows]
    table = pd.DataFrame(dataset.targets[rows], columns=dataset.classes).groupby(names).any()
    if len(table) < 2:
        return []
    unshared = (table.sum(axis=1) == 1) & (not dataset.multilabel)
    homes = {name: table.index[table[name]] for name in dataset.classes if table[name].any()}
    confined = [
        f"{name} comes only from {', '.join(own)}"
        for name, own in homes.items()
        if len(own) == 1 or unshared[own].all()
    ]
    if not confined:
        return []
    more = f" (and so for {len(confined) - NAMED} more classes)" if len(confined) > NAMED else ""
    return [
        f"In training, {'; '.join(confined[:NAMED])}{more}. The data cannot settle whether a model "
        "reads the class or the group: add images of such a class from other groups."
    ]
