"""The images that wait for a mask, and the masks that are saved for them."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import Image

from jcnn import files, layout
from jcnn.annotate.ranking import Task, for_artefacts, rank
from jcnn.annotations.reading import IMAGES, parsing
from jcnn.annotations.shapes import Size
from jcnn.config import Settings
from jcnn.data import images
from jcnn.data.dataset import Dataset
from jcnn.errors import DataError
from jcnn.intake import drawn, inventory
from jcnn.intake.problems import Problem

LONGEST_SIDE = 2048  # Of the picture that is drawn on. A larger image's mask is scaled up.


class Conflict(DataError):
    """A mask has changed since the page that now writes it last saw it."""


class Session:
    """Offers every training image that the user's own annotations leave unmarked.

    Attributes:
        tasks: By id, in ranked order.
        saved: The file of each task that has one, oldest first.
        blank: The saved tasks whose mask is empty.
        matches: By id, the IoU of a task's proposal with the mask that was then accepted.
    """

    def __init__(
        self, settings: Settings, dataset: Dataset, problems: list[Problem], home: Path
    ) -> None:
        self.settings, self.dataset, self.images = (
            settings,
            dataset,
            settings.data.images.absolute(),
        )
        self._folder, self._problems = home / layout.DRAWN, problems
        self._skips_file, self._lock = home / layout.CACHE / "skipped.json", Lock()
        self._skipped = files.read_json(self._skips_file) if self._skips_file.exists() else []
        self._learns_clear = settings.data.no_evidence == "auto" and not dataset.multilabel
        self._matches_file = home / layout.CACHE / "matches.json"
        self.matches = files.read_json(self._matches_file) if self._matches_file.exists() else {}

        ranked = rank(dataset, settings.seed)
        ranked += for_artefacts(ranked, dataset)
        self.saved = self._find_saved(ranked, problems)
        self.blank = {task for task in self.saved if not task.marked}
        self._own = dict.fromkeys(t for t in ranked if t.marked and t not in self.saved)
        reversible = {task.label for task in self.blank if self._learns_clear}
        self._closed = set(dataset.no_evidence) - reversible
        self.tasks = {task.id: task for task in ranked if task not in self._own}

    def put_first(self, is_urgent: Callable[[Task], bool]) -> None:
        self.tasks = dict(sorted(self.tasks.items(), key=lambda item: not is_urgent(item[1])))

    def waiting(self, *, artefacts: bool = False) -> list[Task]:
        """Return the tasks still to do, with those that were skipped last."""
        clear = set() if artefacts else self.classes_without_evidence()
        places = {id: number for number, id in enumerate(self._skipped)}
        tasks = (
            t for t in self.tasks.values() if t.is_artefact == artefacts and t not in self.saved
        )
        return sorted(
            (t for t in tasks if t.label not in clear), key=lambda t: places.get(t.id, -1)
        )

    def teachers(self, plane: str) -> list[Task]:
        """Return the tasks of this plane that have a mask, from any source, the newest last."""
        return [t for t in [*self._own, *self.saved] if t.plane == plane and t not in self.blank]

    def version(self, task: Task) -> str:
        """Return what changes whenever the task's saved mask does."""
        path = self.saved.get(task)
        return files.hash_value(files.states([path])) if path else "none"

    def all_images(self) -> list[str]:
        return [*dict.fromkeys([*self.dataset.manifest["image"], *self._left_out()])]

    def why_not_offered(self, image: str) -> str:
        rows = self.dataset.manifest.query("image == @image")
        if rows.empty:
            return f"is left out of the data: {self._left_out()[image].lower()}"
        if (split := rows["split"].iloc[0]) != "train":
            return f"is in the {split} split, and nothing learns from held-out images"
        if any(task.image == image for task in self._own):
            return "is marked by your own annotations"
        return "has no class with anything to mark"

    def mask_counts(self) -> dict[str, int]:
        """Return how many training images of each class have a mask, from any source."""
        tasks = (task for task in [*self._own, *self.saved] if task not in self.blank)
        counts = Counter(task.label for task in tasks if not task.is_artefact)
        return {label: counts[label] for label in self.dataset.classes}

    def classes_without_evidence(self) -> set[str]:
        """Return the classes that have nothing to draw."""
        return self._closed | ({task.label for task in set(self.blank)} & self.open_classes())

    def open_classes(self) -> set[str]:
        """Return the classes that one empty mask would declare to have no evidence."""
        counts = self.mask_counts()
        return {label for label, count in counts.items() if self._learns_clear and not count}

    def preview(self, task: Task) -> np.ndarray:
        """Return the image at the small size that `convert` kept, which needs no decoding."""
        return self.dataset.images([task.row])[0][images.window(task.size, self.dataset.size)]

    def picture(self, task: Task) -> np.ndarray:
        """Return the upright image at `working_size`."""
        return self.fitted(task, _bounds(task))[images.window(task.size, _bounds(task))]

    def fitted(self, task: Task, size: Size) -> np.ndarray:
        index = None if task.image == task.file else int(task.image.rpartition("#")[2])
        with parsing(path := self.images / task.file):
            return images.decode(path, size)[index]

    def mask(self, task: Task, bounds: Size | None = None) -> np.ndarray:
        """Return the saved mask, or the user's own, scaled to fit; by default at `working_size`."""
        size = bounds or _bounds(task)
        if path := self.saved.get(task):
            with parsing(path):
                fitted = images.fit_mask(drawn.read(path), size)
        else:
            dataset = (self.dataset.of_artefacts() if task.is_artefact else self.dataset).at(size)
            plane = dataset.classes.index(task.label) if dataset.multilabel else 0
            fitted = dataset.masks([task.row])[0, plane]
        return fitted[images.window(task.size, size)]

    def save(self, task: Task, mask: np.ndarray, seen: str | None = None) -> None:
        """Save a boolean mask of `working_size` at the image's own size.

        Args:
            seen: The `version` that the writer means to replace.
        """
        if not mask.any() and (task.is_artefact or task.label not in self.open_classes()):
            raise DataError("Nothing is marked. Draw it, or skip the image.")
        with self._lock:
            self._check(task, seen)
            path = self.saved.get(task, self._folder / drawn.file_name(task.image, task.plane))
            drawn.save(path, stretch(mask, task.size), task.key, task.plane)
            self.saved[task] = path
            (self.blank.discard if mask.any() else self.blank.add)(task)

    def delete(self, task: Task, seen: str | None = None) -> None:
        with self._lock:
            self._check(task, seen)
            if path := self.saved.get(task):
                path.unlink(missing_ok=True)
                del self.saved[task]
                self.blank.discard(task)
                self.matches.pop(task.id, None)

    def note_match(self, task: Task, proposal: np.ndarray, mask: np.ndarray) -> None:
        proposal = stretch(proposal, mask.shape)
        with self._lock:
            self.matches[task.id] = float((proposal & mask).sum() / (proposal | mask).sum())
            files.write_json(self._matches_file, self.matches)

    def skip(self, task: Task) -> None:
        """Put a task last, in later sessions too."""
        with self._lock:
            self._skipped = [*(id for id in self._skipped if id != task.id), task.id]
            files.write_json(self._skips_file, self._skipped)

    def _check(self, task: Task, seen: str | None) -> None:
        """A second `jcnn annotate` in the same project may have saved the task, too."""
        if (path := self._folder / drawn.file_name(task.image, task.plane)).exists():
            self.saved.setdefault(task, path)
        if seen not in (None, self.version(task)):
            raise Conflict(f"The mask of {task.image} was changed in another tab.")

    def _left_out(self) -> dict[str, str]:
        return {
            p.subject: p.cause.text for p in self._problems if p.subject.lower().endswith(IMAGES)
        }

    def _find_saved(self, tasks: list[Task], problems: list[Problem]) -> dict[Task, Path]:
        names = [name for name, _ in inventory.walk(self._folder)] if self._folder.is_dir() else []
        everything = self.dataset.manifest[["image", "key", "labels"]].to_numpy()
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
    return np.array(grey) > 127


def _bounds(task: Task) -> Size:
    return min(task.size[0], LONGEST_SIDE), min(task.size[1], LONGEST_SIDE)
