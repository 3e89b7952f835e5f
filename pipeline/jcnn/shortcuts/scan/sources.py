"""Scan a project's data set, or folders that belong to no project."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jcnn.config import Settings
from jcnn.data.dataset import Dataset
from jcnn.device import choose_device
from jcnn.errors import DataError
from jcnn.intake import output, spare_columns
from jcnn.intake.account import Account
from jcnn.intake.convert import convert, preflight
from jcnn.intake.problems import WRONG_LABELS, Cause, Problem, describe
from jcnn.masks.object_finder import ObjectFinder
from jcnn.plan import Size, WholeLook
from jcnn.planning import recipes
from jcnn.planning.backbones import DINO_SMALL
from jcnn.planning.make import make_plan
from jcnn.planning.size import choose_size
from jcnn.shortcuts.scan.findings import Scan
from jcnn.shortcuts.scan.run import scan


def scan_dataset(settings: Settings, dataset: Dataset) -> Scan:
    """Scan a data set that `convert` made with these settings."""
    size, look = first_look(settings, dataset)
    dataset = dataset.at(size)
    finder = ObjectFinder(look, dataset, choose_device(settings.train.device)) if look else None
    return scan(dataset, spare_columns.read(settings, dataset.cache_dir), finder)


def first_look(settings: Settings, dataset: Dataset) -> tuple[Size, WholeLook | None]:
    """Return the plan's input size and look, whose features all steps then share.

    Where the plan has none, return those for objects, but no look that the settings keep from
    being downloaded.
    """
    masks, model = make_plan(settings, dataset).masks, settings.model
    if masks.look:
        return masks.size, masks.look
    size, _ = choose_size(settings, dataset, "two-looks", None)
    is_online = model.pretrained and not model.from_folder and model.mask_backbone == "auto"
    return size, recipes.first_look("two-looks", DINO_SMALL, size) if is_online else None


@contextmanager
def converted(settings: Settings) -> Iterator[tuple[Dataset, Account]]:
    """Read the settings' folders into a temporary data set, and say how they were understood."""
    preflight(settings)
    with tempfile.TemporaryDirectory() as folder:
        out, cache = Path(folder, "dataset"), Path(folder, "cache")
        convert(settings, out, cache, Path(folder, "splits.csv"))
        dataset = Dataset(out, cache)
        faults = [problem for problem in output.read_problems(out) if problem.cause in WRONG_LABELS]
        if len(dataset.classes) < 2:
            faults.append(Problem(Cause.TOO_FEW_CLASSES, f"only {''.join(dataset.classes)}"))
        if faults:
            raise DataError(f"{settings.data.images} cannot be scanned.\n{describe(faults)}")
        account = output.read_account(out)
        yield dataset, {topic: lines for topic, lines in account.items() if topic != "Splits"}
