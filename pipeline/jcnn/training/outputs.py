"""A model's logits and embeddings for rows of a data set."""

import numpy as np
import torch
from torch import Tensor

from jcnn.data.dataset import Dataset
from jcnn.data.source import chunks
from jcnn.device import Device, to_unit_range
from jcnn.models.classifier import Classifier
from jcnn.progress import track


@torch.no_grad()
def outputs(
    model: Classifier, dataset: Dataset, rows: np.ndarray, device: Device
) -> tuple[Tensor, Tensor]:
    """Return both, on the device, for the images as `predict` would read them."""
    dataset = dataset.at(model.spec.size, model.spec.grey_scale)
    batches, parts = chunks(rows, dataset.size), []
    for batch in track(batches, "Classifying", len(batches)):
        with device.autocast():
            parts.append(model.embed(to_unit_range(device.upload(dataset.images(batch)))))
    logits, embeddings = map(torch.cat, zip(*parts, strict=True))
    return logits, embeddings
