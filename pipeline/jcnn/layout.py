"""Where a project keeps its files. dvc.yaml names the same paths."""

import os
from pathlib import Path

# Stage outputs are relative: `dvc exp run --temp` makes them in its own copy of the project.
PARAMS = Path("params.yaml")
STAMP = Path("build/stamp.json")
INVENTORY = Path("build/inventory.json")
DATASET = Path("build/dataset")
EXTERNAL = Path("build/external")
VALIDATION = Path("build/validation.json")
PLAN = Path("build/plan")
SCAN = Path("build/scan.json")
MASKS = Path("build/masks")
TRAINED = Path("build/trained")  # Both models, before they are calibrated.
GUIDED = Path("build/guided")
PLAIN = Path("build/plain")
PLOTS = Path("build/plots")
PREDICTIONS = Path("build/predictions.csv")
METRICS = Path("metrics.json")
REPORT = Path("report.html")
SUMMARY = Path("build/summary.txt")
DEMO = Path("data/demo")
PETS = Path("build/pets")
STUDIES = Path("studies")
DRAWN = Path("data/drawn")  # The masks that `jcnn annotate` saves.

CACHE = Path(".jcnn/cache")
STUDY_CACHE = Path(".jcnn/studies")
MODEL_SPEC, MODEL_WEIGHTS = "model.json", "model.safetensors"
FROZEN_WEIGHTS, FAMILIARITY = "backbone.safetensors", "familiarity.safetensors"
MODEL_URIS = ("models:/", "runs:/")  # How the name of a model in MLflow starts.


def home() -> Path:
    """Return the real project, which holds what all its experiments share."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def cache() -> Path:
    return home() / CACHE


def study_cache() -> Path:
    return home() / STUDY_CACHE


def splits_record() -> Path:
    return home() / "splits.csv"


def template() -> Path:
    """Return the folder with the stages, studies and settings that new projects copy."""
    package = Path(__file__).parent
    in_checkout = package.parent.name == "pipeline"
    return package.parents[1] if in_checkout else package / "template"
