"""Validate a model as it trains, and keep the checkpoint to return to."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from jcnn.data.batches import Batches
from jcnn.data.selection import strata
from jcnn.models.classifier import Check, Classifier, Spec, is_right
from jcnn.training.loop import diverged

LUCKY_IMAGES = 2  # An earlier checkpoint that leads by less than this many images was lucky.


class Checkpoints:
    """Keeps the last checkpoint that validation cannot tell from the best."""

    def __init__(self, model: Classifier) -> None:
        self.model = model
        self._best = math.inf
        self._weights: dict[str, Tensor] = {}

    def check(self, step: int, losses: list[float], views: list[Batches]) -> None:
        """Score the model on these views of the validation images, and add to its history."""
        model = self.model.eval()
        probabilities, targets = map(
            torch.cat, zip(*(predict(model, view) for view in views), strict=True)
        )
        model.train()
        groups = strata(targets.numpy())
        weights = 1 / np.bincount(groups)[groups]
        right = is_right(model.decide(probabilities), targets, multilabel=model.spec.multilabel)
        # The Brier score decides, as it is steadier than accuracy on a few images.
        brier = float(np.average(((probabilities - targets.float()) ** 2).mean(1), weights=weights))
        if not math.isfinite(brier):
            raise diverged(step)
        model.spec.history.append(
            Check(
                step=step,
                class_loss=losses[0],
                mask_loss=losses[1],
                val_accuracy=float(np.average(right, weights=weights)),
                val_brier=brier,
            )
        )
        self._best = min(self._best, brier)
        if brier <= self._best + LUCKY_IMAGES / len(targets):
            model.spec.chosen_step, self._weights = step, copy.deepcopy(model.state_dict())

    def return_to_chosen(self) -> None:
        self.model.eval().load_state_dict(self._weights)

    def state(self) -> dict[str, Any]:
        spec = self.model.spec.model_dump(mode="json")
        return {"spec": spec, "best": self._best, "weights": self._weights}

    def restore(self, state: dict[str, Any]) -> None:
        self.model.spec = Spec.model_validate(state["spec"])
        self._best, self._weights = state["best"], state["weights"]


def predict(model: Classifier, view: Batches) -> tuple[Tensor, Tensor]:
    """Return the probabilities and the targets of a view's rows, on the host."""
    probabilities, targets = [], []
    for batch in view.in_order():
        logits = model.infer(batch.images, view.source.device).logits
        probabilities.append(model.probabilities(logits))
        targets.append(batch.targets)
    return torch.cat(probabilities).cpu(), torch.cat(targets).cpu()
