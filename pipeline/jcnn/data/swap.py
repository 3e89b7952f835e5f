"""Cut evidence out of images and put it on other backgrounds. Training and the audit share this."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

DISTANCE_GRID = 40  # Cells along the mean side; margins need no finer.
ERASE_MARGIN = 0.04  # Of the side. Estimates miss edges, and a background must keep no evidence.


class Scenes(NamedTuple):
    images: Tensor
    """(batch, 3, H, W), in [0, 1]."""
    evidence: Tensor
    """(batch, K, H, W), boolean. K is 1, or the number of classes for multi-label data."""
    shortcut_patches: Tensor
    """(batch, 1, H, W), boolean: artefacts, and context that tells the class by itself."""

    def any_evidence(self) -> Tensor:
        return self.evidence.any(1, keepdim=True)


def distance_to(masks: Tensor) -> Tensor:
    """Return each pixel's approximate distance from the mask, as a share of the mean side.

    Args:
        masks: (batch, 1, H, W), boolean. An empty one gives distances far above 1.
    """
    height, width = masks.shape[2:]
    side = math.sqrt(height * width)
    cell = max(1, round(side / DISTANCE_GRID))
    squares = (1 - functional.max_pool2d(masks.float(), cell, ceil_mode=True)) * 1e8
    for _ in ("rows", "columns"):  # The squared Euclidean distance separates by axis.
        places = torch.arange(squares.shape[3], dtype=squares.dtype, device=masks.device)
        steps = (places[:, None] - places) ** 2
        squares = (squares.contiguous()[..., None, :] + steps).amin(-1).mT
    return _resize(squares.sqrt().contiguous() * (cell / side), masks).masked_fill_(masks, 0)


def kept_region(scenes: Scenes, margins: Tensor | float) -> Tensor:
    """Return the evidence and the context within `margins` of it, less any shortcut patches."""
    evidence = scenes.any_evidence()
    if isinstance(margins, float) and margins == 0:
        return evidence
    return evidence | ((distance_to(evidence) < margins) & ~scenes.shortcut_patches)


def erased_region(scenes: Scenes) -> Tensor:
    return distance_to(scenes.any_evidence()) < ERASE_MARGIN


def erase(scenes: Scenes) -> Tensor:
    """Return the images with their evidence painted over in the colours that surround it."""
    return paint_over(scenes.images, erased_region(scenes))


def paint_over(images: Tensor, hole: Tensor) -> Tensor:
    """Fill a boolean `hole`, (batch, 1, H, W), with the colours that surround it."""
    visible = torch.cat([images, torch.ones_like(images[:, :1])], 1) * ~hole
    pyramid = [functional.avg_pool2d(visible, 4, ceil_mode=True)]
    while max(pyramid[-1].shape[2:]) > 1:
        pyramid.append(functional.avg_pool2d(pyramid[-1], 2, ceil_mode=True))
    top = pyramid.pop()
    fill = top[:, :3] / top[:, 3:].clamp(min=1e-6)
    for level in reversed(pyramid):  # What a level cannot see, it takes from the coarser one.
        fill = level[:, :3] + (1 - level[:, 3:]) * _resize(fill, level)
    return paste(_resize(fill, hole), hole, images)


def exchange_artefacts(scenes: Scenes, sources: Scenes, decoys: Scenes) -> Tensor:
    """Return the images with their own artefacts painted over, and the sources' in their place.

    An image that has none is painted over where its decoy has one, or the paint would tell.
    """
    has_own = scenes.shortcut_patches.any((2, 3), keepdim=True)
    own = torch.where(has_own, scenes.shortcut_patches, decoys.shortcut_patches)
    moved = erased_region(sources._replace(evidence=sources.shortcut_patches))
    return paste(sources.images, moved, erase(scenes._replace(evidence=own)))


def paste(foregrounds: Tensor, regions: Tensor, backgrounds: Tensor) -> Tensor:
    return torch.where(regions, foregrounds, backgrounds)


def _resize(maps: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(maps, like.shape[2:], mode="bilinear")
