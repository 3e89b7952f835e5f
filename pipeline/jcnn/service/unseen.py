"""The validation images on which a champion can fairly be judged, also after splits changed."""

from collections.abc import Iterable

import numpy as np

from jcnn.data.dataset import Dataset
from jcnn.intake.splits import were_trained_on


def unseen_rows(dataset: Dataset, records: Iterable[str]) -> tuple[np.ndarray, int]:
    """Return the validation rows of units that a model never trained on, and how many others.

    Args:
        records: The text of splits.csv from when the model was trained.
    """
    rows = dataset.manifest
    trained = were_trained_on(records, rows["image"].tolist(), rows["key"].tolist())
    is_val, is_seen = rows["split"] == "val", rows["unit"].isin(rows["unit"][trained])
    return np.flatnonzero(is_val & ~is_seen), int((is_val & is_seen).sum())
