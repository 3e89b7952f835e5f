"""Teach a small, fast network by a project's guided model, and test the two side by side."""

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jcnn import config, layout
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.features import use_store
from jcnn.data.loader import Loader
from jcnn.device import choose_device
from jcnn.errors import JcnnError, SettingsError
from jcnn.evaluation.tested import Tested
from jcnn.masks.propagate import propagate
from jcnn.models.classifier import Classifier, check_destination
from jcnn.models.spec import Spec
from jcnn.models.timing import seconds_an_image
from jcnn.networks import SMALL
from jcnn.plan import MASKS, MasksPlan, ModelPlan, Size
from jcnn.planning.fine_tuning import BATCH, FEWEST_EPOCHS, FOR_SPOTS, MOST_EPOCHS
from jcnn.planning.make import make_plan
from jcnn.report.findings import percent
from jcnn.shortcuts.material import answering, run_swaps
from jcnn.training.calibrate import calibrate
from jcnn.training.teacher import Teacher
from jcnn.training.train import train

CHANGEABLE = ("model.backbone", "model.pretrained", "data.size", "train.", "alpha", "seed")
SIDE = 192  # For objects. Lesions and defects need all of the teacher's pixels.
SAMPLES, LEARNING_RATE = 16_000, 1e-3


def distill(home: Path, out: Path, changes: Mapping[str, Any]) -> list[str]:
    """Write the student's model folder, and say how it compares. Run it in the project."""
    check_destination(out)
    if out.is_relative_to(home / layout.GUIDED.parent):
        raise SettingsError(f"{out} lies in build/, which is DVC's. Name another folder.")
    if fixed := [key for key in changes if not key.startswith(CHANGEABLE)]:
        raise SettingsError(
            f"A student shares the project's {fixed[0]}. It can differ in model.backbone, "
            "model.pretrained, data.size, alpha, seed and the settings under train."
        )
    teacher, evidence = Classifier.load(home / layout.GUIDED), Evidence.load(home / layout.MASKS)
    dataset = Dataset(home / layout.DATASET, home / layout.CACHE, evidence.size)
    masks = MasksPlan.load(home / layout.PLAN / MASKS)
    if teacher.spec.data_hash != dataset.data_hash or masks.origin.data != dataset.rows_hash:
        raise JcnnError("The guided model is older than the project's data. Run `dvc repro`.")
    settings = config.load(
        home / layout.PARAMS, _defaults(home, teacher.spec, len(dataset)) | dict(changes)
    )
    plan, device = _plan(make_plan(settings, dataset).guided), choose_device(settings.train.device)
    if not evidence.covered[plan.rows].all():
        marks = masks.artefacts and masks.artefacts.model_copy(update={"covered": None})
        everywhere = masks.model_copy(update={"covered": None, "artefacts": marks})
        evidence = propagate(everywhere, dataset)

    use_store(teacher, dataset.cache_dir, device)
    lesson = Teacher.of(teacher, dataset, np.array(plan.rows), device)
    with tempfile.TemporaryDirectory() as scratch:
        trained = Path(scratch, "trained")
        train(plan, dataset, evidence.at(plan.size, dataset.own_sizes), lesson).save(trained)
        calibrate(trained, out, dataset, plan, masks.no_evidence, settings.train.recall)
    models = {"The student": Classifier.load(out), "Its teacher": teacher}
    return _compare(models, Loader(dataset, evidence, device))


def _defaults(home: Path, teacher: Spec, images: int) -> dict[str, Any]:
    own = config.load(home / layout.PARAMS).model
    of_objects = teacher.look and teacher.look.kind != "scored"
    return {
        "model.recipe": "fine-tune",
        "model.backbone": FOR_SPOTS.backbone if own.pretrained else SMALL,
        "data.size": _shrunk(teacher.size) if of_objects else list(teacher.size),
        "train.steps": "auto",
        "train.epochs": int(np.clip(SAMPLES / images, FEWEST_EPOCHS, MOST_EPOCHS)),
        "train.batch_size": BATCH,
        "train.learning_rate": LEARNING_RATE if own.pretrained else "auto",
    }


def _shrunk(size: Size) -> list[int]:
    scale = SIDE / math.sqrt(math.prod(size))
    return list(size) if scale >= 1 else [32 * max(1, round(side * scale / 32)) for side in size]


def _plan(plan: ModelPlan) -> ModelPlan:
    """A student has far to go from its pretrained weights, so it does not return toward them."""
    tuning = plan.fine_tuning.model_copy(update={"interpolation": 0.0})
    return plan.model_copy(update={"fine_tuning": tuning})


def _compare(models: dict[str, Classifier], loader: Loader) -> list[str]:
    dataset, device = loader.dataset, loader.device
    rows, lines = selection.split_rows(dataset, "test"), []
    audits = run_swaps([answering(model, dataset, device) for model in models.values()], loader)
    for (name, model), audit in zip(models.items(), audits, strict=True):
        accuracy = Tested.of(model, dataset, rows, device).scores.accuracy
        model.store = None
        seconds = seconds_an_image(model, device)
        lines += [
            f"{name}: accuracy {percent(accuracy)}; on other classes' backgrounds "
            f"{percent(audit.other_class)}; {1000 * seconds:.1f} ms an image.",
            f"  {audit.sentence('It')}",
        ]
    return lines
