"""The one way from a file to the network's input, for training and prediction alike."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile

from jcnn.annotations import matlab, pictures
from jcnn.annotations.reading import MATLAB, VOLUMES, is_dicom, parsing
from jcnn.annotations.shapes import Size
from jcnn.data import scans


def fit(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Scale an image to fit the canvas, keeping its aspect ratio, and centre it on black.

    Args:
        pixels: (height, width, 3) or grey (height, width), uint8.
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


def window(own: Sequence[int], size: Size) -> tuple[slice, slice]:
    """Return where on the canvas an image of the size `own` lies."""
    return _centre(inner_size(own, size), size)


def decode(path: Path, size: Size) -> dict[int | None, np.ndarray]:
    """Return a file's fitted images by slice; a single image is under None."""
    with parsing():
        fitted = list(_decode(path, size))
    return {None: fitted[0]} if len(fitted) == 1 else dict(enumerate(fitted))


def _decode(path: Path, size: Size) -> Iterator[np.ndarray]:
    if path.name.lower().endswith(VOLUMES):
        yield from (fit(grey, size) for grey in scans.volume_slices(path))
    elif path.name.lower().endswith(MATLAB):
        yield fit(scans.to_bytes(matlab.read_image(path)), size)
    elif is_dicom(str(path)):
        yield from (fit(frame, size) for frame in scans.dicom_frames(path))
    else:
        with pictures.open_picture(path) as picture:
            yield from (_fit_picture(page, path, size) for page in pictures.pages(picture))


def _fit_picture(picture: Image.Image, path: Path, size: Size) -> np.ndarray:
    orientation = pictures.orientation_of(picture)
    inner = inner_size((picture.height, picture.width), pictures.turned(size, orientation))
    # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
    reduced = picture.draft(None, inner[::-1])
    small = _resize(_eight_bits(picture, path), inner, reduced[1] if reduced else None)
    return _pad(np.asarray(pictures.upright(small, orientation)), size)


def _eight_bits(picture: Image.Image, path: Path) -> Image.Image:
    """Return grey or RGB. Pillow's own conversion would clip or darken a 16-bit picture."""
    if picture.mode.startswith(("I", "F")):
        return Image.fromarray(scans.to_bytes(np.asarray(picture)))
    if isinstance(picture, TiffImageFile) and picture.tag_v2.get(BITSPERSAMPLE, (1,))[0] > 8:
        import tifffile

        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages[picture.tell()]
            values = np.moveaxis(page.asarray(), page.axes.index("S"), -1)
        return Image.fromarray(scans.to_bytes(values[..., :3]))
    if picture.has_transparency_data:  # On grey, both black and white ink stay visible.
        ground = Image.new("RGBA", picture.size, "grey")
        return Image.alpha_composite(ground, picture.convert("RGBA")).convert("RGB")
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
    canvas = np.zeros((*size, *inner.shape[2:]), inner.dtype)
    canvas[_centre(inner.shape, size)] = inner
    return canvas


def _lost_specks(mask: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return the small pixels that hold evidence, yet have none beside them in `fitted`."""
    from scipy.ndimage import maximum_filter

    touched = mask
    for axis, length in enumerate(fitted.shape):
        starts = (np.arange(length) * mask.shape[axis] / length).round().astype(int)
        touched = np.logical_or.reduceat(touched, starts, axis)
    return touched & ~maximum_filter(fitted, 3)
