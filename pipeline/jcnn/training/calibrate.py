"""Tell a trained model how sure to be, what is familiar, and where to decide."""

import shutil
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from jcnn import files
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.data.features import use_store
from jcnn.device import choose_device
from jcnn.models.classifier import Classifier
from jcnn.models.familiarity import INT8_ROUNDING, ROUNDING, Familiar, Familiarity
from jcnn.models.looks import Look
from jcnn.plan import ModelPlan
from jcnn.training.outputs import outputs
from jcnn.training.temperature import fit_temperature
from jcnn.training.thresholds import thresholds_for_recall

FEWEST_DESCRIBED, MOST_DESCRIBED, DESCRIBED_A_CLASS = 500, 3000, 20
FOLDS = 5
# Quantiles of the novelty of held-out images. Validation images alone support a lower one, which
# counts where a fine-tuned network knows its training images too well.
USUAL, RARE, RARE_IN_VALIDATION = 0.9, 0.99, 0.96


def calibrate(
    trained: Path,
    out: Path,
    dataset: Dataset,
    plan: ModelPlan,
    no_evidence: list[str],
    recall: float | None,
) -> None:
    """Write the model folder `trained` to `out`, with thresholds if a recall is asked for."""
    model, device = Classifier.load(trained), choose_device(plan.device)
    use_store(model, dataset.cache_dir, device)
    spec, val = model.spec, selection.for_calibration(dataset, selection.split_rows(dataset, "val"))
    logits, held_out = outputs(model, dataset, val, device)
    targets = dataset.targets[val]
    spec.temperature = fit_temperature(logits.numpy(), targets, multilabel=spec.multilabel)
    if recall is not None:
        probabilities = model.probabilities(logits / spec.temperature).numpy()
        spec.thresholds = thresholds_for_recall(
            recall, probabilities, targets, dataset, no_evidence
        )

    rows = _described(dataset, np.array(plan.rows))
    embeddings = outputs(model, dataset, rows, device)[1]
    units = dataset.manifest["unit"].to_numpy()[rows]
    is_int8 = isinstance(model.backbone, Look) and model.backbone.encoder.int8
    rounding = INT8_ROUNDING if is_int8 else ROUNDING
    model.familiarity, spec.familiar = fit_familiarity(embeddings, units, held_out, rounding)
    with files.atomic(out) as draft:
        shutil.copytree(trained, draft, copy_function=files.link_or_copy)
        model.save_calibration(draft)


def fit_familiarity(
    embeddings: Tensor, units: np.ndarray, held_out: Tensor, rounding: float = ROUNDING
) -> tuple[Familiarity, Familiar]:
    """Validation images are too few for a rare quantile, so training units are left out in turn."""
    fitted, folds = Familiarity.fit(embeddings, rounding), selection.folds(units, FOLDS)
    samples = [fitted(held_out)]
    if (np.bincount(folds) <= len(units) - 2).all():
        sides = (torch.from_numpy(folds == fold) for fold in np.unique(folds))
        samples += [
            Familiarity.fit(embeddings[~side], rounding)(embeddings[side]) for side in sides
        ]
    pooled = np.quantile(torch.cat(samples), (USUAL, RARE))
    # A new image exceeds the k-th lowest of n with probability 1 − k / (n + 1).
    in_validation = np.quantile(samples[0], (USUAL, RARE_IN_VALIDATION), method="weibull")
    usual, limit = np.maximum(pooled, in_validation).clip(1)  # Below 1, rounding would decide.
    length, directions = fitted.basis.shape
    return fitted, Familiar(length=length, directions=directions, usual=usual, limit=limit)


def _described(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Take the classes in turn, so that a rare one is familiar too."""
    count = np.clip(DESCRIBED_A_CLASS * len(dataset.classes), FEWEST_DESCRIBED, MOST_DESCRIBED)
    return selection.shuffled(dataset, rows)[:count]
