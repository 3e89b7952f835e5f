"""Grey and RGB TIFFs of more than 8 bits, which Pillow cuts short, inverts or cannot open."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from jcnn.annotations import limits, pictures
from jcnn.annotations.reading import CAMERA_RAW, has_signature
from jcnn.annotations.shapes import Size
from jcnn.errors import DataError

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB = range(3)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # Its lines name no file; ours do.


@dataclass(frozen=True)
class Page:
    """One stored image.

    Attributes:
        values: Grey (height, width) or (height, width, 3); higher is brighter.
        opacity: (height, width), in [0, 1].
        white: The highest value that the file's type can hold, if that is unsigned.
        orientation: The EXIF turn that the values still need.
    """

    values: np.ndarray
    opacity: np.ndarray | None
    white: int | None
    orientation: int


def recognises(path: Path) -> bool:
    if path.name.lower().endswith(CAMERA_RAW) or not has_signature(str(path), 0, SIGNATURES):
        return False
    with _open(path) as tiff:
        page = tiff.pages.first
        return page.photometric <= RGB and np.max(page.bitspersample) > 8


def read_layout(path: Path) -> tuple[Size, int]:
    """Return the upright size, and the number of slices."""
    with _open(path) as tiff:
        first, *others = _slices(tiff)
        size = pictures.turned((first.imagelength, first.imagewidth), _orientation(first))
        return size, 1 + len(others)


def read(path: Path) -> Iterator[Page]:
    with _open(path) as tiff:
        yield from map(_read_page, _slices(tiff))


def _open(path: Path) -> Any:
    import tifffile

    limits.check_bytes(path, limits.FILE_BYTES)
    # Read as plain TIFF, or the pages of some microscopes' files would lack their tags.
    return tifffile.TiffFile(path, is_lsm=False, is_scanimage=False)


def _slices(tiff: Any) -> list[Any]:
    """Return the pages of a stack. Smaller pages are previews, not slices."""
    pages = list(islice(tiff.pages, limits.SLICES + 1))
    pages = pages if len({page.shape for page in pages}) == 1 else pages[:1]
    first = pages[0]
    limits.check_pixels(first.imagelength, first.imagewidth, len(pages))
    if first.samplesperpixel > (4 if first.photometric == RGB else 1 + _has_alpha(first)):
        raise DataError(f"it has {first.samplesperpixel} channels. Save it as grey or RGB")
    if first.imagedepth > 1:
        raise DataError("it holds a volume in one page. Save it with a page for each slice")
    return pages


def _read_page(page: Any) -> Page:
    samples = page.asarray()
    samples = np.moveaxis(samples, page.axes.index("S"), -1) if "S" in page.axes else samples
    samples = samples.reshape(page.imagelength, page.imagewidth, -1)
    white = 2**page.bitspersample - 1 if samples.dtype.kind == "u" else None
    values = samples[..., :3] if page.photometric == RGB else samples[..., 0]
    if page.photometric == WHITE_IS_ZERO:
        values = white - values if white else -values.astype(np.float64)
    opacity = samples[..., -1] / (white or 1) if _has_alpha(page) else None
    return Page(values, opacity, white, _orientation(page))


def _has_alpha(page: Any) -> bool:
    return any(page.extrasamples)


def _orientation(page: Any) -> int:
    orientation = int(page.tags.valueof("Orientation", 1))
    return orientation if 1 <= orientation <= 8 else 1
