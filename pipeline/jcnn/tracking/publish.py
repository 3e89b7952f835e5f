"""Copy a finished run from its files into MLflow. The files stay the record."""

import os
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jcnn import config, files, layout
from jcnn.config import Settings
from jcnn.errors import JcnnError
from jcnn.project import git, history
from jcnn.project.lifecycle import project_id
from jcnn.tracking import store
from jcnn.tracking.ledger import Ledger
from jcnn.tracking.receipts import Receipt
from jcnn.tracking.registry import KEY_TAG, PROJECT_TAG, WEIGHTS_TAG, Registry, Version

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Metric

COMMIT_TAG = "mlflow.source.git.commit"
LONGEST_VALUE = 6000  # MLflow's limit. The run's params.yaml has every value whole.
MODELS = {"guided": layout.GUIDED, "baseline": layout.PLAIN}
RUN_FILES = (layout.PARAMS, layout.METRICS, layout.REPORT, layout.STAMP, *MODELS.values())
SERVING_NEEDS = (
    "imagecodecs numpy pandas pillow pydantic pyyaml safetensors scipy tifffile timm torch "
    "torchvision"
)
MEDICAL_NEEDS = "h5py nibabel pydicom pyjpegls pynrrd"


def publish(settings: Settings, home: Path) -> tuple[str, bool]:
    """Log the run in the working directory. Return its name, and whether it was new."""
    key, receipt = run_key(settings, Path()), Receipt("publish", settings, home)
    if name := receipt.result(key):
        return name, False
    experiment = os.environ.get("DVC_EXP_NAME")
    with open_registry(settings, home) as registry:
        is_new = registry.find(key) is None
        if not experiment:
            rebuild(registry, home)
        version = registry.find(key) or _log(registry, Path(), key, git.head(Path()), experiment)
        receipt.save(key, version.run.info.run_id, version.run.info.run_name)
    return version.run.info.run_name, is_new


def run_key(settings: Settings, folder: Path) -> str:
    """Hash the outcome of the run in a folder. Each model holds the key of its plan."""
    models = (files.hash_folder(folder / model) for model in MODELS.values())
    # A new margin asks for a new decision, and another experiment or name for a run of its own.
    handling = settings.promotion.margin, settings.tracking.experiment, settings.tracking.model
    return files.hash_value([files.read_json(folder / layout.METRICS), *models, handling])


@contextmanager
def open_registry(settings: Settings, home: Path) -> Iterator[Registry]:
    """Connect to the store, as the project's only writer of model versions."""
    with store.connect(settings, home) as client, store.lock(home, "publish"):
        experiment = experiment_id(client, settings, home)
        has_served = bool(Ledger.load(home).champions)
        yield Registry(client, experiment, settings.tracking.model, project_id(home), has_served)


def rebuild(registry: Registry, home: Path) -> None:
    """If the store has lost its champion, log the recorded runs again from git and DVC."""
    ledger = Ledger.load(home)
    if not ledger.champions or registry.champion():
        return
    for key, tags in ledger.runs.items():
        with tempfile.TemporaryDirectory() as folder:
            version = registry.find(key)
            if not version and (commit := history.fetch(home, key, RUN_FILES, Path(folder))):
                version = _log(registry, Path(folder), key, commit, None)
        if version:
            registry.tag(version, tags)
            if key == ledger.champions[-1]:
                registry.promote(version)


def _log(registry: Registry, folder: Path, key: str, commit: str, name: str | None) -> Version:
    import mlflow

    registry.discard(key)
    settings = config.load(folder / layout.PARAMS)
    metrics = files.read_json(folder / layout.METRICS)
    models = {role: folder / path for role, path in MODELS.items()}
    name = name or f"{settings.method}-{key[:6]}"
    tags = {KEY_TAG: key, COMMIT_TAG: commit, **_origin(folder), **_verdicts(metrics)}
    weights = files.hash_folder(models["guided"], (layout.MODEL_WEIGHTS, layout.FROZEN_WEIGHTS))
    tags |= {PROJECT_TAG: registry.project, WEIGHTS_TAG: weights}
    with mlflow.start_run(experiment_id=registry.experiment, run_name=name, tags=tags) as run:
        mlflow.log_params(params_of(settings))
        points = []
        for section, figures in metrics.items():
            points += metrics_of(dict(config.flatten(figures)), models.get(section), f"{section}.")
        registry.client.log_batch(run.info.run_id, points)
        for path in (layout.REPORT, layout.METRICS):
            mlflow.log_artifact(str(folder / path))
        params = (folder / layout.PARAMS).read_text("utf-8")
        mlflow.log_text(store.without_password(params), "params.yaml")
        number = log_model(models["guided"], registry.name)
    return Version(number, registry.client.get_run(run.info.run_id))


def params_of(settings: Settings) -> dict[str, str]:
    """Return every setting as an MLflow param, under its dotted key."""
    return {
        key: store.without_password(str(value))[:LONGEST_VALUE]
        for key, value in settings.flat().items()
    }


def defining_params(settings: Settings) -> dict[str, str]:
    """Return the params that tell runs apart. Where a study's cells are run does not."""
    return {k: v for k, v in params_of(settings).items() if not k.startswith("study.")}


def metrics_of(figures: Mapping[str, Any], model: Path | None, prefix: str = "") -> list["Metric"]:
    """Return the figures that are known, and a model folder's curves, for `log_batch`."""
    from mlflow.entities import Metric

    points = [(prefix + name, value, 0) for name, value in figures.items() if value is not None]
    for check in files.read_json(model / layout.MODEL_SPEC)["history"] if model else []:
        step = check.pop("step")
        points += [(f"curves/{prefix}{name}", value, step) for name, value in check.items()]
    now = int(time.time() * 1000)
    return [Metric(name, float(value), now, step) for name, value, step in points]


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


def _origin(folder: Path) -> dict[str, str]:
    stamp = files.read_json(folder / layout.STAMP)
    return {
        "mlflow.source.name": "dvc repro",
        "data_hash": files.read_json(folder / layout.GUIDED / layout.MODEL_SPEC)["data_hash"],
        "jcnn.version": stamp["version"],
        "jcnn.source_hash": stamp["source"],
    }


def _verdicts(metrics: dict[str, Any]) -> dict[str, str]:
    words = {True: "true", False: "false", None: "cannot tell"}
    return {f"{role}.uses_shortcut": words[metrics[role]["uses_shortcut"]] for role in MODELS}


def log_model(folder: Path, name: str) -> str:
    """Register a model with jcnn's own source, so that it loads wherever torch does."""
    from importlib import metadata

    import mlflow
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    package = Path(__file__).parents[1]
    installed = {found.name.lower() for found in metadata.distributions()}
    needs = [*SERVING_NEEDS.split(), *sorted(installed.intersection(MEDICAL_NEEDS.split()))]
    warnings.filterwarnings("ignore", ".*An input example was not provided")
    logged = mlflow.pyfunc.log_model(
        name="model",
        python_model=str(package / "service" / "pyfunc.py"),
        artifacts={"model": str(folder)},
        code_paths=[str(package)],
        signature=mlflow.models.ModelSignature(
            Schema([ColSpec("binary", "image")]),
            params=ParamSchema([ParamSpec("heatmap", "boolean", False)]),
        ),
        pip_requirements=[f"{need}=={metadata.version(need).partition('+')[0]}" for need in needs],
        registered_model_name=name,
    )
    return str(logged.registered_model_version)
