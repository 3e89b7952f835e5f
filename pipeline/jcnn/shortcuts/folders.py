"""Audit a model on a project's held-out images, or on other folders."""

import tempfile
from pathlib import Path

from jcnn import config, layout
from jcnn.config import Settings
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.features import use_store
from jcnn.data.source import Source
from jcnn.device import choose_device
from jcnn.errors import DataError, JcnnError
from jcnn.models.classifier import Classifier
from jcnn.shortcuts.audit import Audit, run_audit
from jcnn.shortcuts.material import answering, held_out_material


def audit_on_project(model: Classifier, home: Path) -> Audit:
    if not (home / layout.MASKS).is_dir():
        raise JcnnError(f"{home} has no masks yet. Run `dvc repro propagate`, or give --images.")
    settings = config.load(home / layout.PARAMS)
    dataset = Dataset(home / layout.DATASET, home / layout.CACHE)
    return _audit(model, settings, dataset, Evidence.load(home / layout.MASKS))


def audit_on_folders(model: Classifier, settings: Settings) -> Audit:
    """Convert the data and estimate its masks in a temporary folder, then audit on it."""
    from jcnn.intake.convert import convert, preflight
    from jcnn.masks.propagate import propagate
    from jcnn.planning.make import make_plan

    preflight(settings)
    with tempfile.TemporaryDirectory() as folder:
        converted, cache = Path(folder, "dataset"), Path(folder, "cache")
        convert(settings, converted, cache, Path(folder, "splits.csv"))
        dataset = Dataset(converted, cache)
        evidence = propagate(make_plan(settings, dataset).masks, dataset)
        return _audit(model, settings, dataset, evidence)


def _audit(model: Classifier, settings: Settings, dataset: Dataset, evidence: Evidence) -> Audit:
    spec = model.spec
    if unknown := sorted(set(dataset.classes) - set(spec.classes)):
        raise DataError(
            f"The data has classes that the model lacks: {', '.join(unknown)}. "
            f"The model knows {', '.join(spec.classes)}."
        )
    device = choose_device(settings.train.device)
    dataset = dataset.at(evidence.size, spec.grey_scale)
    use_store(model, dataset.cache_dir, device)
    material = held_out_material(Source(dataset, evidence, device))
    return run_audit([answering(model, dataset, device)], material)[0]
