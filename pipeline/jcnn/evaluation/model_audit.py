"""Audit any model, on a folder of images or on a project's held-out ones."""

from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from jcnn import config, layout
from jcnn.adapters.classes import for_data, matching
from jcnn.adapters.model import AnyModel
from jcnn.config import Settings
from jcnn.data import packing, selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.features import use_store
from jcnn.data.images import decode, window
from jcnn.data.source import Source
from jcnn.data.threads import in_threads
from jcnn.device import Device, choose_device, to_unit_range
from jcnn.errors import DataError, JcnnError
from jcnn.evaluation import assumptions, checks
from jcnn.evaluation.metrics import Scores, score_rows
from jcnn.intervals import rounded
from jcnn.progress import track
from jcnn.shortcuts.audit import Audit, Material, run_audit
from jcnn.shortcuts.effects import Effect
from jcnn.shortcuts.material import answering, held_out_material, whole_material
from jcnn.shortcuts.scan.findings import Scan


@dataclass(frozen=True, kw_only=True)
class ModelAudit(Audit):
    """An audit with the model's accuracy, and the scan's findings by their effect on it.

    Attributes:
        dataset: Its manifest stays readable, though its pixels may be gone.
        rows: Those that were scored.
        notes: How the model was read, and where the masks came from.
        mismatch: Why the model seems to be fed wrongly, if it does.
    """

    dataset: Dataset = field(repr=False)
    rows: np.ndarray = field(repr=False)
    scores: Scores = field(repr=False)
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


def on_project(model: AnyModel, home: Path) -> ModelAudit:
    if not (home / layout.MASKS).is_dir():
        raise JcnnError(f"{home} has no masks yet. Run `dvc repro propagate`, or give --images.")
    device = choose_device(config.load(home / layout.PARAMS).train.device)
    evidence = Evidence.load(home / layout.MASKS)
    with chdir(home):  # The data set names its images from there.
        dataset = Dataset(home / layout.DATASET, home / layout.CACHE)
        rows = selection.split_rows(dataset, "test")
        model = _prepared(model, dataset, device)
        source = Source(dataset.at(evidence.size, model.grey_scale), evidence, device)
        scan = Scan.load(layout.SCAN) if layout.SCAN.exists() else None
        return _audit(model, source, held_out_material(source), scan, rows)


def _prepared(model: AnyModel, dataset: Dataset, device: Device) -> AnyModel:
    if len(dataset.classes) < 2:
        raise DataError(
            f"An audit needs two classes, and {dataset.folder} has {', '.join(dataset.classes)} "
            "alone. Put the images in one folder a class, or give --labels."
        )
    model = for_data(model, dataset.classes, multilabel=dataset.multilabel).eval()
    model.place(device)
    if model.is_jcnn:
        use_store(model.network, dataset.cache_dir, device)
    return assumptions.try_usual(
        model, dataset, lambda one, rows: _predict(one, dataset, rows, device).numpy()
    )


def _audit(
    model: AnyModel, source: Source, material: Material, scan: Scan | None, rows: np.ndarray
) -> ModelAudit:
    dataset, device = source.dataset, source.device
    same = matching(model.classes, dataset.classes)
    probabilities = _predict(model, dataset, rows, device)
    said = model.decide(probabilities).numpy()
    scores = score_rows(said @ same, probabilities.numpy() @ same, dataset, rows)

    answer = answering(model, dataset, device)
    (swap,) = run_audit([answer], material)
    if scan is None:
        found = []
    elif len(rows) == len(dataset):
        found = checks.effects_on_all(answer, said @ same, scan, source)
    else:
        found = checks.effects_on_held_out(answer, said @ same, scan, source, swap)
    audit, notes = checks.complete(swap, scan, found, scores), source.evidence.summary.sentences()
    if mismatch := assumptions.judge_accuracy(scores, model, dataset):
        audit = replace(audit, others=(mismatch, *audit.others))
    if unused := int((~same.any(1)).sum()):
        notes.append(
            f"The model knows {unused} more classes than the data has. It gave one of them to "
            f"{said[:, ~same.any(1)].any(1).sum()} images."
        )
    return ModelAudit(
        **vars(audit),
        dataset=dataset,
        rows=rows,
        scores=scores,
        findings=found,
        description=model.description(),
        notes=notes,
        mismatch=mismatch.reason if mismatch else None,
    )


def _predict(model: AnyModel, dataset: Dataset, rows: np.ndarray, device: Device) -> Tensor:
    """Return the probabilities for images read from their files, and not from a shared canvas."""
    table = dataset.manifest.iloc[rows]

    def read(places: np.ndarray) -> list[np.ndarray]:
        first = table.iloc[places[0]]
        own = int(first["height"]), int(first["width"])
        size = model.preprocessing.reading_size(own)
        slices = decode(dataset.folder / first["file"], size, model.grey_scale)
        by_key = {packing.slice_key(first["file_hash"], at): one for at, one in slices.items()}
        return [by_key[key][window(own, size)].copy() for key in table["key"].iloc[places]]

    by_file = list(table.groupby("file", sort=False).indices.values())

    def pictures() -> Iterator[Tensor]:
        for slices in track(in_threads(read, by_file), "Classifying", len(by_file)):
            yield from (to_unit_range(device.upload(one[None]))[0] for one in slices)

    return model.infer(pictures(), device)[torch.from_numpy(np.concatenate(by_file).argsort())]
