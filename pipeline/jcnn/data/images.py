"""The one way from a file to the network's input, for training and prediction alike."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from jcnn.annotations import deep_tiff, matlab, pictures
from jcnn.annotations.reading import MATLAB, VOLUMES, is_dicom, parsing
from jcnn.annotations.shapes import Size
from jcnn.data import full_range, scans
from jcnn.data.scans import GreyScale


def fit(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Scale an image to fit the input size, keeping its aspect ratio, and centre it on black.

    Args:
        pixels: (height, width, 3) or grey (height, width), uint8.
        size: The input's height and width.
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
    """Return the size of a fitted image, without its padding."""
    scale = min(size[0] / own[0], size[1] / own[1])
    return max(1, round(own[0] * scale)), max(1, round(own[1] * scale))


def window(own: Sequence[int], size: Size) -> tuple[slice, slice]:
    """Return where in the input an image of the size `own` lies."""
    return _centre(inner_size(own, size), size)


def decode(
    path: Path, size: Size, grey_scale: GreyScale = "robust"
) -> dict[int | None, np.ndarray]:
    """Return a file's fitted images by slice; a single image is under None.

    Args:
        grey_scale: The rule for scans and for pictures of more than 8 bits.
    """
    with parsing():
        fitted = list(_decode(path, size, grey_scale))
    return {None: fitted[0]} if len(fitted) == 1 else dict(enumerate(fitted))


def fit_picture(picture: Image.Image, size: Size, grey_scale: GreyScale) -> np.ndarray:
    """As `decode`, for a picture that is in memory."""
    rule = scans if grey_scale == "robust" else full_range
    return _fit_picture(picture, size, lambda deep: rule.eight_bits(deep, Path()))


def _decode(path: Path, size: Size, grey_scale: GreyScale) -> Iterator[np.ndarray]:
    rule = scans if grey_scale == "robust" else full_range
    if path.name.lower().endswith(VOLUMES):
        yield from (fit(grey, size) for grey in rule.volume_slices(path))
    elif path.name.lower().endswith(MATLAB):
        yield fit(rule.to_bytes(matlab.read_image(path)), size)
    elif is_dicom(str(path)):
        yield from (fit(frame, size) for frame in rule.dicom_frames(path))
    elif grey_scale == "robust" and deep_tiff.recognises(path):
        yield from (fit(np.asarray(_opaque(page)), size) for page in scans.tiff_pages(path))
    else:
        with pictures.open_picture(path) as picture:
            for page in pictures.pages(picture):
                yield _fit_picture(page, size, lambda deep: rule.eight_bits(deep, path))


def _fit_picture(
    picture: Image.Image, size: Size, eight_bits: Callable[[Image.Image], Image.Image]
) -> np.ndarray:
    orientation = pictures.orientation_of(picture)
    inner = inner_size((picture.height, picture.width), pictures.turned(size, orientation))
    # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
    reduced = picture.draft(None, inner[::-1])
    small = _resize(_opaque(eight_bits(picture)), inner, reduced[1] if reduced else None)
    return _pad(np.asarray(pictures.upright(small, orientation)), size)


def _opaque(picture: Image.Image) -> Image.Image:
    """Return grey or RGB."""
    if picture.has_transparency_data:  # On grey, both black and white ink stay visible.
        layer = picture if picture.mode == "RGBA" else picture.convert("RGBA")
        (ground := Image.new("RGB", picture.size, "grey")).paste(layer, mask=layer)
        return ground
    return picture if picture.mode in ("L", "RGB") else picture.convert("RGB")


def _resize(
    picture: Image.Image, size: Size, box: tuple[float, float, float, float] | None = None
) -> Image.Image:
    small = picture.resize(size[::-1], Image.Resampling.BILINEAR, box, reducing_gap=3)
    return small if small.mode == "RGB" else small.convert("RGB")


def _centre(inner: Sequence[int], size: Size) -> tuple[slice, slice]:
    top, left = (size[0] - inner[0]) // 2, (size[1] - inner[1]) // 2
    return np.s_[top : top + inner[0], left : left + inner[1]]


def _pad(inner: np.ndarray, size: Size) -> np.ndarray:
    fitted = np.zeros((*size, *inner.shape[2:]), inner.dtype)
    fitted[_centre(inner.shape, size)] = inner
    return fitted


def _lost_specks(mask: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return the small pixels that hold evidence, yet have none beside them in `fitted`."""
    from scipy.ndimage import maximum_filter

    touched = mask
    for axis, length in enumerate(fitted.shape):
        starts = (np.arange(length) * mask.shape[axis] / length).round().astype(int)
        touched = np.logical_or.reduceat(touched, starts, axis)
    return touched & ~maximum_filter(fitted, 3)
