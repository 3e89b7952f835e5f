"""The size of the network's input, chosen from the images and their annotations."""

import math
from collections.abc import Sequence

import numpy as np

from jcnn.annotations.shapes import Size
from jcnn.config import Settings
from jcnn.data.evidence import is_small, typical_span

OBJECT_SIDE = 224  # ImageNet's own, at which its features tell objects apart best.
SPOT_SIDE = 192
SCRATCH_SIDE = 96  # The paper's input.
SMALLEST_EVIDENCE = 12  # Pixels that most evidence should still span after resizing.
TILED_SIDE = 320
LONGEST_AUTO_SIDE = 1024
WIDEST_ASPECT = 4.0


def choose_size(
    settings: Settings, image_sizes: Sequence[Size], evidence_spans: Sequence[float]
) -> Size:
    """Return the canvas that every image is fitted to.

    Args:
        image_sizes: Each image's own upright size.
        evidence_spans: For each drawn, non-empty mask of the training split, the square root of
            its area as a share of its image's area.
    """
    if (size := settings.data.size) != "auto":
        return (size, size) if isinstance(size, int) else size
    heights, widths = np.array(image_sizes, dtype=float).T
    aspect = float(np.median(widths / heights).clip(1 / WIDEST_ASPECT, WIDEST_ASPECT))
    own_side = float(np.median(np.sqrt(widths * heights)))
    stretch = math.sqrt(max(aspect, 1 / aspect))

    pretrained = settings.model.has_weights
    usual = SPOT_SIDE if is_small(typical_span(evidence_spans)) else OBJECT_SIDE
    side = min(usual, 2 * own_side) if pretrained else min(SCRATCH_SIDE, own_side)
    if len(evidence_spans):
        needed = SMALLEST_EVIDENCE / float(np.quantile(evidence_spans, 0.25))
        if needed > TILED_SIDE:  # Training will take tiles, so more pixels cost little.
            needed *= 1.25
        side = max(side, min(needed, own_side, LONGEST_AUTO_SIDE / stretch))

    # Coarse steps, so that one more mask rarely changes the size and empties the cache.
    step = 32 if pretrained else 16
    height, width = side / math.sqrt(aspect), side * math.sqrt(aspect)
    return max(2, round(height / step)) * step, max(2, round(width / step)) * step
