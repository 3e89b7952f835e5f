"""The one way from a file to the network's input, for training and prediction alike."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from jcnn.annotations import pictures
from jcnn.annotations.reading import PICTURES, parsing
from jcnn.annotations.shapes import Size
from jcnn.data.frames import slice_name
from jcnn.data.inventory import walk
from jcnn.data.threads import in_threads
from jcnn.errors import DataError


def fit(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Scale an image to fit the canvas, keeping its aspect ratio, and centre it on black.

    Args:
        pixels: (height, width, 3), uint8.
        size: The canvas's height and width.
    """
    height, width = inner_size(pixels.shape[:2], size)
    return _pad(np.asarray(_resize(Image.fromarray(pixels), (height, width))), size)


def fit_mask(mask: np.ndarray, size: Size) -> np.ndarray:
    """Fit a boolean mask as `fit` does its image. A speck keeps at least one pixel."""
    inner = inner_size(mask.shape, size)
    if mask.shape == inner:
        return _pad(mask, size)
    shrinking = inner[0] < mask.shape[0]
    method = Image.Resampling.BOX if shrinking else Image.Resampling.BILINEAR
    grey = Image.fromarray(mask * np.uint8(255))
    fitted = np.asarray(grey.resize(inner[::-1], method)) > 127
    if shrinking:
        fitted |= _lost_specks(mask, fitted)
    return _pad(fitted, size)


def inner_size(own: Sequence[int], size: Size) -> Size:
    """Return the size of an image on the canvas."""
    scale = min(size[0] / own[0], size[1] / own[1])
    return max(1, round(own[0] * scale)), max(1, round(own[1] * scale))


def window(inner: Sequence[int], size: Size) -> tuple[slice, slice]:
    """Return where on the canvas an image of the size `inner` lies."""
    top, left = (size[0] - inner[0]) // 2, (size[1] - inner[1]) // 2
    return np.s_[top : top + inner[0], left : left + inner[1]]


def decode(path: Path, size: Size) -> dict[int | None, np.ndarray]:
    """Return a file's fitted images by slice; a single image is under None."""
    with parsing():
        return {None: _decode_picture(path, size)}


def read_fitted(paths: Sequence[Path], size: Size) -> Iterator[tuple[str, np.ndarray | DataError]]:
    """Yield the name and fitted pixels of each image in the files and folders, or its error."""

    def read(path: Path) -> list[tuple[str, np.ndarray | DataError]]:
        try:
            return [(slice_name(str(path), i), pixels) for i, pixels in decode(path, size).items()]
        except DataError as error:
            return [(str(path), DataError(f"{path} cannot be read: {error}."))]

    for images in in_threads(read, (file for path in paths for file in _images_at(path))):
        yield from images


def _images_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [path / name for name, _ in walk(path) if name.lower().endswith(PICTURES)]


def _decode_picture(path: Path, size: Size) -> np.ndarray:
    with pictures.open_picture(path) as picture:
        orientation = pictures.orientation_of(picture)
        inner = inner_size((picture.height, picture.width), pictures.turned(size, orientation))
        # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
        reduced = picture.draft(None, inner[::-1])
        small = _resize(_as_rgb(picture), inner, reduced[1] if reduced else None)
        return _pad(np.asarray(pictures.upright(small, orientation)), size)


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(picture, np.float32))
        low, high = values.min(), values.max()
        grey = ((values - low) * (255 / max(high - low, 1e-12))).round().astype(np.uint8)
        return Image.fromarray(grey).convert("RGB")
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _resize(
    picture: Image.Image, size: Size, box: tuple[float, float, float, float] | None = None
) -> Image.Image:
    return picture.resize(size[::-1], Image.Resampling.BILINEAR, box, reducing_gap=3)


def _pad(inner: np.ndarray, size: Size) -> np.ndarray:
    canvas = np.zeros((*size, *inner.shape[2:]), inner.dtype)
    canvas[window(inner.shape, size)] = inner
    return canvas


def _lost_specks(mask: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return the small pixels that hold evidence, yet have none beside them in `fitted`."""
    from scipy.ndimage import maximum_filter

    touched = mask
    for axis, length in enumerate(fitted.shape):
        starts = (np.arange(length) * mask.shape[axis] / length).round().astype(int)
        touched = np.logical_or.reduceat(touched, starts, axis)
    return touched & ~maximum_filter(fitted, 3)
