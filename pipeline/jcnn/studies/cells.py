"""From a study to its cells, each named by the hash of its plan."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jcnn import config, files, layout
from jcnn.config import Settings
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.errors import DataError, SettingsError
from jcnn.plan import MasksPlan, Plan
from jcnn.planning.make import make_plan
from jcnn.planning.origin import code_hash
from jcnn.studies import datasets
from jcnn.studies.definition import Experiment, Study
from jcnn.versions import library_versions

MOST_CELLS = 10_000
EACH_CLASS, MOST_CLASSES = "each", 5
SIZE, MASKS, MASK_CLASSES = "data.train_size", "data.mask_count", "data.mask_classes"
ALL_MASKS = {SIZE: None, MASKS: None, MASK_CLASSES: None, "data.mask_kind": "exact"}
BASELINE = "baseline"
WORKER = "jcnn.studies.cell"
FIGURES, ROBUSTNESS = "figures.json", "robustness.json"
GUIDANCE = ("method", "alpha", "guidance.", "data.mask_")  # Settings, by how their keys begin.


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One setting of the varied keys, with one seed. It holds all that a worker needs.

    Attributes:
        folder: Where its outcome is kept. Cells that would do the same work share one.
        data: The converted data set, or an experiment's source.
        is_reference: Whether it is the baseline model that jcnn adds to compare the others with.
        yardstick: The masks that every cell of the study is judged by.
    """

    varied: dict[str, Any]
    settings: Settings
    folder: Path
    home: Path
    data: Path
    plan: Plan | None = None
    yardstick: MasksPlan | None = None
    is_reference: bool = False
    robustness: bool = False
    experiment: Experiment | None = None
    quick: bool = False

    @property
    def guided(self) -> bool:
        return self.plan is not None and self.plan.guided.guidance is not None

    @property
    def shared(self) -> Path:
        """The folder of the masks and models that cells have in common."""
        return self.folder.parents[1]

    @property
    def variant(self) -> str:
        return f"{BASELINE * self.is_reference} {_variant(self.varied)}".strip()

    @property
    def name(self) -> str:
        return f"{self.variant} seed={self.settings.seed}".strip()

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def outcomes(self) -> list[Path]:
        return [self.folder / name for name in (FIGURES, ROBUSTNESS)[: 1 + self.robustness]]

    @property
    def finished(self) -> bool:
        return all(path.exists() for path in self.outcomes)

    def figures(self) -> dict[str, Any]:
        return {k: v for path in self.outcomes for k, v in files.read_json(path).items()}


