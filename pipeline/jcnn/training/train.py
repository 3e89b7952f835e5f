"""Train a guided classifier, or its plain twin."""

import copy
import math

import numpy as np
import torch
from torch import Tensor

from jcnn import files
from jcnn.config import Settings
from jcnn.data import selection
from jcnn.data.batches import Batches, Source
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence, margin_range
from jcnn.device import choose_device
from jcnn.models.backbones import create_backbone
from jcnn.models.classifier import Check, Classifier, Spec, is_right
from jcnn.training.loop import Trainer
from jcnn.training.objectives import create_objective
from jcnn.training.recipe import Recipe, choose_recipe
from jcnn.training.thresholds import thresholds_for_recall

CHECKS = 6  # Validations in a run.
LUCKY_IMAGES = 2  # An earlier checkpoint that leads by less than this many images was lucky.


def is_guided(settings: Settings, evidence: Evidence) -> bool:
    """Say whether the guided model would differ from the plain one."""
    return settings.method != "cnn" and evidence.summary.drawn > 0


def train(settings: Settings, dataset: Dataset, evidence: Evidence | None = None) -> Classifier:
    """Return the last checkpoint that validation cannot tell from the best.

    Without `evidence` it is the plain twin.
    """
    rows = selection.training_rows(dataset, settings)
    recipe = choose_recipe(settings, dataset, len(rows))
    device = choose_device(settings.train.device)
    torch.manual_seed(settings.seed)
    model = _create_model(settings, dataset, recipe, evidence)

    guided = evidence is not None
    if evidence is None:
        evidence = Evidence.empty(len(dataset.manifest), 1, dataset.size)
    elif not settings.guidance.propagate:
        evidence = evidence.without_estimates()
    source = Source(dataset, evidence, device)
    known = source.located | source.clear
    donors = rows[known[rows]] if guided and settings.guidance.swap else None
    margins = margin_range(dataset.evidence_span)
    tile = recipe.tile if guided and settings.guidance.propagate else None
    batch_size = recipe.batch_size
    if recipe.tile and not tile:  # As many pixels a step as tiles would give.
        batch_size = max(4, round(batch_size * recipe.tile**2 / math.prod(dataset.size)))
    if not tile:
        source.keep_on_gpu()
    batches = Batches(
        source=source,
        rows=rows,
        seed=settings.seed,
        augmentation=recipe.augmentation,
        donors=donors,
        margins=margins,
        tile=tile,
    )

    def validate() -> tuple[Tensor, Tensor]:
        """Validation images share any shortcut, so a model that swaps is also judged on swaps."""
        val = selection.split_rows(dataset, "val")
        views = [Batches(source=source, rows=val, seed=0)]
        if donors is not None:
            views.append(Batches(source=source, rows=val, seed=0, donors=donors, margins=margins))
        return _predict(model, views)

    objective = create_objective(
        model, settings.method if guided else "cnn", settings.alpha, recipe.smoothing
    )
    trainer = Trainer(model, objective, recipe.schedule(), device)
    steps = trainer.schedule.steps
    stream = batches.shuffled(batch_size, balance=settings.train.balance)
    title = f"Training the {'guided' if guided else 'plain'} model ({device})"
    history, best = model.spec.history, math.inf
    for step, (class_loss, mask_loss) in trainer.run(stream, title, math.ceil(steps / CHECKS)):
        probabilities, targets = validate()
        accuracy, brier = _balanced_scores(model, probabilities, targets)
        history.append(
            Check(
                step=step,
                class_loss=class_loss,
                mask_loss=mask_loss,
                val_accuracy=accuracy,
                val_brier=brier,
            )
        )
        best = min(best, brier)
        if brier <= best + LUCKY_IMAGES / len(targets):
            model.spec.chosen_step = step
            checkpoint = copy.deepcopy(model.state_dict()), probabilities, targets

    weights, probabilities, targets = checkpoint
    model.load_state_dict(weights)
    if settings.train.recall is not None:
        count = len(selection.split_rows(dataset, "val"))  # The images as they are, not swapped.
        model.spec.thresholds = thresholds_for_recall(
            settings.train.recall,
            probabilities[:count].numpy(),
            targets[:count].numpy(),
            dataset,
            model.spec.no_evidence or selection.clear_classes(dataset, settings),
        )
    return model


def _create_model(
    settings: Settings, dataset: Dataset, recipe: Recipe, evidence: Evidence | None
) -> Classifier:
    backbone = create_backbone(recipe.backbone, pretrained=settings.model.pretrained)
    backbone.freeze(recipe.frozen_share, norms=recipe.frozen_norms)
    used = settings.model_dump(mode="json", include={"seed", "train"})
    used["model"] = [recipe.backbone, settings.model.pretrained]
    used["train_size"] = settings.data.train_size
    if evidence:
        used |= settings.model_dump(mode="json", include={"method", "alpha", "guidance"})
        used["mask_count"] = settings.data.mask_count
    spec = Spec(
        backbone=recipe.backbone,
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


def _predict(model: Classifier, views: list[Batches]) -> tuple[Tensor, Tensor]:
    probabilities, targets = [], []
    for view in views:
        for batch in view.in_order():
            logits = model.infer(batch.images, view.source.device).logits
            probabilities.append(model.probabilities(logits))
            targets.append(batch.targets)
    return torch.cat(probabilities).cpu(), torch.cat(targets).cpu()


def _balanced_scores(
    model: Classifier, probabilities: Tensor, targets: Tensor
) -> tuple[float, float]:
    """Return accuracy and Brier score. The second picks the checkpoint, as it is the steadier."""
    groups = selection.strata(targets.numpy())
    weights = 1 / np.bincount(groups)[groups]
    right = is_right(model.decide(probabilities), targets, multilabel=model.spec.multilabel)
    squared = ((probabilities - targets.float()) ** 2).mean(1)
    return float(np.average(right, weights=weights)), float(np.average(squared, weights=weights))
