"""The size of the network's input, chosen from the images and their annotations."""

import math

import numpy as np

from jcnn.config import Recipe, Settings
from jcnn.data.dataset import Dataset
from jcnn.plan import Choice, Size
from jcnn.planning.evidence import LARGE, EvidenceSizes

OBJECT_SIDE = 224  # ImageNet's own, at which its features tell objects apart best.
SPOT_SIDE = 192
SCRATCH_SIDE = 96  # The paper's input.
ENLARGED_SIDE = 288  # What a second look is cut from.
PATCHES_SIDE = 352
SMALLEST_EVIDENCE = 12  # Pixels that most evidence should still span after resizing.
TILED_SIDE = 320
TILE = 160
LONGEST_AUTO_SIDE = 1024
WIDEST_ASPECT = 4.0


def choose_size(
    settings: Settings, dataset: Dataset, recipe: Recipe, sizes: EvidenceSizes | None
) -> tuple[Size, Choice]:
    """Return the height and width that every image is fitted to."""
    if (given := settings.data.size) == "auto":
        size, reason = _from_data(settings, dataset, recipe, sizes)
    else:
        size, reason = (given, given) if isinstance(given, int) else given, "data.size says so."
    rows = dataset.manifest.query("mask_share > 0")
    scale = np.minimum(size[0] / rows["height"], size[1] / rows["width"])
    area = (rows["mask_share"] * rows["height"] * rows["width"]).round() * scale**2
    if len(lost := rows["image"][area < 1]):
        reason += (
            f" The evidence of {len(lost)} masks, such as {lost.iloc[0]}'s, is then smaller than "
            "a pixel: raise data.size, or crop the images."
        )
    return size, Choice(subject="Input size", value=f"{size[1]}x{size[0]}", reason=reason)


def grid_of(size: Size, patches: int) -> Size:
    """Return about this many patches in the input's shape, an even number each way."""
    scale = math.sqrt(patches / math.prod(size)) / 2
    return 2 * max(1, round(size[0] * scale)), 2 * max(1, round(size[1] * scale))


def tile_for(size: Size) -> int | None:
    """Return a tile's side where the input is so large that tiles save most of the work."""
    return min(TILE, *size) if math.prod(size) >= 3 * TILE**2 else None


def _from_data(
    settings: Settings, dataset: Dataset, recipe: Recipe, sizes: EvidenceSizes | None
) -> tuple[Size, str]:
    heights, widths = dataset.manifest[["height", "width"]].to_numpy(float).T
    aspect = float(np.median(widths / heights).clip(1 / WIDEST_ASPECT, WIDEST_ASPECT))
    own_side = float(np.median(np.sqrt(widths * heights)))
    pretrained = settings.model.has_weights
    if recipe == "two-looks":  # The looks enlarge what they need, so no pixel is stored twice.
        side = min(ENLARGED_SIDE, own_side * 1.1)
    elif recipe == "patches":
        side = min(PATCHES_SIDE, 2 * own_side)
    elif pretrained:
        side = min(SPOT_SIDE if sizes and sizes.median < LARGE else OBJECT_SIDE, 2 * own_side)
    else:
        side = min(SCRATCH_SIDE, own_side)
    reason = "It has the images' median shape, and as many pixels as the recipe can use."
    if sizes:
        needed = SMALLEST_EVIDENCE / sizes.lower
        if needed > TILED_SIDE and recipe == "fine-tune":  # Tiles make more pixels cheap.
            needed *= 1.25
        longest = LONGEST_AUTO_SIDE if recipe == "fine-tune" else LONGEST_AUTO_SIDE / 2
        if (grown := min(needed, own_side, longest / math.sqrt(max(aspect, 1 / aspect)))) > side:
            side, reason = grown, "It has the images' median shape, and keeps small evidence seen."

    # Coarse steps, so that one more mask or image rarely changes the size and empties the cache.
    step = 32 if pretrained else 16
    height, width = side / math.sqrt(aspect), side * math.sqrt(aspect)
    return (max(2, round(height / step)) * step, max(2, round(width / step)) * step), reason
