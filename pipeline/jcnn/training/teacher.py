"""What a large model says of the training images, as a loss for a small one (distillation)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn.data.batches import Batch
from jcnn.data.dataset import Dataset
from jcnn.device import Device, without_autocast
from jcnn.models.classifier import Classifier
from jcnn.training.loop import Objective
from jcnn.training.outputs import outputs_by_batch

SOFTENING = 2.0  # Logits are divided by it, so that the runners-up count (Hinton et al. 2015).
LIKENESS_WEIGHT = 10.0
LENGTH = 256  # A random projection to this length keeps the angles between embeddings.


@dataclass(frozen=True)
class Teacher:
    """Its logits and embeddings are of the images as they are, and hold on any other background.

    Attributes:
        rows: Sorted. The other attributes follow them.
    """

    name: str
    rows: np.ndarray
    logits: np.ndarray
    embeddings: np.ndarray

    @classmethod
    def of(cls, model: Classifier, dataset: Dataset, rows: np.ndarray, device: Device) -> Self:
        logits, embeddings, projection = [], [], None
        for said, embedded in outputs_by_batch(model, dataset, rows, device):
            if projection is None:
                projection = np.random.default_rng(0).normal(size=(embedded.shape[1], LENGTH))
            logits.append(said.cpu().numpy())
            embeddings.append((embedded.cpu().numpy() @ projection).astype(np.float16))
        name = str(model.spec.settings_hash)
        return cls(name, rows, np.concatenate(logits), np.concatenate(embeddings))

    def added_to(self, objective: Objective, student: Classifier, device: Device) -> Objective:
        """Also ask for the teacher's probabilities, and for its likenesses within a batch.

        With few classes, which images are alike says far more (Tung and Mori 2019).
        """
        seen: dict[str, Tensor] = {}

        def watch(_: object, inputs: tuple[Tensor], output: tuple[Tensor, Tensor]) -> None:
            seen.update(features=inputs[0], logits=output[0])

        def taught(batch: Batch) -> tuple[Tensor, Tensor]:
            with student.head.register_forward_hook(watch):
                loss, parts = objective(batch)
            assert batch.rows is not None
            places, multilabel = np.searchsorted(self.rows, batch.rows), student.spec.multilabel
            wanted = student.probabilities(device.upload(self.logits[places]) / SOFTENING)
            entropy = (
                functional.binary_cross_entropy_with_logits
                if multilabel
                else functional.cross_entropy
            )
            loss = loss + SOFTENING * entropy(seen["logits"] / SOFTENING, wanted)
            with without_autocast(loss):
                own = _likeness(seen["features"].float().mean((2, 3)))
                other = _likeness(device.upload(self.embeddings[places]).float())
            return loss + LIKENESS_WEIGHT * (own - other).square().mean(), parts

        return taught


def _likeness(vectors: Tensor) -> Tensor:
    unit = functional.normalize(vectors - vectors.mean(0))
    return torch.mm(unit, unit.T)
