"""Masks as COCO's compressed runs, the form in which they are kept."""

import warnings

import numpy as np
from pycocotools import mask as coco

from jcnn.annotations.shapes import Size

# Harmless, and raised on every call of `decode` under NumPy 2.
warnings.filterwarnings("ignore", "__array__ implementation", DeprecationWarning, "pycocotools")


def encode(mask: np.ndarray) -> str:
    return str(coco.encode(np.asfortranarray(mask, dtype=np.uint8))["counts"].decode())


def decode(runs: str, size: Size) -> np.ndarray:
    return coco.decode({"size": list(size), "counts": runs}).view(bool)


def unite(runs: list[str], size: Size) -> str:
    return str(coco.merge([{"size": list(size), "counts": r} for r in runs])["counts"].decode())


def area(runs: str, size: Size) -> int:
    return int(coco.area({"size": list(size), "counts": runs}))
