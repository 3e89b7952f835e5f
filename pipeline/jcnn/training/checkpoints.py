"""Validate a model as it trains, and keep the checkpoint to return to."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from jcnn.data.batches import Batches
from jcnn.models.classifier import Classifier, is_right
from jcnn.models.spec import Check, Spec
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
        accuracy, brier = _score(model, views)
        model.train()
        if not math.isfinite(brier):
            raise diverged(step)
        model.spec.history.append(
            Check(
                step=step,
                class_loss=losses[0],
                mask_loss=losses[1],
                val_accuracy=accuracy,
                val_brier=brier,
            )
        )
        # The Brier score decides, as it is steadier than accuracy on a few images.
        self._best = min(self._best, brier)
        if brier <= self._best + _luck(views):
            model.spec.chosen_step, self._weights = step, copy.deepcopy(model.state_dict())

    def return_to_chosen(self) -> None:
        self.model.eval().load_state_dict(self._weights)

    def interpolate(self, start: dict[str, Tensor], share: float, views: list[Batches]) -> None:
        """Move the chosen backbone part of the way to `start`, unless validation then suffers.

        That restores what fine-tuning on few images forgets (WiSE-FT, Wortsman et al. 2022). Data
        far from ImageNet needs the whole way that it came.
        """
        model, spec = self.model, self.model.spec
        with torch.no_grad():
            for name, parameter in model.backbone.named_parameters():
                parameter.lerp_(start[name].to(parameter.device), share)
        chosen = next(check for check in spec.history if check.step == spec.chosen_step)
        if _score(model, views)[0] < chosen.val_accuracy - _luck(views):
            self.return_to_chosen()

    def state(self) -> dict[str, Any]:
        spec = self.model.spec.model_dump(mode="json")
        return {"spec": spec, "best": self._best, "weights": self._weights}

    def restore(self, state: dict[str, Any]) -> None:
        self.model.spec = Spec.model_validate(state["spec"])
        self._best, self._weights = state["best"], state["weights"]


def _luck(views: list[Batches]) -> float:
    return LUCKY_IMAGES / sum(len(view.rows) for view in views)


def _score(model: Classifier, views: list[Batches]) -> tuple[float, float]:
    """Return the accuracy and the Brier score, both balanced as the views are."""
    probabilities, targets = map(
        torch.cat, zip(*(predict(model, view) for view in views), strict=True)
    )
    weights = np.concatenate([view.weights(balance=True) for view in views])
    right = is_right(model.decide(probabilities), targets, multilabel=model.spec.multilabel)
    errors = ((probabilities - targets.float()) ** 2).mean(1)
    return float(np.average(right, weights=weights)), float(np.average(errors, weights=weights))


def predict(model: Classifier, view: Batches) -> tuple[Tensor, Tensor]:
    """Return the probabilities and the targets of a view's rows, on the host."""
    probabilities, targets = [], []
    for batch in view.in_order():
        logits = model.infer(batch.images, view.loader.device).logits
        probabilities.append(model.probabilities(logits))
        targets.append(batch.targets)
    return torch.cat(probabilities).cpu(), torch.cat(targets).cpu()
