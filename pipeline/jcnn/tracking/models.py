"""Open a model that the user names."""

import tempfile
from pathlib import Path

from jcnn import config, layout
from jcnn.errors import DataError
from jcnn.models.classifier import Classifier
from jcnn.project.lifecycle import find_project
from jcnn.tracking import store


def open_model(where: str | None) -> Classifier:
    """Load a model folder, an MLflow `models:/` or `runs:/` URI, or the project's guided model."""
    if where is None:
        return Classifier.load(find_project() / layout.GUIDED)
    if not where.startswith(layout.MODEL_URIS):
        return Classifier.load(Path(where).expanduser())
    settings, home = config.load(), Path.cwd()
    if not store.server_of(settings):  # With MLFLOW_TRACKING_URI, no project is needed.
        home = find_project()
        settings = config.load(home / layout.PARAMS)
    with store.connect(settings, home):
        return download_model(where)


def download_model(uri: str) -> Classifier:
    """Load a model from the store that is connected."""
    import mlflow

    with tempfile.TemporaryDirectory() as folder:
        mlflow.artifacts.download_artifacts(uri, dst_path=folder)
        if (spec := next(Path(folder).rglob(layout.MODEL_SPEC), None)) is None:
            raise DataError(f"{uri} holds no jcnn model. Name one that jcnn published.")
        return Classifier.load(spec.parent)
