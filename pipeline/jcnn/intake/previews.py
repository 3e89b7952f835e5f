"""Decode each new image once, for the small descriptions by which its copies are found."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from jcnn import files, progress
from jcnn.data import images, packing
from jcnn.data.cache import ArrayCache
from jcnn.data.parallel import in_processes, in_threads
from jcnn.errors import DataError
from jcnn.intake import duplicates, likeness, look_alikes
from jcnn.intake.samples import Sample

VERSION = 1  # Raise it when a description, or a comparison of two previews, would change.
REMEMBERED_FILES = 16
DESCRIPTION = np.dtype(
    [
        ("is_blank", bool),
        ("thumbnail", np.uint8, (duplicates.SIDE, duplicates.SIDE, 3)),
        ("coarse", np.float32, duplicates.SKETCH_SIDE**2 - 1),
        ("sketch", np.float16, (look_alikes.WAVES, look_alikes.WAVES)),
    ]
)


class Previews:
    """Descriptions are always cached. Previews are too, unless the data set is large."""

    def __init__(self, cache_dir: Path) -> None:
        self._pixels = packing.image_cache(cache_dir, packing.PREVIEW)
        self.folder = packing.versioned(cache_dir) / f"previews-{VERSION}"
        self._descriptions = ArrayCache(self.folder)
        self._decoded = lru_cache(REMEMBERED_FILES)(_decode)

    def add(self, samples: Sequence[Sample]) -> dict[str, str]:
        """Describe the new samples. Return the cause for each file that fails, by its hash."""
        new = list({s.file.hash: s for s in samples if s.key not in self._descriptions}.values())
        is_large = len(samples) > packing.LARGE
        preview_bytes = 0 if is_large else 3 * packing.PREVIEW[0] * packing.PREVIEW[1]
        files.require_space(self.folder, len(new) * (DESCRIPTION.itemsize + preview_bytes))

        def describe(sample: Sample) -> str | list[tuple[str, bytes, np.ndarray | None]]:
            try:
                decoded = _decode(sample.file.path, sample.file.hash)
            except DataError as error:
                return str(error)
            # To read one slice again would mean to read its whole volume.
            is_kept = not is_large or len(decoded) > 1
            return [
                (key, _describe(_unpadded(pixels, sample)), pixels if is_kept else None)
                for key, pixels in decoded.items()
            ]

        faults = {}
        # A process takes many files at once, and the slices of so many volumes would not fit.
        run = in_threads if any(sample.header.slices for sample in new) else in_processes
        results = progress.track(run(describe, new), "Decoding images", len(new))
        for sample, result in zip(new, results, strict=True):
            if isinstance(result, str):
                faults[sample.file.hash] = result
                continue
            for key, description, pixels in result:
                self._descriptions.put(key, np.frombuffer(description, np.uint8))
                if pixels is not None:
                    self._pixels.put(key, pixels)
        self._pixels.flush()
        self._descriptions.flush()
        return faults

    def part(self, sample: Sample, name: str) -> np.ndarray:
        """Return a field of the sample's `DESCRIPTION`."""
        return np.asarray(self._descriptions[sample.key].view(DESCRIPTION)[name][0])

    def stack(self, samples: Sequence[Sample], name: str) -> np.ndarray:
        parts = (self.part(sample, name) for sample in samples)
        return np.fromiter(parts, DESCRIPTION[name], len(samples))

    def picture(self, sample: Sample) -> np.ndarray:
        """Return the preview without its padding."""
        if sample.key in self._pixels:
            return _unpadded(self._pixels[sample.key], sample)
        return _unpadded(self._decoded(sample.file.path, sample.file.hash)[sample.key], sample)


def _decode(path: str, file_hash: str) -> dict[str, np.ndarray]:
    return packing.decode_by_key(Path(path), file_hash, packing.PREVIEW)


def _unpadded(pixels: np.ndarray, sample: Sample) -> np.ndarray:
    return pixels[images.window(sample.header.size, packing.PREVIEW)]


def _describe(pixels: np.ndarray) -> bytes:
    thumbnail = duplicates.thumbnail(pixels)
    is_blank = (thumbnail == thumbnail[0, 0]).all() and (pixels == pixels[0, 0]).all()
    sketches = duplicates.sketch(thumbnail), look_alikes.sketch(likeness.log_brightness(pixels))
    return np.array((is_blank, thumbnail, *sketches), DESCRIPTION).tobytes()
