"""Score a champion and a challenger on the same validation images, as they are and swapped."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from jcnn.config import Settings
from jcnn.data import packing, selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.source import Source, chunks
from jcnn.device import Device, choose_device, to_unit_range
from jcnn.evaluation.promotion import Comparison
from jcnn.models.classifier import Classifier
from jcnn.shortcuts.audit import swaps
from jcnn.shortcuts.material import answering, held_out_material

BACKGROUNDS = 4  # Of other classes, for each image.


def compare(
    champion: Classifier,
    challenger: Classifier,
    settings: Settings,
    dataset: Dataset,
    evidence: Evidence,
) -> Comparison:
    device = choose_device(settings.train.device)
    source, rows = Source(dataset, evidence, device), selection.split_rows(dataset, "val")
    models = champion, challenger

    def right(said: np.ndarray, rows: np.ndarray) -> np.ndarray:
        agrees = said == dataset.targets[rows]
        return agrees if dataset.multilabel else agrees.all(-1, keepdims=True)

    said = np.stack([_answer_unchanged(model, settings, dataset, rows, device) for model in models])
    unchanged = right(said, rows).astype(float)

    answers = [answering(model, dataset, device) for model in models]
    known = rows[(source.located | source.clear)[rows]]
    material = replace(held_out_material(source), subjects=known)
    swapped, kept_shares = np.full_like(unchanged, np.nan), []
    rng = np.random.default_rng(0)
    for batch, _, kept, views in swaps(material, material.movable(), [False] * BACKGROUNDS, rng):
        said = np.array([[answer(view).numpy() for view in views] for answer in answers])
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
    model: Classifier, settings: Settings, dataset: Dataset, rows: np.ndarray, device: Device
) -> np.ndarray:
    answer, size = answering(model, dataset, device), model.spec.size
    keys = dataset.manifest["key"].to_numpy()
    answers = []
    with tempfile.TemporaryDirectory() as folder:
        resized = packing.image_cache(Path(folder), size)
        if size != dataset.size:  # Enlarging the data set's pixels would handicap the model.
            images = dataset.manifest.iloc[rows].itertuples()
            paths = {image.file_hash: settings.data.images / image.file for image in images}
            packing.pack_all(paths, size, resized)
        for batch in chunks(rows, size):
            if size == dataset.size:
                pixels = dataset.images(batch)
            else:
                pixels = np.stack([resized[key] for key in keys[batch]])
            answers.append(answer(to_unit_range(device.upload(pixels))).numpy())
    return np.concatenate(answers)
