"""The order in which images are offered for drawing."""

from dataclasses import dataclass, replace

import numpy as np

from jcnn import files
from jcnn.annotations.shapes import UNNAMED
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.intake.drawn import ARTEFACT


@dataclass(frozen=True, eq=False)
class Task:
    """One label's evidence in one training image.

    Attributes:
        id: The same for as long as the image's name, content and label are.
        row: Its place in the data set.
        plane: The label if the data has several an image, and else `UNNAMED`; or `ARTEFACT`.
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

    @property
    def is_artefact(self) -> bool:
        return self.plane == ARTEFACT


def for_artefacts(tasks: list[Task], dataset: Dataset) -> list[Task]:
    """Return a task for the artefacts of each of these tasks' images, in the same order."""
    marked = selection.has_drawn_mask(dataset.of_artefacts())
    return [
        replace(task, id=f"{task.id}-a", plane=ARTEFACT, marked=bool(marked[row]))
        for row, task in {task.row: task for task in tasks}.items()
    ]


def rank(dataset: Dataset, seed: int) -> list[Task]:
    """Return a task for each label of each training image, in the order to draw them.

    Classes take turns, beginning with the one that has the fewest masks. Within a class, every
    patient or volume comes once before any comes again. Chance does the rest, as asking first
    where the model or the estimate is unsure gives no better masks.
    """
    train = selection.split_rows(dataset, "train")
    places, columns = np.nonzero(dataset.targets[train])
    rows = train[places]
    table = dataset.manifest.iloc[rows].reset_index(drop=True)
    table["row"] = rows
    table["label"] = np.array(dataset.classes)[columns]
    table["marked"] = _marked(dataset)[rows, columns]
    table["lot"] = [files.hash_value([seed, *pair]) for pair in table[["key", "label"]].to_numpy()]
    table["masks"] = table.groupby("label")["marked"].transform("sum")

    table = table.sort_values(["marked", "lot"], ascending=False)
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
        )
        for row in table.sort_values(["turn", "masks", "label"]).itertuples()
    ]


def _marked(dataset: Dataset) -> np.ndarray:
    """Return (images, classes), true where there is a mask."""
    marked = np.zeros_like(dataset.targets)
    for row in selection.drawn_training_rows(dataset):
        marked[row] = dataset.masks([row])[0].any((1, 2))
    return marked
