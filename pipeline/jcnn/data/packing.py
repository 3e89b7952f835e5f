"""Decode images, and keep their pixels in the cache while that is affordable."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from jcnn import files, progress
from jcnn.annotations.shapes import Size
from jcnn.data import images
from jcnn.data.cache import ArrayCache
from jcnn.data.parallel import in_threads
from jcnn.data.scans import GreyScale
from jcnn.errors import DataError

DECODER_VERSION = 4  # Raise it when a file would give other pixels, masks or headers.
PREVIEW = (128, 128)  # The size at which `convert` checks and compares the images.
LARGE = 5_000  # With more images, only a sample is kept in full.
MOST_PIXEL_BYTES = 2 * 2**30  # Of a large data set, at its input size.


def slice_key(file_hash: str, index: int | None) -> str:
    return file_hash if index is None else files.hash_value([file_hash, index])


def versioned(cache_dir: Path) -> Path:
    return cache_dir / f"decoded-{DECODER_VERSION}"


def image_cache_folder(cache_dir: Path, size: Size, grey_scale: GreyScale = "robust") -> Path:
    return versioned(cache_dir) / f"images-{size[0]}x{size[1]}-{grey_scale}"


def image_cache(cache_dir: Path, size: Size, grey_scale: GreyScale = "robust") -> ArrayCache:
    return ArrayCache(image_cache_folder(cache_dir, size, grey_scale))


def keeps_pixels(count: int, size: Size) -> bool:
    """Tell whether so many images are cached at this size, or decoded whenever they are read."""
    return count <= LARGE or 3 * count * math.prod(size) <= MOST_PIXEL_BYTES


def decode_by_key(
    path: Path, file_hash: str, size: Size, grey_scale: GreyScale = "robust"
) -> dict[str, np.ndarray]:
    decoded = images.decode(path, size, grey_scale)
    return {slice_key(file_hash, index): pixels for index, pixels in decoded.items()}


def pack(
    paths: Mapping[str, Path], size: Size, cache: ArrayCache, grey_scale: GreyScale = "robust"
) -> dict[str, str]:
    """Decode files, given by content hash, and return the cause for each that fails."""
    faults = {}

    def decode(file_hash: str) -> dict[str, np.ndarray]:
        try:
            return decode_by_key(paths[file_hash], file_hash, size, grey_scale)
        except DataError as error:
            faults[file_hash] = str(error)
            return {}

    def arrays() -> Iterator[tuple[str, np.ndarray]]:
        for decoded in progress.track(in_threads(decode, paths), "Decoding images", len(paths)):
            yield from decoded.items()

    cache.add(arrays())
    return faults
