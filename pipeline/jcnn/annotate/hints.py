"""What the last run can offer whoever draws: its estimates, its scan and its heatmaps."""

from contextlib import suppress
from math import ceil, floor, inf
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
from jcnn.explain.gradcam import input_heat
from jcnn.models.classifier import Classifier
from jcnn.shortcuts.scan.findings import Scan
from jcnn.shortcuts.scan.interventions import MoveMark
from jcnn.shortcuts.scan.pictures import Box


class Estimates:
    """Masks by the image's content, as images may have come and gone since the run."""

    def __init__(self, home: Path) -> None:
        self._rows: dict[str, int] = {}
        self._boxes: dict[str, Box] = {}
        with suppress(FileNotFoundError, DataError):  # There is no run, or none of this release.
            self._evidence = Evidence.load(home / layout.MASKS)
            self._dataset = Dataset(home / layout.DATASET, home / layout.CACHE, self._evidence.size)
            if _belong_together(self._dataset, self._evidence):
                keys = self._dataset.manifest["key"].tolist()
                self._rows = {key: row for row, key in enumerate(keys)}
                for finding in Scan.load(home / layout.SCAN).alarms[::-1]:
                    if (
                        isinstance(mark := finding.intervention, MoveMark)
                        and finding.kind == "mark"
                    ):
                        self._boxes |= {keys[row]: box for row, box in mark.boxes.items()}

    def of(self, task: Task) -> tuple[np.ndarray, float] | None:
        """Return the mask at the run's size, without the padding, and how sure it is."""
        if (row := self._rows.get(task.key)) is None or task.label not in self._dataset.classes:
            return None
        plane = self._dataset.classes.index(task.label) if self._dataset.multilabel else 0
        mask = self._evidence.masks(np.array([row]))[0, plane]
        mask = mask[images.window(task.size, self._dataset.size)]
        if task.is_artefact:
            top, left, bottom, right = np.multiply(self._boxes.get(task.key, 0), mask.shape * 2)
            mask = np.zeros_like(mask)
            mask[max(0, floor(top)) : ceil(bottom), max(0, floor(left)) : ceil(right)] = True
        is_known = mask.any() and not mask.all()
        return (mask, float(self._evidence.confidence[row])) if is_known else None

    def taught_by(self, task: Task) -> float:
        """Return how many masks the estimate rests on. The scan's is as good as any number."""
        if task.is_artefact:
            return inf if self.carries_mark(task) else 0
        if not self._rows or task.label not in self._dataset.classes:
            return 0
        plane = self._dataset.classes.index(task.label) if self._dataset.multilabel else 0
        return int(
            self._evidence.by_user[selection.split_rows(self._dataset, "train"), plane].sum()
        )

    def carries_mark(self, task: Task) -> bool:
        return task.key in self._boxes

    def least_sure(self, tasks: list[Task]) -> list[Task]:
        known = (task for task in tasks if task.key in self._rows)
        return sorted(known, key=lambda task: self._evidence.confidence[self._rows[task.key]])


class Heatmaps:
    def __init__(self, home: Path) -> None:
        self._model: Classifier | None = None
        with suppress(DataError):  # There is no run, or its model is damaged.
            self._model = Classifier.load(home / layout.GUIDED)
        self._one_at_a_time = Lock()

    def of(self, task: Task, pixels: np.ndarray) -> np.ndarray | None:
        """Return where the model sees the task's label, in [0, 1] and at the pixels' aspect."""
        if self._model is None or task.label not in (spec := self._model.spec).classes:
            return None
        fitted, classes = images.fit(pixels, spec.size), np.array(spec.classes) == task.label
        with self._one_at_a_time:
            heat = input_heat(self._model, fitted, choose_device("cpu"), classes)
        return heat[images.window(pixels.shape[:2], spec.size)]


def _belong_together(dataset: Dataset, evidence: Evidence) -> bool:
    """A run that stopped after `convert` leaves the masks of an earlier data set."""
    planes = len(dataset.classes) if dataset.multilabel else 1
    fits = evidence.by_user.shape == (len(dataset), planes)
    return fits and bool(selection.has_drawn_mask(dataset)[evidence.drawn].all())
