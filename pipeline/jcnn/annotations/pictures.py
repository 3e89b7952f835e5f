"""Opening picture files, and turning them upright."""

import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from jcnn.annotations import limits
from jcnn.annotations.shapes import Size
from jcnn.errors import DataError

# Whatever a file is named, only these decoders see it.
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "JPEG2000", "PPM")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `limits` rules.


def open_picture(path: Path) -> Image.Image:
    """Read a picture's header, and refuse it if it is past a limit."""
    limits.check_bytes(path, limits.FILE_BYTES)
    try:
        picture = Image.open(path, formats=FORMATS)
    except UnidentifiedImageError:
        raise DataError("it is not a picture in a known format") from None
    except Image.DecompressionBombError:
        raise DataError(f"it is over the limit of {limits.PIXELS // 10**6} megapixels") from None
    try:
        limits.check_pixels(picture.height, picture.width)
    except DataError:
        picture.close()
        raise
    return picture


def orientation_of(picture: Image.Image) -> int:
    """Return the EXIF turn that the decoded pixels still need. Pillow turns a TIFF itself."""
    if "exif" not in picture.info or picture.format == "TIFF":
        return 1
    orientation = picture.getexif().get(ExifTags.Base.Orientation)
    return orientation if orientation in _UPRIGHT else 1


def turned(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation >= 5 else size


def upright(picture: Image.Image, orientation: int) -> Image.Image:
    return picture.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else picture


def upright_mask(mask: np.ndarray, orientation: int) -> np.ndarray:
    return np.asarray(upright(Image.fromarray(mask), orientation))