def spell(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "all" if value is None else str(value)


def list_cells(study: Study) -> list[Cell]:
    """Return the cells, having converted any data that they need."""
    if study.definition.experiment:
        return _experiment_cells(study)
    project, opened = config.load(layout.PARAMS), dict[str, tuple[Path, Dataset]]()

    def data_of(settings: Settings) -> tuple[Path, Dataset]:
        if (key := files.hash_value(datasets.conversion(settings))) not in opened:
            folder = datasets.converted(settings, project).resolve()
            opened[key] = folder, Dataset(folder, layout.cache())
        return opened[key]

    vary = _fitted(study, data_of(study.settings())[1])
    if (count := len(study.seeds) * math.prod(map(len, vary.values()))) > MOST_CELLS:
        raise SettingsError(f"{study.file} has {count:,} cells. Keep it to {MOST_CELLS:,}.")
    cells = []
    for seed, varied in itertools.product(study.seeds, _variants(vary)):
        baseline = {} if varied.keys() == vary.keys() else {"method": "cnn"}
        settings = study.settings({**varied, **baseline, "seed": seed})
        folder, dataset = data_of(settings)
        on_data = {key: value for key, value in varied.items() if key.startswith("data.")}
        try:
            plan = make_plan(settings, dataset)
        except SettingsError as error:
            raise SettingsError(f"{study.file}, with {_variant(varied)}: {error}") from None
        judged = {**on_data, **ALL_MASKS, "data.size": list(plan.guided.size)}
        yardstick = make_plan(study.settings(judged), dataset).masks
        # The yardstick is for evaluation, and the last two are all else that the figures follow.
        work = [plan.guided.key, yardstick.key, settings.train.recall, code_hash(WORKER)]
        cells.append(
            Cell(
                varied=varied,
                is_reference=bool(baseline),
                settings=settings,
                folder=_folder(work),
                home=layout.home(),
                data=folder,
                plan=plan,
                yardstick=yardstick,
                robustness=study.definition.robustness,
            )
        )
    if not any(cell.guided for cell in cells) and _compares_guidance(vary):
        raise DataError(
            f"{study.file} compares kinds of guidance, but every cell would be a plain CNN. "
            "Use a method other than cnn, and name masks in data.annotations or draw them with "
            "`jcnn annotate`."
        )
    return list({cell.name: cell for cell in cells}.values())


def _variants(vary: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Return every combination. If none of them is unguided, add those without guidance's keys."""
    grids = [vary]
    if (
        _compares_guidance(vary)
        and "cnn" not in vary.get("method", [])
        and 0 not in vary.get(MASKS, [])
    ):
        grids.append({key: values for key, values in vary.items() if not key.startswith(GUIDANCE)})
    return [
        dict(zip(one, values, strict=True))
        for one in grids
        for values in itertools.product(*one.values())
    ]


def _variant(varied: dict[str, Any]) -> str:
    return " ".join(f"{key}={spell(value)}" for key, value in varied.items())


def _compares_guidance(vary: dict[str, list[Any]]) -> bool:
    return any(key.startswith(GUIDANCE) and len(values) > 1 for key, values in vary.items())


def _fitted(study: Study, dataset: Dataset) -> dict[str, list[Any]]:
    """Return the varied values, with `each` spelled out and the counts scaled to the data."""
    vary = dict(study.definition.vary)
    if EACH_CLASS in (wanted := vary.get(MASK_CLASSES, [])):
        drawn = dataset.targets[selection.drawn_training_rows(dataset)].sum(0)
        most = sorted(np.argsort(-drawn, kind="stable")[:MOST_CLASSES])
        each = [[dataset.classes[column]] for column in most if drawn[column]]
        vary[MASK_CLASSES] = [*each, *(value for value in wanted if value != EACH_CLASS)]
    if not study.definition.scale_to_fit:
        return vary
    classes, smallest = len(dataset.classes), study.settings()
    if SIZE in vary:
        images = len(selection.split_rows(dataset, "train"))
        fewest = max(selection.fewest_images(dataset, seed) for seed in study.seeds)
        vary[SIZE] = _scaled(vary[SIZE], images, fewest)
        smallest = study.settings({SIZE: min(filter(None, vary[SIZE]), default=None)})
    if MASKS in vary:  # Every size must hold the largest count.
        rows = selection.training_rows(dataset, smallest)
        masks = int(selection.has_drawn_mask(dataset)[rows].sum())
        vary[MASKS] = _scaled(vary[MASKS], masks, fewest=max(1, min(classes, masks // 3)))
    return vary


def _scaled(counts: list[int | None], most: int, fewest: int) -> list[int | None]:
    """Shrink counts in proportion until they fit, and keep them apart where there is room."""
    wanted = sorted({int(count) for count in counts if count})
    if not wanted or not most or wanted[-1] <= most:
        return counts
    scaled, floor = {}, min(fewest, max(1, most - len(wanted) + 1))
    for place, count in enumerate(wanted):
        ceiling = max(1, most - (len(wanted) - 1 - place))
        scaled[count] = min(max(round(count * most / wanted[-1]), floor), ceiling)
        floor = scaled[count] + 1
    return [scaled[int(count)] if count else count for count in counts]


def _experiment_cells(study: Study) -> list[Cell]:
    base, experiment = study.settings(), study.definition.experiment
    source = base.study.mnist if experiment == "ace-digits" else layout.PETS
    if not source.is_dir():
        raise DataError(f"{source} is missing. Put MNIST's IDX files there, or set study.mnist.")
    code = code_hash(WORKER), library_versions()
    work = [experiment, study.quick, code, files.hash_folder(source)]
    return [
        Cell(
            varied={},
            settings=study.settings({"seed": seed}),
            folder=_folder([work, seed]),
            home=layout.home(),
            data=source.resolve(),
            experiment=experiment,
            quick=study.quick,
        )
        for seed in study.seeds
    ]


def _folder(work: Any) -> Path:
    return layout.study_cache() / "cells" / files.hash_value(work)
