"""What each `method` minimises."""

import torch
from torch import Tensor
from torch.nn import functional

from jcnn.config import Method
from jcnn.data.batches import Batch
from jcnn.explain.gradcam import grad_cam
from jcnn.models import losses
from jcnn.models.classifier import Classifier
from jcnn.models.heads import Output
from jcnn.training import distributed
from jcnn.training.loop import Objective

GAIN_SHARPNESS, GAIN_THRESHOLD, GAIN_MASK_WEIGHT = 10, 0.5, 10
ENOUGH_OF_FULLEST = {"power": 0.5, "max": 1.0}  # By the poolings for small evidence.


def create_objective(
    model: Classifier,
    method: Method,
    alpha: float,
    smoothing: float = 0.0,
    *,
    authors: bool = False,
) -> Objective:
    """Return cross-entropy + α × the method's guidance. Both are reported, without α."""

    def objective(batch: Batch) -> tuple[Tensor, Tensor]:
        output = model(batch.images)
        fit = losses.class_loss(
            output.logits, batch.targets, multilabel=model.spec.multilabel, smoothing=smoothing
        )
        masks = batch.masks
        if enough := ENOUGH_OF_FULLEST.get("power" if model.spec.look else model.spec.pooling):
            masks = _fill_cells(masks, output.maps, enough)
        match method:
            case "jcnn-c" | "jcnn-f" if authors:
                targets = batch.targets if method == "jcnn-c" else None
                guidance = losses.authors_loss(output.maps, masks, targets)
            case "jcnn-c" | "jcnn-f":
                guidance = model.mask_loss(
                    output.maps, masks, batch.targets, distributed.mean_where
                )
            case "gain":
                guidance = gain_loss(model, output, batch)
            case "cnn":
                guidance = torch.zeros_like(fit)
        return fit + alpha * guidance, torch.stack([fit, guidance])

    return objective


def _fill_cells(masks: Tensor, maps: Tensor, enough: float) -> Tensor:
    """Small evidence fills no cell, so one that holds this share of the fullest counts whole."""
    shares = losses.fit_masks(masks, maps)
    fullest = shares.amax((2, 3), keepdim=True).clamp(min=losses.EPSILON)
    return (shares / (enough * fullest)).clamp(max=1)


def _erase(model: Classifier, inputs: Tensor, heat: Tensor) -> Tensor:
    """Remove what the heat marks: pixels or, where the backbone is frozen, their tokens."""
    if not model.spec.look:
        heat = functional.interpolate(heat, inputs.shape[2:], mode="bilinear")
    left = 1 - torch.sigmoid(GAIN_SHARPNESS * (heat - GAIN_THRESHOLD))
    if model.spec.look:  # The summary fades with the cells.
        left = torch.cat([left.mean((2, 3)), left.flatten(1)], 1)[..., None]
    return inputs * left


def gain_loss(model: Classifier, output: Output, batch: Batch) -> Tensor:
    """Return L_am + 10·L_e of GAIN (Li et al. 2018), on one true class of each image.

    L_am is the class's probability once its Grad-CAM region is erased; L_e is the squared
    distance from that map to the mask, on the samples that have one.
    """
    lots = torch.rand_like(output.logits) + batch.targets
    chosen = batch.targets & (lots == lots.amax(1, keepdim=True))
    heat = grad_cam(output, chosen)

    remaining = model.probabilities(model(_erase(model, batch.images, heat)).logits)
    # A class without evidence has nothing to erase, and must stay likely.
    mining = distributed.mean_where(remaining, chosen & losses.is_drawn(heat))

    masks = losses.fit_masks(batch.masks, heat)
    distance = ((heat - masks) ** 2).mean((2, 3))
    return mining + GAIN_MASK_WEIGHT * distributed.mean_where(
        distance, chosen & losses.is_drawn(masks)
    )
