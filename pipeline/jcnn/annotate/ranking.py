"""The order in which images are offered for drawing."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jcnn import files
from jcnn.annotations.shapes import UNNAMED
from jcnn.data import selection
from jcnn.data.dataset import Dataset


@dataclass(frozen=True)
class Task:
    """One label's evidence in one training image.

    Attributes:
        id: The same for as long as the image's name, content and label are.
        row: Its place in the data set.
        plane: The label if the data has several an image, and else `UNNAMED`.
        size: The upright image's own height and width.
        marked: Whether it had a mask when the data set was converted.
    """

    id: str
    row: int
    image: str
    file: str
    key: str
    label: str
    plane: str
    size: tuple[int, int]
    marked: bool
    doubt: float | None


def rank(dataset: Dataset, doubts: dict[str, float], seed: int) -> list[Task]:
    """Return a task for each label of each training image, those most worth a mask first.

    Classes take turns, beginning with the one that has the fewest masks. Within a class, every
    patient or volume comes once before any comes again.

    Args:
        doubts: By the image's key; higher goes first. Chance orders the images that have none.
    """
    train = selection.split_rows(dataset, "train")
    places, columns = np.nonzero(dataset.targets[train])
    rows = train[places]
    table = dataset.manifest.iloc[rows].reset_index(drop=True)
    table["row"] = rows
    table["label"] = np.array(dataset.classes)[columns]
    table["marked"] = _marked(dataset)[rows, columns]
    table["doubt"] = table["key"].map(doubts).astype(float)
    table["lot"] = [files.hash_value([seed, *pair]) for pair in table[["key", "label"]].to_numpy()]
    table["masks"] = table.groupby("label")["marked"].transform("sum")

    table = table.sort_values(["marked", "doubt", "lot"], ascending=False)
    table["visit"] = table.groupby(["label", "unit"]).cumcount()
    table = table.sort_values("visit", kind="stable")
    table["turn"] = table.groupby(["label", "marked"]).cumcount()
    return [
        Task(
            id=files.hash_value([row.image, row.key, row.label]),
            row=row.row,
            image=row.image,
            file=row.file,
            key=row.key,
            label=row.label,
            plane=row.label if dataset.multilabel else UNNAMED,
            size=(row.height, row.width),
            marked=row.marked,
            doubt=None if pd.isna(row.doubt) else row.doubt,
        )
        for row in table.sort_values(["turn", "masks", "label"]).itertuples()
    ]


def _marked(dataset: Dataset) -> np.ndarray:
    """Return (images, classes), true where there is a mask."""
    marked = np.zeros_like(dataset.targets)
    for row in selection.drawn_training_rows(dataset):
        marked[row] = dataset.masks([row])[0].any((1, 2))
    return marked
