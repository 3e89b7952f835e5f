"""Carry out one cell. Local processes and Ray workers call the same function."""

import os
from pathlib import Path

from filelock import FileLock

from jcnn import device, files, layout
from jcnn.config import Settings
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.source import Source
from jcnn.evaluation.evaluate import evaluate
from jcnn.evaluation.robustness import measure_robustness
from jcnn.intervals import rounded
from jcnn.masks.propagate import drawn_evidence, propagate, rows_that_matter
from jcnn.models.classifier import Classifier, load_model
from jcnn.report.gallery import heatmap_strip
from jcnn.studies.cells import FIGURES, ROBUSTNESS, Cell, masks_recipe
from jcnn.training.train import is_guided, train


def run_cell(cell: Cell) -> None:
    """Write what the cell's folder still lacks. Each file appears whole, the figures last."""
    os.chdir(cell.home)
    device.keep_freed_memory()
    if cell.experiment:
        from jcnn.studies.attribution import digits, imagenet

        run = {"ace-digits": digits.run, "ace-imagenet": imagenet.run}[cell.experiment]
        figures = run(cell.data, cell.folder, seed=cell.settings.seed, quick=cell.quick)
        files.write_json(cell.folder / FIGURES, figures)
        return

    dataset = Dataset(cell.data, cell.home / layout.CACHE)
    model, yardstick = _model(cell, dataset), _masks(cell, cell.yardstick, dataset)
    source = Source(dataset, yardstick, device.choose_device(cell.settings.train.device))
    if not (cell.folder / FIGURES).exists():
        evaluation = evaluate(cell.settings, dataset, yardstick, model, model)
        with files.atomic(cell.folder / "heatmaps.png") as draft:
            heatmap_strip(model, source).save(draft)
        accuracy = evaluation.guided.scores.accuracy
        interval = {
            "accuracy_low": rounded(accuracy and accuracy.low),
            "accuracy_high": rounded(accuracy and accuracy.high),
            "test_images": len(evaluation.rows),
        }
        files.write_json(cell.folder / FIGURES, evaluation.metrics()["guided"] | interval)
    if cell.robustness:
        files.write_json(cell.folder / ROBUSTNESS, measure_robustness(model, source))


def _model(cell: Cell, dataset: Dataset) -> Classifier:
    if not cell.model.exists():
        evidence, cache = _guidance(cell, dataset), cell.home / layout.CACHE
        train(cell.settings, dataset, evidence, cache=cache, stamp=cell.stamp).save(cell.model)
    return load_model(cell.model)


def _guidance(cell: Cell, dataset: Dataset) -> Evidence | None:
    """Return the masks to train with, or None where the pipeline would train a plain model."""
    if not cell.guided:
        return None
    settings = cell.settings
    estimates = settings.guidance.propagate or settings.guidance.swap
    evidence = _masks(cell, settings, dataset) if estimates else drawn_evidence(settings, dataset)
    return evidence if is_guided(settings, evidence) else None


def _masks(cell: Cell, settings: Settings, dataset: Dataset) -> Evidence:
    """Estimate masks once for all the cells that would get the same."""
    rows = [selection.mask_rows(dataset, settings), rows_that_matter(settings, dataset)]
    data = [dataset.data_hash, dataset.size, dataset.manifest["key"].tolist()]
    key = files.hash_value(
        [data, [part.tolist() for part in rows], masks_recipe(settings), cell.stamp]
    )
    folder: Path = cell.folder.parents[1] / "masks" / key
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            propagate(settings, dataset, cell.home / layout.CACHE).save(folder)
    return Evidence.load(folder)
