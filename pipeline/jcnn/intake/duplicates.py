"""Find images that are the same picture, saved again, resized or brightened.

Likeness alone is not enough, as a fixed camera's photos and neighbouring slices are alike too.
A copy must match everywhere, and far better than the image matches its other look-alikes.
"""

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

SIDE = 24
NEIGHBOURS = 8
SKETCH_SIDE = 4  # The lowest frequencies that are searched for look-alikes.
SKETCH_DISTANCE = 0.08
LARGEST_DIFFERENCE = 0.4  # At any place, in standard deviations of the picture.
LARGEST_OVERALL_DIFFERENCE = 0.065  # As a root mean square, in the same unit.
LEAST_CONTRAST = 2.0  # In grey levels. Below it a picture is blank, and like any other blank.
NEARER_THAN_OTHERS = 3.0
ROUNDING = 0.4  # In grey levels.
MOST_GAIN = 1.5
DETAIL_SIDE = 96
LARGEST_DETAIL = 0.7  # As LARGEST_DIFFERENCE, at DETAIL_SIDE.
_WAVES = np.cos(np.outer(np.arange(SKETCH_SIDE), (np.arange(SIDE) + 0.5) * np.pi / SIDE))


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Return the (SIDE, SIDE, 3) picture by which an unpadded image is compared."""
    return np.asarray(Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def near_copies(
    sketches: np.ndarray, thumbnail_of: Callable[[int], np.ndarray]
) -> Iterator[tuple[int, int]]:
    """Yield the pairs of rows that are copies, in time that grows about as the rows do."""
    from scipy.spatial import KDTree

    if (count := len(sketches)) < 2:
        return
    tree = KDTree(sketches)
    distances, _ = tree.query(
        sketches, [2], eps=1, distance_upper_bound=SKETCH_DISTANCE, workers=-1
    )
    for row in np.flatnonzero(np.isfinite(distances)).tolist():
        apart, rows = tree.query(sketches[row], min(count, NEIGHBOURS + 1), eps=1)
        apart, rows = apart[rows != row], rows[rows != row]
        others = np.stack([thumbnail_of(other) for other in rows])
        gaps, matches = _compare(thumbnail_of(row), others)
        # The farthest neighbours show how alike mere look-alikes are.
        look_alike = np.sort(gaps)[:, -2 if count > NEIGHBOURS else -1, None]
        stands_out = (NEARER_THAN_OTHERS * np.maximum(gaps, ROUNDING) < look_alike).all(axis=0)
        for other in rows[matches & stands_out & (apart < SKETCH_DISTANCE)].tolist():
            yield row, other


def agree_in_detail(first: np.ndarray, second: np.ndarray, least_side: int) -> bool:
    """Confirm a pair on finer pictures: two parts that lie alike differ only in their details.

    Args:
        least_side: The shortest side that either file has, whose last detail a resize may blur.
    """
    side = int(np.clip(least_side // 2, SIDE, DETAIL_SIDE))

    def standardised(pixels: np.ndarray) -> np.ndarray:
        grey = Image.fromarray(pixels).convert("F").resize((side, side), Image.Resampling.BILINEAR)
        values = np.asarray(grey)
        return (values - values.mean()) / (values.std() + LEAST_CONTRAST)

    return bool(np.abs(standardised(first) - standardised(second)).max() < LARGEST_DETAIL)


def sketch(picture: np.ndarray) -> np.ndarray:
    """Return a short vector that brightness and contrast do not change."""
    frequencies = (_WAVES @ (picture @ np.ones(3)) @ _WAVES.T).ravel()[1:]
    return frequencies / (np.linalg.norm(frequencies) + 1)


def _compare(picture: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two gaps to each other picture, in places and in tones, and whether it matches."""
    own = picture.astype(np.float32).ravel()
    theirs = others.astype(np.float32).reshape(len(others), -1)
    own -= own.mean()
    theirs -= theirs.mean(axis=1, keepdims=True)
    contrast = own.std()
    gain = (contrast / (theirs.std(axis=1, keepdims=True) + 1e-6)).clip(1 / MOST_GAIN, MOST_GAIN)
    difference = np.abs(theirs * gain - own)
    matches = difference.max(axis=1) < LARGEST_DIFFERENCE * contrast
    matches &= np.sqrt((difference**2).mean(axis=1)) < LARGEST_OVERALL_DIFFERENCE * contrast
    matches &= contrast > LEAST_CONTRAST
    # A part that shifts on a plain ground leaves most places alike, and a scene that shifts as a
    # whole keeps its tones.
    tones = np.abs(np.sort(theirs * gain) - np.sort(own))
    return np.stack([np.median(difference, axis=1), tones.mean(axis=1)]), matches
