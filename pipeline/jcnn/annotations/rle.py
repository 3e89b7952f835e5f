"""Masks as COCO's compressed runs, the form in which they are kept."""

import numpy as np
from pycocotools import mask as coco

from jcnn.annotations import limits
from jcnn.annotations.shapes import Size

LONGEST_RUN_LETTERS = 7


def encode(mask: np.ndarray) -> str:
    return str(coco.encode(np.asfortranarray(mask, dtype=np.uint8))["counts"].decode())


def decode(runs: str | list[int], size: Size) -> np.ndarray:
    """Return the mask of COCO's runs, compressed or not, which go down columns."""
    return from_lengths(_decompress(runs) if isinstance(runs, str) else runs, size[::-1]).T


def from_lengths(lengths: list[int] | np.ndarray, size: Size) -> np.ndarray:
    """Return the mask whose runs go along rows and begin with background."""
    limits.check_pixels(*size)
    lengths, pixels = np.asarray(lengths), size[0] * size[1]
    if lengths.sum() != pixels or not 0 <= lengths.min() <= lengths.max() <= pixels:
        raise ValueError("a mask's runs do not add up to its size")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(size)


def unite(runs: list[str], size: Size) -> str:
    return str(coco.merge([{"size": list(size), "counts": r} for r in runs])["counts"].decode())


def area(runs: str, size: Size) -> int:
    return int(coco.area({"size": list(size), "counts": runs}))


def _decompress(runs: str) -> np.ndarray:
    """Return the run lengths. pycocotools hides them, and trusts them to fill the image.

    Each letter holds five bits of a signed number and a flag that more follow.
    """
    codes = np.frombuffer(runs.encode(), np.uint8).astype(np.int64) - ord("0")
    ends = np.flatnonzero(codes & 0x20 == 0)
    widths = np.diff(ends, prepend=-1)
    if widths.sum() != len(codes) or widths.max() > LONGEST_RUN_LETTERS:
        raise ValueError("a mask's runs are damaged")
    starts = ends - widths + 1
    places = np.arange(len(codes)) - np.repeat(starts, widths)
    lengths = np.add.reduceat((codes & 0x1F) << 5 * places, starts)
    lengths -= (codes[ends] >> 4 & 1) << 5 * widths
    for first in (1, 2):  # From the fourth on, a number is the change from two runs before.
        lengths[first::2] = lengths[first::2].cumsum()
    return lengths
