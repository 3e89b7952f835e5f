"""Audit any model, on a folder of images or on a project's held-out ones."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from jcnn import layout
from jcnn.adapters.classes import for_data, matching
from jcnn.adapters.model import AnyModel
from jcnn.config import Settings
from jcnn.data import packing, selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.features import use_store
from jcnn.data.images import window
from jcnn.data.loader import Loader
from jcnn.data.parallel import in_threads
from jcnn.device import Device, choose_device, to_unit_range
from jcnn.errors import JcnnError
from jcnn.evaluation import assumptions, checks
from jcnn.evaluation.metrics import Scores, score_rows
from jcnn.intervals import rounded
from jcnn.progress import track
from jcnn.shortcuts.audit import Audit
from jcnn.shortcuts.effects import Effect
from jcnn.shortcuts.material import answering, run_swaps
from jcnn.shortcuts.mistakes import swap_with_mistakes
from jcnn.shortcuts.scan.findings import Scan
from jcnn.shortcuts.scan.sources import scan_dataset
from jcnn.shortcuts.whole_folder import as_one_split, estimate_masks


@dataclass(frozen=True, kw_only=True)
class ModelAudit(Audit):
    """An audit with the model's accuracy, and the scan's findings by their effect on it.

    Attributes:
        dataset: For a folder, its pixels last only as long as the conversion.
        notes: Where the masks came from, and what else a reader must know.
        mismatch: Why the model seems to be fed wrongly, if it does.
    """

    dataset: Dataset = field(repr=False)
    scores: Scores = field(repr=False)
    scan: Scan | None = field(repr=False)
    findings: list[Effect]
    description: list[str]
    notes: list[str]
    mismatch: str | None

    @property
    def accuracy(self) -> float | None:
        return rounded(self.scores.accuracy)

    def figures(self) -> dict[str, Any]:
        """Return what `--json` holds."""
        recalls = zip(self.dataset.classes, self.scores.recall, strict=True)
        return {
            **super().figures(),
            "reason": self.reason,
            "accuracy": self.accuracy,
            "accuracy_by_class": {name: rounded(recall) for name, recall in recalls},
            "accuracy_by_group": [
                {"label": name, "group": group, "accuracy": rounded(accuracy)}
                for (name, group), accuracy in self.scores.cells.items()
            ],
            "likely_mismatch": self.mismatch is not None,
            "findings": [
                one.finding.figures(self.dataset) | one.figures() for one in self.findings
            ],
            "not_checked": list(self.untested),
        }


def on_project(model: AnyModel, home: Path, settings: Settings) -> ModelAudit:
    if not (home / layout.MASKS).is_dir():
        raise JcnnError(f"{home} has no masks yet. Run `dvc repro propagate`, or give --images.")
    device = choose_device(settings.train.device)
    evidence = Evidence.load(home / layout.MASKS)
    dataset = Dataset(home / layout.DATASET, home / layout.CACHE)
    dataset.folder = home / dataset.folder
    model, rows = _prepared(model, dataset, device), selection.split_rows(dataset, "test")
    said, scores = _test(model, dataset, rows, device)
    loader = Loader(dataset.at(evidence.size, model.grey_scale), evidence, device)
    answer = answering(model, loader.dataset, device)
    (audit,) = run_swaps([answer], loader)
    scan = Scan.load(home / layout.SCAN) if (home / layout.SCAN).exists() else None
    found = checks.effects_on_held_out(answer, said, scan, loader, audit) if scan else []
    return _conclude(model, dataset, audit, scores, scan, found, evidence.summary.sentences())


def on_folders(model: AnyModel, settings: Settings, dataset: Dataset) -> ModelAudit:
    """Audit on all images of a data set that was converted with these settings."""
    device, dataset = choose_device(settings.train.device), as_one_split(dataset)
    model = _prepared(model, dataset, device)
    said, scores = _test(model, dataset, np.arange(len(dataset)), device)

    masks = estimate_masks(settings, dataset)
    loader = Loader(dataset.at(masks.evidence.size, model.grey_scale), masks.evidence, device)
    answer = answering(model, loader.dataset, device)
    (audit,) = run_swaps([answer], loader)
    if not audit.uses_shortcut and (check := swap_with_mistakes(answer, said, loader)):
        audit = replace(audit, others=(*audit.others, masks.trust(check)))
    audit = replace(audit, swap=masks.trust(audit.swap))

    scan = scan_dataset(settings, dataset)
    found = checks.effects_on_all(model, said, scan, loader, audit, masks)
    return _conclude(model, dataset, audit, scores, scan, found, masks.notes)


def _prepared(model: AnyModel, dataset: Dataset, device: Device) -> AnyModel:
    model = for_data(model, dataset.classes, multilabel=dataset.multilabel).eval()
    model.place(device)
    if model.is_jcnn:
        use_store(model.network, dataset.cache_dir, device)
    return assumptions.try_usual(
        model, dataset, lambda one, rows: _predict(one, dataset, rows, device).numpy()
    )


def _test(
    model: AnyModel, dataset: Dataset, rows: np.ndarray, device: Device
) -> tuple[np.ndarray, Scores]:
    """Return the answers to the images as they are, in the data's classes, and their scores."""
    same = matching(model.classes, dataset.classes)
    probabilities = _predict(model, dataset, rows, device)
    said = model.decide(probabilities).numpy() @ same
    return said, score_rows(said, probabilities.numpy() @ same, dataset, rows)


def _conclude(
    model: AnyModel,
    dataset: Dataset,
    audit: Audit,
    scores: Scores,
    scan: Scan | None,
    found: list[Effect],
    notes: list[str],
) -> ModelAudit:
    audit = checks.complete(audit, scan, found, scores)
    # A model that follows the background is fed rightly, however badly it scores.
    mismatch = None if audit.swap.shortcut else assumptions.judge_accuracy(scores, model, dataset)
    if mismatch:
        audit = replace(audit, others=(mismatch, *audit.others))
    if (more := len(model.classes) - len(dataset.classes)) > 0:
        notes = [*notes, f"The data lacks {more} of the model's classes; such an answer is wrong."]
    return ModelAudit(
        **vars(audit),
        dataset=dataset,
        scores=scores,
        scan=scan,
        findings=found,
        description=model.description(),
        notes=notes,
        mismatch=mismatch.reason if mismatch else None,
    )


def _predict(model: AnyModel, dataset: Dataset, rows: np.ndarray, device: Device) -> Tensor:
    """Return the probabilities for images read from their files, and not at a shared size."""
    table = dataset.manifest.iloc[rows]

    def read(places: np.ndarray) -> list[np.ndarray]:
        first = table.iloc[places[0]]
        own = int(first["height"]), int(first["width"])
        size = model.preprocessing.reading_size(own)
        path = dataset.folder / first["file"]
        by_key = packing.decode_by_key(path, first["file_hash"], size, model.grey_scale)
        return [by_key[key][window(own, size)].copy() for key in table["key"].iloc[places]]

    by_file = list(table.groupby("file", sort=False).indices.values())

    def pictures() -> Iterator[Tensor]:
        for slices in track(in_threads(read, by_file), "Classifying", len(by_file)):
            yield from (to_unit_range(device.upload(one[None]))[0] for one in slices)

    return model.infer(pictures(), device)[torch.from_numpy(np.concatenate(by_file).argsort())]
