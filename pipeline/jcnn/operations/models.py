"""Open a model that the user names, and audit it."""

import tempfile
from pathlib import Path

from jcnn import config, layout
from jcnn.config import Settings
from jcnn.data.batches import Source
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.device import choose_device
from jcnn.errors import DataError, JcnnError
from jcnn.evaluation.audit import Audit, run_audit
from jcnn.evaluation.material import answering, held_out_material
from jcnn.models.classifier import Classifier, load_model
from jcnn.operations import store
from jcnn.operations.project import find_project


def open_model(where: str | None) -> Classifier:
    """Load a model folder, an MLflow `models:/` or `runs:/` URI, or the project's guided model."""
    if where is None:
        return load_model(find_project() / layout.GUIDED)
    if not where.startswith(("models:/", "runs:/")):
        return load_model(Path(where).expanduser())
    outside = config.load()
    home = Path.cwd() if store.server_of(outside) else find_project()
    settings = outside if store.server_of(outside) else config.load(home / layout.PARAMS)
    with store.connect(settings, home):
        return download_model(where)


def download_model(uri: str) -> Classifier:
    """Load a model from the store that is connected."""
    import mlflow

    with tempfile.TemporaryDirectory() as folder:
        mlflow.artifacts.download_artifacts(uri, dst_path=folder)
        if (spec := next(Path(folder).rglob(layout.MODEL_SPEC), None)) is None:
            raise DataError(f"{uri} holds no jcnn model. Name one that jcnn published.")
        return load_model(spec.parent)


def audit_on_project(model: Classifier, home: Path) -> Audit:
    if not (home / layout.MASKS).is_dir():
        raise JcnnError(f"{home} has no masks yet. Run `dvc repro propagate`, or give --images.")
    settings = config.load(home / layout.PARAMS)
    dataset = Dataset(home / layout.DATASET, home / layout.CACHE)
    return _audit(model, settings, dataset, Evidence.load(home / layout.MASKS))


def audit_on_folders(model: Classifier, settings: Settings) -> Audit:
    """Convert the data and estimate its masks in a temporary folder, then audit on it."""
    from jcnn.data.intake.convert import convert, preflight
    from jcnn.training.propagation.propagate import propagate

    preflight(settings)
    with tempfile.TemporaryDirectory() as folder:
        converted, cache = Path(folder, "dataset"), Path(folder, "cache")
        convert(settings, converted, cache, Path(folder, "splits.csv"))
        dataset = Dataset(converted, cache)
        return _audit(model, settings, dataset, propagate(settings, dataset, cache))


def _audit(model: Classifier, settings: Settings, dataset: Dataset, evidence: Evidence) -> Audit:
    spec = model.spec
    if unknown := sorted(set(dataset.classes) - set(spec.classes)):
        raise DataError(
            f"The data has classes that the model lacks: {', '.join(unknown)}. "
            f"The model knows {', '.join(spec.classes)}."
        )
    device = choose_device(settings.train.device)
    material = held_out_material(Source(dataset, evidence, device))
    return run_audit([answering(model, dataset, device)], material)[0]
