"""Estimate objects' masks with a linear probe on a frozen ViT's patch features."""

import numpy as np
import torch
from torch import Tensor

from jcnn.data.selection import balancing_weights
from jcnn.masks.features import PatchFeatures
from jcnn.models.looks import locate
from jcnn.models.probe import Probe
from jcnn.training.linear import NEVER, fit_linear

MOST_MASKS = 200  # More add time and nothing else.
INVERSE_PENALTY = 5  # Over the summed loss, so that more masks are trusted more.


class ObjectProbe:
    name = "a linear probe on ViT features"
    folds = 5

    def __init__(self, features: PatchFeatures) -> None:
        self._features = features
        planes = features.loader.evidence.by_user.shape[1]
        self.probe = Probe(features.look.channels, planes, whitened=False)
        features.loader.device.place(self.probe)

    def fit(self, rows: np.ndarray) -> None:
        rows = rows[:MOST_MASKS]
        fit_to_masks(
            self.probe, self._features.patches(rows).cpu(), self._features.mask_shares(rows)
        )

    @torch.no_grad()
    def predict(self, rows: np.ndarray) -> Tensor:
        features = self._features
        images = features.loader.scenes(rows).images
        return locate(self.probe, features.tokens(rows), features.look.grid, images).cpu()


def fit_to_masks(probe: Probe, patches: Tensor, shares: Tensor) -> None:
    """Fit each plane to the share of each patch that its masks cover, (images, planes, patches)."""
    linear = probe.linear
    for plane, share in enumerate(shares.unbind(1)):
        drawn = share.amax(1) > 0
        # A mask that fills no patch by half still has a fullest one.
        inside = share[drawn] >= share[drawn].amax(1, keepdim=True) / 2
        linear.weight[plane], linear.bias[plane] = 0, NEVER
        if drawn.any():
            vectors, labels = patches[drawn].flatten(0, 1).numpy(), inside.view(-1, 1).numpy()
            penalty = 1 / (INVERSE_PENALTY * len(vectors))
            # Unweighted, the many patches of background would cost a bird its head.
            weights = balancing_weights(labels)
            weight, bias = fit_linear(vectors, labels, penalty, multilabel=True, weights=weights)
            linear.weight[plane], linear.bias[plane] = weight[0], bias[0]
