"""Masks as COCO's compressed runs, the form in which they are kept."""

import warnings

import numpy as np
from pycocotools import mask as coco

from jcnn.annotations import limits
from jcnn.annotations.shapes import Size

# Harmless, and raised on every call of `decode` under NumPy 2.
warnings.filterwarnings("ignore", "__array__ implementation", DeprecationWarning, "pycocotools")


def encode(mask: np.ndarray) -> str:
    return str(coco.encode(np.asfortranarray(mask, dtype=np.uint8))["counts"].decode())


def decode(runs: str, size: Size) -> np.ndarray:
    return coco.decode({"size": list(size), "counts": runs}).view(bool)


def from_lengths(lengths: list[int], size: Size) -> np.ndarray:
    """Return the mask whose runs go along rows and begin with background."""
    limits.check_pixels(*size)
    if sum(lengths) != size[0] * size[1] or min(lengths) < 0:
        raise ValueError("a mask's runs do not add up to its size")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(size)


def unite(runs: list[str], size: Size) -> str:
    return str(coco.merge([{"size": list(size), "counts": r} for r in runs])["counts"].decode())


def area(runs: str, size: Size) -> int:
    return int(coco.area({"size": list(size), "counts": runs}))
