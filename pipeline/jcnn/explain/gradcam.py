"""Grad-CAM (Selvaraju et al. 2017) at the maps that a jcnn head returns."""

import torch
from torch import Tensor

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
