"""Decode each image once, into the cache."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from jcnn import files, progress
from jcnn.annotations.shapes import Size
from jcnn.data import images
from jcnn.data.cache import ArrayCache
from jcnn.data.scans import GreyScale
from jcnn.data.threads import in_threads
from jcnn.errors import DataError

DECODER_VERSION = 4  # Raise it when a file would give other pixels, masks or headers.
PREVIEW = (128, 128)  # The size at which `convert` checks and compares the images.


def slice_key(file_hash: str, index: int | None) -> str:
    return file_hash if index is None else files.hash_value([file_hash, index])


def versioned(cache_dir: Path) -> Path:
    return cache_dir / f"decoded-{DECODER_VERSION}"


def image_cache(cache_dir: Path, size: Size, grey_scale: GreyScale = "robust") -> ArrayCache:
    return ArrayCache(versioned(cache_dir) / f"images-{size[0]}x{size[1]}-{grey_scale}")


def pack(
    paths: Mapping[str, Path], size: Size, cache: ArrayCache, grey_scale: GreyScale = "robust"
) -> dict[str, str]:
    """Decode files, given by content hash, and return the cause for each that fails."""
    faults = {}

    def decode(file_hash: str) -> dict[str, np.ndarray]:
        try:
            decoded = images.decode(paths[file_hash], size, grey_scale)
        except DataError as error:
            faults[file_hash] = str(error)
            return {}
        return {slice_key(file_hash, index): pixels for index, pixels in decoded.items()}

    def arrays() -> Iterator[tuple[str, np.ndarray]]:
        for decoded in progress.track(in_threads(decode, paths), "Decoding images", len(paths)):
            yield from decoded.items()

    cache.add(arrays())
    return faults


def pack_all(
    paths: Mapping[str, Path], size: Size, cache: ArrayCache, grey_scale: GreyScale
) -> None:
    """As `pack`, but raise on a file that cannot be read."""
    for file_hash, fault in pack(paths, size, cache, grey_scale).items():
        raise DataError(f"{paths[file_hash]} cannot be read: {fault}.")
