"""Carry out one cell. Local processes and Ray workers call the same function."""

import os
from pathlib import Path

from filelock import FileLock

from jcnn import device, files, layout
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.evaluation.evaluate import evaluate
from jcnn.evaluation.robustness import measure_robustness
from jcnn.intervals import rounded
from jcnn.masks.propagate import drawn_evidence, propagate
from jcnn.models.classifier import Classifier
from jcnn.plan import MasksPlan, Plan
from jcnn.report.gallery import heatmap_strip
from jcnn.studies.cells import FIGURES, ROBUSTNESS, Cell
from jcnn.training.calibrate import calibrate
from jcnn.training.train import train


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

    assert cell.plan and cell.yardstick  # noqa: PT018 - only an experiment lacks them.
    dataset = Dataset(cell.data, cell.home / layout.CACHE, cell.plan.guided.size)
    model, yardstick = _model(cell, cell.plan, dataset), _masks(cell, cell.yardstick, dataset)
    evaluation = evaluate(cell.settings, cell.plan, dataset, yardstick, model, model)
    with files.atomic(cell.folder / "heatmaps.png") as draft:
        heatmap_strip(model, evaluation.loader).save(draft)
    if cell.robustness:
        files.write_json(cell.folder / ROBUSTNESS, measure_robustness(model, evaluation.loader))
    figures, result = evaluation.metrics()["guided"], evaluation.guided
    estimates = {"accuracy": result.scores.accuracy, "swapped_accuracy": result.audit.other_class}
    for name, one in estimates.items():
        figures |= {
            f"{name}_low": rounded(one and one.low),
            f"{name}_high": rounded(one and one.high),
        }
    files.write_json(cell.folder / FIGURES, figures | {"test_images": len(evaluation.rows)})


def _model(cell: Cell, plan: Plan, dataset: Dataset) -> Classifier:
    """Train once for all the cells whose plans say the same."""
    folder = cell.shared / "models" / plan.guided.key
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            train(plan.guided, dataset, _guidance(cell, plan, dataset)).save(folder)
            _share(folder / layout.FROZEN_WEIGHTS, cell.shared / "backbones")
    recall = cell.settings.train.recall
    calibrate(folder, cell.model, dataset, plan.guided, plan.masks.no_evidence, recall)
    return Classifier.load(cell.model)


def _share(weights: Path, pool: Path) -> None:
    """Keep frozen weights on disk once, not once a cell."""
    if weights.exists():
        if (pooled := pool / files.hash_file(weights)).exists():
            source, target = pooled, weights
        else:
            source, target = weights, pooled
        with files.atomic(target) as draft:
            files.link_or_copy(source, draft)


def _guidance(cell: Cell, plan: Plan, dataset: Dataset) -> Evidence | None:
    if (guidance := plan.guided.guidance) is None:
        return None
    if guidance.propagate or guidance.swap:
        return _masks(cell, plan.masks, dataset)
    return drawn_evidence(plan.masks, dataset)


def _masks(cell: Cell, plan: MasksPlan, dataset: Dataset) -> Evidence:
    """Estimate masks once for all the cells that would get the same."""
    folder = cell.shared / "masks" / plan.key
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            propagate(plan, dataset).save(folder)
    return Evidence.load(folder)
