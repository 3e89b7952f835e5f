"""A jcnn model's answers to labelled images, and their figures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from jcnn.data.dataset import Dataset
from jcnn.device import Device
from jcnn.evaluation.metrics import Scores, calibration_error, score_rows
from jcnn.intervals import rounded
from jcnn.models.classifier import Assessment, Classifier
from jcnn.training.outputs import assess_rows


@dataclass(frozen=True, kw_only=True)
class Tested:
    """A model's answers to some rows of a data set, as they are."""

    dataset: Dataset
    targets: np.ndarray
    logits: torch.Tensor
    said: Assessment
    scores: Scores

    @classmethod
    def of(cls, model: Classifier, dataset: Dataset, rows: np.ndarray, device: Device) -> "Tested":
        logits, said = assess_rows(model, dataset, rows, device)
        scores = score_rows(said.answers.numpy(), said.probabilities.numpy(), dataset, rows)
        return Tested(
            dataset=dataset,
            targets=dataset.targets[rows],
            logits=logits,
            said=said,
            scores=scores,
        )

    @property
    def answers(self) -> np.ndarray:
        return self.said.answers.numpy()

    @property
    def confidence_and_outcome(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each answer or, with several labels an image, of each label's."""
        if not self.dataset.multilabel:
            return self.said.confidence.numpy(), self.scores.right
        present = self.said.probabilities.numpy()
        confidence = np.where(self.answers, present, 1 - present)
        return confidence.ravel(), (self.answers == self.targets).ravel()

    @property
    def calibration_error(self) -> float:
        return calibration_error(*self.confidence_and_outcome)

    @property
    def unfamiliar_share(self) -> float | None:
        return (
            None if self.said.novelty.isnan().any() else float(self.said.unfamiliar.float().mean())
        )

    def figures(self) -> dict[str, Any]:
        scores = self.scores
        return {
            "accuracy": rounded(scores.accuracy),
            "f1_macro": rounded(scores.f1_macro),
            "auroc": rounded(scores.auroc),
            "worst_group_accuracy": rounded(next(iter(scores.cells.values()), None)),
            "beats_chance": scores.beats_chance,
            "calibration_error": rounded(self.calibration_error),
            "unfamiliar_share": rounded(self.unfamiliar_share),
        }
