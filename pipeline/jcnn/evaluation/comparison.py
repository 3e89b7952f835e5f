"""Score a champion and a challenger on the same validation images, as they are and swapped."""

from dataclasses import replace

import numpy as np

from jcnn.config import Settings
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.source import Source, chunks
from jcnn.device import Device, choose_device, to_unit_range
from jcnn.evaluation.promotion import Comparison
from jcnn.models.classifier import Classifier
from jcnn.shortcuts.material import answering, held_out_material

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
    source, models = Source(dataset, evidence, device), (champion, challenger)

    def right(said: np.ndarray, rows: np.ndarray) -> np.ndarray:
        agrees = said == dataset.targets[rows]
        return agrees if dataset.multilabel else agrees.all(-1, keepdims=True)

    said = np.stack([_answer_unchanged(model, dataset, rows, device) for model in models])
    unchanged = right(said, rows).astype(float)

    answers = [answering(model, dataset, device) for model in models]
    known = rows[(source.located | source.clear)[rows]]
    material = replace(held_out_material(source), subjects=known)
    swapped, kept_shares = np.full_like(unchanged, np.nan), []
    for batch, _, kept, views in material.swaps(material.movable(), [False] * BACKGROUNDS, 0):
        said = np.array([[answer(view, batch).numpy() for view in views] for answer in answers])
        swapped[:, np.searchsorted(rows, batch)] = right(said, batch).mean(1)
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


def _answer_unchanged(
    model: Classifier, dataset: Dataset, rows: np.ndarray, device: Device
) -> np.ndarray:
    own = dataset.at(model.spec.size, model.spec.grey_scale)  # As `predict` would read them.
    answer = answering(model, own, device)
    said = [
        answer(to_unit_range(device.upload(own.images(batch))), batch)
        for batch in chunks(rows, own.size)
    ]
    return np.concatenate(said)
