"""Maps from gradients: Grad-CAM for any convolutional network, and integrated gradients."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from jcnn.adapters.model import AnyModel, logits_of
from jcnn.errors import SettingsError, suggest
from jcnn.explain.gradcam import grad_cam
from jcnn.explain.question import Question, images_a_pass
from jcnn.models.heads import Output

PATH_STEPS = 48


def class_activation(question: Question, image: Tensor, layer: str | None = None) -> Tensor:
    """Return Grad-CAM (H, W) in [0, 1], at a named layer or else at the last feature maps."""
    output = _forward(question, image[None].clone().requires_grad_(), layer)
    weights = torch.zeros_like(output.logits)
    weights[0, question.target] = 1
    if question.versus is not None:
        weights[0, question.versus] = -1
    maps, size = grad_cam(output, weights).float(), (image.shape[1], image.shape[2])
    if isinstance(question.model, AnyModel):
        heat = question.model.preprocessing.restore(maps, size)[0, 0]
    else:
        heat = functional.interpolate(maps, size, mode="bilinear")[0, 0]
    return heat / (heat.max() + 1e-10)


def integrated_gradients(question: Question, image: Tensor) -> Tensor:
    """Return each pixel's part in the rise of the log-odds from a grey image to this one.

    See Sundararajan et al. (2017).
    """
    change = image - question.grey
    shares = (torch.arange(PATH_STEPS).to(image) + 0.5) / PATH_STEPS
    total = torch.zeros_like(image)
    for part in shares.split(images_a_pass(image)):
        path = (question.grey + part.view(-1, 1, 1, 1) * change).requires_grad_()
        total += torch.autograd.grad(question.log_odds(path).sum(), path)[0].sum(0)
    return (total * change).sum(0) / PATH_STEPS


def _forward(question: Question, images: Tensor, layer: str | None) -> Output:
    modules = dict(question.model.named_modules())
    if layer is not None and layer not in modules:
        raise SettingsError(f"The model has no layer {layer}.{suggest(layer, modules)}")
    found: list[Tensor] = []

    def keep(module: nn.Module, _: Any, maps: Any) -> None:
        if not isinstance(maps, Tensor) or maps.ndim != 4 or maps.shape[2:].numel() == 1:
            return
        # Activations and sums that follow a convolution are the same maps, finished.
        follows = bool(found) and maps.shape == found[0].shape
        if layer is not None or follows or isinstance(module, nn.Conv2d):
            found[:] = [maps]

    with ExitStack() as hooks:
        for module in modules.values() if layer is None else [modules[layer]]:
            hooks.enter_context(module.register_forward_hook(keep))
        output = question.run(images)
    if layer is None and isinstance(output, Output):
        return output
    if not found:
        raise SettingsError(
            f"Grad-CAM needs feature maps, and {layer or 'the model'} makes none. "
            "Name a convolutional layer, or choose another method."
        )
    return Output(logits_of(output), found[0])
