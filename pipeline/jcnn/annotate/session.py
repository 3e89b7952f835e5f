"""The images that wait for a mask, and the masks that are saved for them."""

from collections import Counter
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import Image

from jcnn import files, layout
from jcnn.annotate.ranking import Task, rank
from jcnn.annotations.reading import parsing
from jcnn.annotations.shapes import Size
from jcnn.config import Settings
from jcnn.data import images
from jcnn.data.dataset import Dataset
from jcnn.errors import DataError
from jcnn.intake import drawn, inventory
from jcnn.intake.problems import Problem

LONGEST_SIDE = 2048  # Of the picture that is drawn on. A larger image's mask is scaled up.


class Session:
    """Offers every training image that the user's own annotations leave unmarked.

    Attributes:
        tasks: By id, in ranked order.
        saved: The file of each task that has one, oldest first.
    """

    def __init__(
        self, settings: Settings, dataset: Dataset, problems: list[Problem], home: Path
    ) -> None:
        self.images = settings.data.images.absolute()
        self._dataset, self._folder = dataset, home / layout.DRAWN
        self._skips_file, self._lock = home / layout.CACHE / "skipped.json", Lock()
        self._skipped = files.read_json(self._skips_file) if self._skips_file.exists() else []
        self._learns_clear = settings.data.no_evidence == "auto" and not dataset.multilabel

        ranked = rank(dataset, settings.seed)
        self.saved = self._find_saved(ranked, problems)
        self._blank = {task for task in self.saved if not task.marked}
        own = {task for task in ranked if task.marked and task not in self.saved}
        self._own_masks = Counter(task.label for task in own)
        reversible = {task.label for task in self._blank if self._learns_clear}
        self._closed = set(dataset.no_evidence) - reversible
        self.tasks = {task.id: task for task in ranked if task not in own}

    def waiting(self) -> list[Task]:
        """Return the tasks still to do, with those that were skipped last."""
        clear, places = self.clear_classes(), {id: n for n, id in enumerate(self._skipped)}
        tasks = (t for t in self.tasks.values() if t not in self.saved and t.label not in clear)
        return sorted(tasks, key=lambda task: places.get(task.id, -1))

    def mask_counts(self) -> dict[str, int]:
        """Return how many training images of each class have a mask, from any source."""
        counts = self._own_masks + Counter(t.label for t in self.saved.keys() - self._blank)
        return {label: counts[label] for label in self._dataset.classes}

    def clear_classes(self) -> set[str]:
        """Return the classes that have nothing to draw."""
        return self._closed | ({task.label for task in set(self._blank)} & self.open_classes())

    def open_classes(self) -> set[str]:
        """Return the classes that one empty mask would declare to have no evidence."""
        counts = self.mask_counts()
        return {label for label, count in counts.items() if self._learns_clear and not count}

    def preview(self, task: Task) -> np.ndarray:
        """Return the image at the small size that `convert` kept, which needs no decoding."""
        return self._dataset.images([task.row])[0][images.window(task.size, self._dataset.size)]

    def picture(self, task: Task) -> np.ndarray:
        """Return the upright image at `working_size`."""
        path, size = self.images / task.file, _bounds(task)
        index = None if task.image == task.file else int(task.image.rpartition("#")[2])
        with parsing(path):
            return images.decode(path, size)[index][images.window(task.size, size)]

    def saved_mask(self, task: Task) -> np.ndarray:
        """Return the mask at `working_size`."""
        with parsing(path := self.saved[task]):
            mask, size = drawn.read(path), _bounds(task)
        return images.fit_mask(mask, size)[images.window(task.size, size)]

    def save(self, task: Task, mask: np.ndarray) -> None:
        """Save a boolean mask of `working_size` at the image's own size."""
        if not mask.any() and task.label not in self.open_classes():
            raise DataError("Nothing is marked. Draw the evidence, or skip the image.")
        with self._lock:
            path = self.saved.get(task, self._folder / drawn.file_name(task.image, task.plane))
            drawn.save(path, stretch(mask, task.size), task.key, task.plane)
            self.saved[task] = path
            (self._blank.discard if mask.any() else self._blank.add)(task)

    def delete(self, task: Task) -> None:
        with self._lock:
            if path := self.saved.get(task):
                path.unlink(missing_ok=True)
                del self.saved[task]
                self._blank.discard(task)

    def skip(self, task: Task) -> None:
        """Put a task last, in later sessions too."""
        with self._lock:
            self._skipped = [*(id for id in self._skipped if id != task.id), task.id]
            files.write_json(self._skips_file, self._skipped)

    def _find_saved(self, tasks: list[Task], problems: list[Problem]) -> dict[Task, Path]:
        names = [name for name, _ in inventory.walk(self._folder)] if self._folder.is_dir() else []
        everything = self._dataset.manifest[["image", "key", "labels"]].to_numpy()
        unused = {problem.subject for problem in problems}
        found = drawn.match(self._folder, names, everything)
        paths = {
            task: self._folder / name
            for task in tasks
            if (name := found.get((task.image, task.plane))) and drawn.subject(name) not in unused
        }
        return dict(sorted(paths.items(), key=lambda pair: pair[1].stat().st_mtime))


def working_size(task: Task) -> Size:
    return images.inner_size(task.size, _bounds(task))


def stretch(mask: np.ndarray, size: Size) -> np.ndarray:
    """Scale a boolean mask to exactly this size, with smooth edges."""
    grey = Image.fromarray(mask).convert("L").resize(size[::-1], Image.Resampling.BILINEAR)
    return np.asarray(grey) > 127


def _bounds(task: Task) -> Size:
    return min(task.size[0], LONGEST_SIDE), min(task.size[1], LONGEST_SIDE)
