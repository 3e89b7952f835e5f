"""Train a guided classifier, or its plain twin."""

import copy
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from jcnn import files
from jcnn.config import Settings
from jcnn.data import selection
from jcnn.data.batches import Batches
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence, margin_range
from jcnn.data.source import Source
from jcnn.device import Device, choose_device, images_a_batch, to_unit_range
from jcnn.models.backbones import create_backbone
from jcnn.models.classifier import Classifier, Spec
from jcnn.training import distributed
from jcnn.training.checkpoints import Checkpoints, predict
from jcnn.training.loop import Trainer
from jcnn.training.objectives import create_objective
from jcnn.training.recipe import Recipe, choose_recipe
from jcnn.training.resume import Resume
from jcnn.training.thresholds import thresholds_for_recall

CHECKS = 6  # Validations in a run.
LEAST_FEATURE_SIZE = 100.0  # Smaller features will grow, so they earn the head no higher rate.


def is_guided(settings: Settings, evidence: Evidence) -> bool:
    """Say whether the guided model would differ from the plain one."""
    return settings.method != "cnn" and evidence.summary.drawn > 0


def train(
    settings: Settings,
    dataset: Dataset,
    evidence: Evidence | None = None,
    *,
    cache: Path | None = None,
    stamp: object = None,
) -> Classifier:
    """Return the guided model or, without `evidence`, its plain twin.

    Args:
        cache: Where to save the run's state, and to look for that of an unfinished run.
        stamp: Stands for the code and the starting weights, which that run must share.
    """
    rows = selection.training_rows(dataset, settings)
    recipe = choose_recipe(settings, dataset, len(rows))
    device = choose_device(settings.train.device)
    torch.manual_seed(settings.seed)
    model = _create_model(settings, dataset, recipe, evidence)
    start = copy.deepcopy(model.backbone.state_dict()) if recipe.pull_back else {}
    method = settings.method if evidence else "cnn"
    authors = settings.guidance.loss == "authors"
    objective = create_objective(model, method, settings.alpha, recipe.smoothing, authors=authors)
    schedule = recipe.schedule()
    if recipe.head_pace:
        head_rate = recipe.head_pace / _feature_size(model, dataset, rows, device)
        schedule = replace(schedule, head_boost=head_rate / schedule.learning_rate)
    trainer = Trainer(model, objective, schedule, device)
    checkpoints = Checkpoints(model)

    masks = evidence and evidence.digest()
    key = files.hash_value(
        [stamp, model.spec.model_dump(), masks, str(device), distributed.place().size]
    )
    resume = Resume(cache, key) if cache else None
    if resume and (state := resume.load()):
        trainer.restore(state["trainer"])
        checkpoints.restore(state["checkpoints"])
        print(f"Resuming from the checkpoint at step {trainer.done}.", flush=True)

    batches = _training_batches(settings, dataset, rows, recipe, evidence, device)
    batch_size = recipe.batch_size
    if recipe.tile and not batches.tile:  # About as many pixels a step as tiles would give.
        batch_size = max(4, round(batch_size * recipe.tile**2 / math.prod(dataset.size)))
    stream = batches.shuffled(
        batch_size, balance=settings.train.balance, start=trainer.done, share=distributed.place()
    )
    val = Batches(source=batches.source, rows=selection.split_rows(dataset, "val"), seed=0)

    title = f"Training the {'guided' if evidence else 'plain'} model ({device})"
    steps = schedule.steps
    for step in trainer.run(stream, title):
        if step % math.ceil(steps / CHECKS) == 0 or step == steps:
            checkpoints.check(step, trainer.take_losses(), _views(val, batches))
        if resume:
            resume.offer(lambda: {"trainer": trainer.state(), "checkpoints": checkpoints.state()})
    checkpoints.return_to_chosen()
    if recipe.pull_back:
        checkpoints.pull_back(start, recipe.pull_back, _views(val, batches))
    if resume:
        resume.clear()

    if (recall := settings.train.recall) is not None:
        probabilities, targets = (part.numpy() for part in predict(model, val))
        clear = model.spec.no_evidence or selection.clear_classes(dataset, settings)
        model.spec.thresholds = thresholds_for_recall(
            recall, probabilities, targets, dataset, clear
        )
    return model


@torch.no_grad()
def _feature_size(model: Classifier, dataset: Dataset, rows: np.ndarray, device: Device) -> float:
    """Return the sum of the head's inputs at a place, which differs tenfold between backbones."""
    sample = rows[:: -(-len(rows) // images_a_batch(dataset.size))]
    device.place(model.eval())
    with device.autocast():
        features = model.features(to_unit_range(device.upload(dataset.images(sample))))
    return max(float(features.float().abs().sum(1).mean()), LEAST_FEATURE_SIZE)


def _views(val: Batches, training: Batches) -> list[Batches]:
    """Validation images share any shortcut, so a model that swaps is also judged on swaps."""
    if training.donors is None:
        return [val]
    return [val, replace(val, donors=training.donors, margins=training.margins)]


def _training_batches(
    settings: Settings,
    dataset: Dataset,
    rows: np.ndarray,
    recipe: Recipe,
    evidence: Evidence | None,
    device: Device,
) -> Batches:
    swaps = evidence is not None and settings.guidance.swap
    tile = recipe.tile if evidence and settings.guidance.propagate else None
    if evidence is None:
        evidence = Evidence.empty(len(dataset), 1, dataset.size)
    elif not settings.guidance.propagate:
        evidence = evidence.without_estimates()
    source = Source(dataset, evidence, device)
    if not tile:  # Tiles are cut on the host.
        source.keep_on_gpu()
    known = source.located | source.clear
    return Batches(
        source=source,
        rows=rows,
        seed=settings.seed,
        augmentation=recipe.augmentation,
        donors=rows[known[rows]] if swaps else None,
        margins=margin_range(dataset.evidence_span),
        placement=recipe.placement,
        tile=tile,
    )


def _create_model(
    settings: Settings, dataset: Dataset, recipe: Recipe, evidence: Evidence | None
) -> Classifier:
    backbone = create_backbone(
        recipe.backbone, pretrained=settings.model.pretrained, stages=recipe.stages
    )
    backbone.freeze(recipe.frozen_share, norms=recipe.frozen_norms)
    used = settings.model_dump(mode="json", include={"seed", "train"})
    used["model"] = [recipe.backbone, settings.model.pretrained]
    used["train_size"] = settings.data.train_size
    if evidence:
        used |= settings.model_dump(mode="json", include={"method", "alpha", "guidance"})
        used |= settings.data.model_dump(include={"mask_count", "mask_classes", "mask_kind"})
    spec = Spec(
        backbone=recipe.backbone,
        stages=recipe.stages,
        head="feature-maps" if settings.method == "jcnn-f" else "class-maps",
        pooling=recipe.pooling,
        classes=dataset.classes,
        multilabel=dataset.multilabel,
        no_evidence=evidence.summary.no_evidence if evidence else [],
        size=dataset.size,
        data_hash=dataset.data_hash,
        settings_hash=files.hash_value(used),
    )
    return Classifier(spec, backbone)
