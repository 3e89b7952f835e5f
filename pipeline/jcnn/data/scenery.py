"""A background as whole as a real one, to paste objects on.

Paint in place of the source's object, or its black bars, would hide much of what a model with a
shortcut reads, and the audit's gap would come out too small.
"""

import torch
from torch import Tensor

from jcnn.data import swap
from jcnn.data.swap import Scenes

# Where to look for scenery, as shares of height and width. Sideways comes first, as sky stays sky.
SHIFTS = [
    (down, across)
    for down in (0, 1 / 4, -1 / 4, 1 / 2)
    for across in (1 / 4, -1 / 4, 1 / 2, 1 / 8, -1 / 8, 3 / 8, -3 / 8, 0)
]


def bars(images: Tensor) -> Tensor:
    """Return the black rows and columns that fitting adds, (batch, 1, H, W)."""
    dark = images.abs().amax(1, keepdim=True) == 0
    return dark.all(2, keepdim=True) | dark.all(3, keepdim=True)


def scenery(scenes: Scenes) -> Tensor:
    """Return the images with evidence and bars covered by other parts of their own background."""
    hidden = swap.erased_region(scenes) | bars(scenes.images)
    count, _, height, width = hidden.shape
    # Move pixels' numbers, which is cheaper than moving their colours.
    own = torch.arange(height * width, dtype=torch.int32, device=hidden.device)
    visible = origins = own.view(height, width).masked_fill(hidden[:, 0], -1)
    for down, across in SHIFTS:
        moved = visible.roll((round(down * height), round(across * width)), (1, 2))
        origins = torch.where(origins < 0, moved, origins)
    index = origins.clamp(min=0).long().view(count, 1, -1).expand(-1, 3, -1)
    copied = scenes.images.flatten(2).gather(2, index).view_as(scenes.images)
    unfilled = origins[:, None] < 0
    return swap.paste(swap.erase(scenes), unfilled, copied) if unfilled.any() else copied
