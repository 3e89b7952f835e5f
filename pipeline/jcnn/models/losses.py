"""The justification loss of Bhosale and Das (2022): L = cross-entropy + α·L_jl."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

EPSILON = 1e-10  # Makes an all-zero map score 0 instead of NaN.

Mean = Callable[[Tensor, Tensor], Tensor]
"""Averages the values that are counted. Training on several processes brings its own."""


def mean_where(values: Tensor, counted: Tensor) -> Tensor:
    """Average without indexing, which would make the host wait for the device. None counted: 0."""
    return (values * counted).sum() / counted.sum().clamp(min=1)


def share_inside(maps: Tensor, masks: Tensor) -> Tensor:
    """Return r(M) = Σ A∘M / (Σ M + ε), the share of each map's activation inside the mask.

    Args:
        maps: (batch, channels, height, width), non-negative.
        masks: (batch, 1 or channels, H, W) or (batch, H, W), in [0, 1] or boolean. Masks of
            another size are averaged over each of the maps' cells.

    Returns:
        (batch, channels), in [0, 1].
    """
    maps = maps.float()  # Sums over a whole image can overflow float16.
    inside = (maps * fit_masks(masks, maps)).sum((2, 3))
    return inside / (maps.sum((2, 3)) + EPSILON)


def jcnn_f_loss(maps: Tensor, masks: Tensor, *, mean: Mean = mean_where) -> Tensor:
    """Return Eq. 1, 1 − (1/F) Σ_f r(Â_f), averaged over the samples that have a mask.

    Args:
        maps: (batch, F, height, width), non-negative.
        masks: (batch, 1, H, W) or (batch, H, W). An all-zero mask means that none was drawn.
    """
    masks = fit_masks(masks, maps).amax(1, keepdim=True)
    return mean(1 - share_inside(maps, masks).mean(1, keepdim=True), is_drawn(masks))


def jcnn_c_loss(maps: Tensor, masks: Tensor, labels: Tensor, *, mean: Mean = mean_where) -> Tensor:
    """Return Eq. 2, 1 − r(Â_c) for the true class c, averaged over the samples that have a mask.

    Args:
        maps: (batch, classes, height, width), non-negative.
        masks: As for `jcnn_f_loss`, or (batch, classes, H, W) with one mask a class.
        labels: Class indices (batch,), or 0/1 (batch, classes), where each true class counts.
    """
    masks = fit_masks(masks, maps)
    if labels.ndim == 1:
        labels = labels[:, None] == torch.arange(maps.shape[1], device=labels.device)
    return mean(1 - share_inside(maps, masks), labels.bool() & is_drawn(masks))


def authors_loss(maps: Tensor, masks: Tensor, targets: Tensor | None) -> Tensor:
    """Return the loss of the authors' code: one ratio over all maps, averaged over all samples.

    A sample without a mask counts as masked everywhere. With `targets` (jCNN-C), only a true
    class's map counts as inside, so any other class's activation is punished, mask or none.
    """
    masks = fit_masks(masks, maps)
    if targets is None:
        masks = masks.amax(1, keepdim=True)
    masks = masks + ~is_drawn(masks)[..., None, None]
    if targets is not None:
        masks = masks * targets[..., None, None]
    maps = maps.float()
    return 1 - ((maps * masks).sum((1, 2, 3)) / (maps.sum((1, 2, 3)) + EPSILON)).mean()


def class_loss(
    logits: Tensor, targets: Tensor, *, multilabel: bool, smoothing: float = 0.0
) -> Tensor:
    """Return the mean cross-entropy against boolean targets, (batch, classes)."""
    if multilabel:
        return functional.binary_cross_entropy_with_logits(logits, targets.float())
    return functional.cross_entropy(logits, targets.float(), label_smoothing=smoothing)


def fit_masks(masks: Tensor, maps: Tensor) -> Tensor:
    """Return the share of each of the maps' cells that the masks cover."""
    masks = (masks[:, None] if masks.ndim == 3 else masks).float()
    cell = [-(-masks.shape[axis] // maps.shape[axis]) for axis in (2, 3)]
    whole_cells = cell[0] * maps.shape[2], cell[1] * maps.shape[3]
    if masks.shape[2:] != whole_cells:
        masks = functional.interpolate(masks, whole_cells, mode="nearest-exact")
    return functional.avg_pool2d(masks, cell)


def is_drawn(masks: Tensor) -> Tensor:
    return masks.amax((2, 3)) > 0
