"""Copy a finished run from its files into MLflow. The files stay the record."""

import os
import subprocess
import time
import warnings
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jcnn import files, layout
from jcnn.config import Settings
from jcnn.errors import JcnnError
from jcnn.operations import store

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Metric

KEY_TAG = "jcnn.run_key"
LONGEST_VALUE = 6000  # MLflow's limit. The run's params.yaml has every value whole.
MODELS = {"guided": layout.GUIDED, "baseline": layout.PLAIN}
SERVING_NEEDS = "numpy pandas pillow pydantic pyyaml rich safetensors timm torch torchvision"


def publish(settings: Settings, home: Path) -> tuple[str, bool]:
    """Log the run in the working directory. Return its name, and whether it was new."""
    params = params_of(settings)
    metrics = files.read_json(layout.METRICS)
    outcome = [metrics, *(files.hash_folder(folder) for folder in MODELS.values())]
    key = files.hash_value([params, outcome])

    with store.connect(settings, home) as client, store.lock(home, "publish"):
        experiment = experiment_id(client, settings, home)
        for run in client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{key}'"):
            if run.info.status == "FINISHED":
                return run.info.run_name, False
            client.delete_run(run.info.run_id)  # A publish that was cut short.

        import mlflow

        name = os.environ.get("DVC_EXP_NAME") or f"{settings.method}-{key[:6]}"
        tags = {KEY_TAG: key, **_origin(), **_verdicts(metrics)}
        with mlflow.start_run(experiment_id=experiment, run_name=name, tags=tags) as run:
            mlflow.log_params(params)
            client.log_batch(run.info.run_id, metrics=metrics_of(metrics, MODELS))
            for path in (layout.REPORT, layout.METRICS):
                mlflow.log_artifact(str(path))
            mlflow.log_text(store.without_password(layout.PARAMS.read_text("utf-8")), "params.yaml")
            _log_model(settings.tracking.model)
    return name, True


def params_of(settings: Settings) -> dict[str, str]:
    """Return every setting as an MLflow param, under its dotted key."""
    return {
        key: store.without_password(str(value))[:LONGEST_VALUE]
        for key, value in settings.flat().items()
    }


def metrics_of(metrics: Mapping[str, Any], models: Mapping[str, Path]) -> list["Metric"]:
    """Return metrics.json's figures, and the curves of model folders by role, for `log_batch`."""
    from mlflow.entities import Metric

    now = int(time.time() * 1000)
    return [Metric(name, float(value), now, step) for name, value, step in _points(metrics, models)]


def experiment_id(client: "MlflowClient", settings: Settings, home: Path) -> str:
    """Return the id of the project's experiment, which is created on first use."""
    name = settings.tracking.experiment
    if found := client.get_experiment_by_name(name):
        if found.lifecycle_stage != "active":
            raise JcnnError(
                f"The MLflow experiment {name} was deleted. Restore it, or set tracking.experiment."
            )
        return found.experiment_id
    # Left to itself, a database store puts artifacts in a temporary experiment's folder.
    served = (store.server_of(settings) or "").startswith(("http", "databricks"))
    return client.create_experiment(name, None if served else (home / store.ARTIFACTS).as_uri())


def _origin() -> dict[str, str]:
    head = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True)
    stamp = files.read_json(layout.STAMP)
    return {
        "mlflow.source.git.commit": head.stdout.strip() if head.returncode == 0 else "",
        "mlflow.source.name": "dvc repro",
        "data_hash": files.read_json(layout.GUIDED / layout.MODEL_SPEC)["data_hash"],
        "jcnn.version": stamp["version"],
        "jcnn.source_hash": stamp["source"],
    }


def _verdicts(metrics: dict[str, Any]) -> dict[str, str]:
    words = {True: "true", False: "false", None: "cannot tell"}
    return {f"{role}.uses_shortcut": words[metrics[role]["uses_shortcut"]] for role in MODELS}


def _points(
    metrics: Mapping[str, Any], models: Mapping[str, Path]
) -> Iterator[tuple[str, float, int]]:
    for section, figures in metrics.items():
        known = {name: value for name, value in figures.items() if value is not None}
        yield from ((f"{section}.{name}", value, 0) for name, value in known.items())
    for role, folder in models.items():
        for check in files.read_json(folder / layout.MODEL_SPEC)["history"]:
            step = check.pop("step")
            yield from ((f"curves/{role}.{name}", value, step) for name, value in check.items())


def _log_model(name: str) -> None:
    """Log the guided model with jcnn's own source, so that it loads wherever torch does."""
    import mlflow
    from mlflow.types import ColSpec, Schema

    package = Path(__file__).parents[1]
    versions = {need: metadata.version(need).partition("+")[0] for need in SERVING_NEEDS.split()}
    warnings.filterwarnings("ignore", ".*An input example was not provided")
    mlflow.pyfunc.log_model(
        name="model",
        python_model=str(package / "operations" / "pyfunc.py"),
        artifacts={"model": str(layout.GUIDED)},
        code_paths=[str(package)],
        signature=mlflow.models.ModelSignature(Schema([ColSpec("binary", "image")])),
        pip_requirements=[f"{need}=={version}" for need, version in versions.items()],
        registered_model_name=name,
    )
