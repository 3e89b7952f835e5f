"""Score a champion and a challenger on the same validation images, as they are and swapped."""

from dataclasses import replace

import numpy as np

from jcnn.adapters.classes import matching
from jcnn.config import Settings
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.features import use_store
from jcnn.data.loader import Loader
from jcnn.device import Device, choose_device
from jcnn.evaluation.promotion import Comparison, closeness
from jcnn.models.classifier import Classifier
from jcnn.shortcuts.material import answering, held_out_material
from jcnn.training.outputs import assess_rows

BACKGROUNDS = 4  # Of other classes, for each image.


def compare(
    champion: Classifier,
    challenger: Classifier,
    settings: Settings,
    dataset: Dataset,
    evidence: Evidence,
    rows: np.ndarray | None = None,
) -> Comparison:
    """Score both on sorted rows that neither trained on: by default, the validation split."""
    device = choose_device(settings.train.device)
    rows = selection.split_rows(dataset, "val") if rows is None else rows
    rows = selection.for_calibration(dataset, rows)
    loader, models = Loader(dataset, evidence, device), (champion, challenger)

    def scores(probabilities: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return closeness(1.0 * probabilities, dataset.targets[rows], multilabel=dataset.multilabel)

    for model in models:
        use_store(model, dataset.cache_dir, device)
    soft = not any(model.spec.thresholds for model in models)  # Thresholds overrule probabilities.
    said = [probabilities_for(model, dataset, rows, device, soft=soft)[0] for model in models]
    unchanged = scores(np.stack(said), rows)

    asked = [answering(model, dataset, device, soft=soft) for model in models]
    known = rows[((loader.located | loader.without_evidence) & evidence.covered)[rows]]
    material = replace(held_out_material(loader), subjects=known)
    swapped, kept_shares = np.full_like(unchanged, np.nan), []
    for batch, _, kept, views in material.swaps(material.movable(), [False] * BACKGROUNDS, 0):
        pasted = np.array([[ask(view, batch).numpy() for view in views] for ask in asked])
        swapped[:, np.searchsorted(rows, batch)] = scores(pasted, batch).mean(1)
        kept_shares += kept.float().mean((1, 2, 3)).tolist()
    return Comparison(
        classes=dataset.classes,
        champion_classes=champion.spec.classes,
        targets=dataset.targets[rows],
        units=dataset.manifest["unit"].to_numpy()[rows],
        unchanged=unchanged,
        swapped=swapped,
        kept=float(np.mean(kept_shares)) if kept_shares else None,
    )


def probabilities_for(
    model: Classifier, dataset: Dataset, rows: np.ndarray, device: Device, *, soft: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return a model's probabilities in the data's classes, and which rows are unfamiliar to it.

    Args:
        soft: If not, its answers stand for the probabilities.
    """
    said = assess_rows(model, dataset, rows, device)[1]
    same = matching(model.spec.classes, dataset.classes)
    return (said.probabilities if soft else said.answers).numpy() @ same, said.unfamiliar.numpy()
