"""What the last run can offer whoever draws: its estimated masks and its model's heatmaps."""

from contextlib import suppress
from pathlib import Path
from threading import Lock

import numpy as np

from jcnn import layout
from jcnn.annotate.ranking import Task
from jcnn.data import images, selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.device import choose_device
from jcnn.errors import DataError
from jcnn.explain.gradcam import canvas_heat
from jcnn.models.classifier import Classifier


class Estimates:
    """Masks by the image's content, as images may have come and gone since the run."""

    def __init__(self, home: Path) -> None:
        self._rows: dict[str, int] = {}
        with suppress(FileNotFoundError, DataError):  # There is no run, or none of this release.
            self._evidence = Evidence.load(home / layout.MASKS)
            self._dataset = Dataset(home / layout.DATASET, home / layout.CACHE, self._evidence.size)
            if _belong_together(self._dataset, self._evidence):
                self._rows = {key: row for row, key in enumerate(self._dataset.manifest["key"])}

    def of(self, task: Task) -> np.ndarray | None:
        """Return the mask at the run's size, without the canvas's borders."""
        if (row := self._rows.get(task.key)) is None or task.label not in self._dataset.classes:
            return None
        plane = self._dataset.classes.index(task.label) if self._dataset.multilabel else 0
        mask = self._evidence.masks(np.array([row]))[0, plane]
        mask = mask[images.window(task.size, self._dataset.size)]
        return mask if mask.any() and not mask.all() else None  # Both stand for "unknown".


class Heatmaps:
    def __init__(self, home: Path) -> None:
        trained = (home / layout.GUIDED).is_dir()
        self._model = Classifier.load(home / layout.GUIDED) if trained else None
        self._one_at_a_time = Lock()

    def of(self, task: Task, pixels: np.ndarray) -> np.ndarray | None:
        """Return where the model sees the task's label, in [0, 1] and at the pixels' aspect."""
        if self._model is None or task.label not in (spec := self._model.spec).classes:
            return None
        canvas, classes = images.fit(pixels, spec.size), np.array(spec.classes) == task.label
        with self._one_at_a_time:
            heat = canvas_heat(self._model, canvas, choose_device("cpu"), classes)
        return heat[images.window(pixels.shape[:2], spec.size)]


def _belong_together(dataset: Dataset, evidence: Evidence) -> bool:
    """A run that stopped after `convert` leaves the masks of an earlier data set."""
    planes = len(dataset.classes) if dataset.multilabel else 1
    fits = evidence.by_user.shape == (len(dataset), planes)
    return fits and bool(selection.has_drawn_mask(dataset)[evidence.drawn].all())
