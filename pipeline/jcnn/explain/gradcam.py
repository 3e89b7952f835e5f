"""Grad-CAM (Selvaraju et al. 2017) at the maps that a jcnn head returns."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn.device import Device, to_unit_range
from jcnn.models.classifier import Classifier
from jcnn.models.heads import Output


def grad_cam(output: Output, classes: Tensor) -> Tensor:
    """Return ReLU(Σ_k w_k·M_k) scaled to [0, 1], where w_k is the mean gradient at map k.

    The result stays in the graph, so it can feed a loss.

    Args:
        output: From a forward pass that recorded gradients.
        classes: (batch, classes), true for the classes to explain together.

    Returns:
        (batch, 1, height, width), at the maps' size. A map without activation stays zero.
    """
    score = (output.logits * classes).sum()
    (gradients,) = torch.autograd.grad(score, output.maps, create_graph=True)
    heat = (gradients.mean((2, 3), keepdim=True) * output.maps).sum(1, keepdim=True).relu()
    return heat / (heat.amax((2, 3), keepdim=True) + 1e-10)


def input_heat(
    model: Classifier, pixels: np.ndarray, device: Device, classes: np.ndarray | None = None
) -> np.ndarray:
    """Return one image's Grad-CAM to look at, as (height, width) in [0, 1].

    Args:
        pixels: (height, width, 3), uint8, fitted to the model's input size.
        classes: (classes,), true for those to explain together. By default, the model's answer.
    """
    with device.autocast():
        with torch.no_grad():
            features = model.features(to_unit_range(device.upload(np.array([pixels]))))
        output = model.read(features)
    if classes is None:
        chosen = model.decide(model.probabilities(output.logits))
    else:
        chosen = device.upload(np.array([classes]))
    heat = grad_cam(output, chosen).detach()
    return functional.interpolate(heat, pixels.shape[:2], mode="bilinear")[0, 0].cpu().numpy()
