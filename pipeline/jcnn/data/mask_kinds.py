"""Rougher and wrong masks made from exact ones, to measure how careful an annotator must be."""

import numpy as np

from jcnn.config import MaskKind

COARSE_SLACK = 0.06  # Of the side.
PART = 1 / 3


def spoil(masks: np.ndarray, kind: MaskKind) -> np.ndarray:
    """Return boolean masks (..., H, W) of the kind. An empty one stays empty."""
    if kind == "exact":
        return masks
    planes = masks.reshape(-1, *masks.shape[-2:])
    spoilt = [_spoil(plane, kind) if plane.any() else plane for plane in planes]
    return np.reshape(spoilt, masks.shape)


def _spoil(mask: np.ndarray, kind: MaskKind) -> np.ndarray:
    from scipy.ndimage import distance_transform_edt

    rows, columns = np.nonzero(mask)
    y, x = np.indices(mask.shape)
    if kind == "box":
        return (y >= rows.min()) & (y <= rows.max()) & (x >= columns.min()) & (x <= columns.max())
    if kind == "part":  # The top third of the area, which on an animal is often its head.
        return mask & (y <= np.quantile(rows, PART))
    distance = distance_transform_edt(~mask)
    if kind == "coarse":
        return distance <= COARSE_SLACK * mask.size**0.5
    # As much of the image again, as far from the evidence as can be.
    return ~mask & (distance >= np.quantile(distance, 1 - mask.mean()))
