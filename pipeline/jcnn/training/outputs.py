"""A model's logits and embeddings for rows of a data set."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from jcnn import cluster
from jcnn.data.dataset import Dataset
from jcnn.device import Device, chunks, to_unit_range
from jcnn.models.classifier import Assessment, Classifier
from jcnn.models.token_heads import MeanHead
from jcnn.progress import track


def outputs_by_batch(
    model: Classifier, dataset: Dataset, rows: np.ndarray, device: Device
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield both, on the device, for the images as `predict` would read them."""
    dataset = dataset.at(model.spec.size, model.spec.grey_scale)
    if model.store and isinstance(model.head, MeanHead):
        yield from map(model.embed_pooled, model.store.pooled(dataset, rows))
        return
    batches = chunks(rows, dataset.size, device.where)
    pixels = map(dataset.images, track(batches, "Classifying", len(batches)))
    if dataset.is_large:  # Its tokens would fill the disk.
        (model := copy.copy(model)).store = None
    run = cluster.run_here if model.store else cluster.run
    for logits, embeddings in run(embed, model, device, pixels):
        yield device.upload(logits), device.upload(embeddings)


def outputs(
    model: Classifier, dataset: Dataset, rows: np.ndarray, device: Device
) -> tuple[Tensor, Tensor]:
    """Return both, on the CPU. Embeddings are long, so this is for a sample of the rows."""
    logits, embeddings = zip(*outputs_by_batch(model, dataset, rows, device), strict=True)
    return torch.cat(logits).cpu(), torch.cat(embeddings).cpu()


def assess_rows(
    model: Classifier, dataset: Dataset, rows: np.ndarray, device: Device
) -> tuple[Tensor, Assessment]:
    """Return the logits and all that the model says, on the CPU."""
    batches = outputs_by_batch(model, dataset, rows, device)
    logits, said = zip(*((one[0].cpu(), model.assess(*one).cpu()) for one in batches), strict=True)
    return torch.cat(logits), Assessment.joined(said)


def embed(model: Classifier, device: Device, pixels: np.ndarray) -> list[np.ndarray]:
    images = to_unit_range(device.upload(pixels))
    return [part.float().cpu().numpy() for part in model.embed(images)]
