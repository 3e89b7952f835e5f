"""Opening picture files, and turning them upright."""

import base64
import io
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from jcnn.annotations import limits
from jcnn.annotations.reading import CAMERA_RAW, read_text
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


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """Read the header of a picture, or of the one that a LabelMe file holds."""
    if path.name.lower().endswith(CAMERA_RAW):  # Many are TIFFs, whose thumbnail Pillow would read.
        raise DataError("it is a camera's raw file. Convert it to JPEG, PNG or TIFF")
    # Given a path, Pillow maps a plain TIFF into memory with its turned size, which scrambles it.
    with _content(path) as file, open_bytes(file) as picture:
        yield picture


def open_bytes(source: BinaryIO) -> Image.Image:
    """Read a picture's header, and refuse it if it is past a limit."""
    try:
        picture = Image.open(source, formats=FORMATS)
    except UnidentifiedImageError:
        raise DataError(
            "it is not a picture in a known format. Convert HEIC and the like to JPEG or PNG"
        ) from None
    except Image.DecompressionBombError:
        raise DataError(f"it is over the limit of {limits.PIXELS // 10**6} megapixels") from None
    try:
        limits.check_pixels(picture.height, picture.width)
    except DataError:
        picture.close()
        raise
    return picture


def page_count(picture: Image.Image) -> int:
    """Return how many slices a TIFF stack has. Smaller pages are previews, not slices."""
    if not isinstance(picture, TiffImageFile) or not picture.is_animated:
        return 1
    sizes = {page.size for page in islice(ImageSequence.Iterator(picture), limits.SLICES)}
    picture.seek(0)
    count = picture.n_frames if len(sizes) == 1 else 1
    limits.check_pixels(picture.height, picture.width, count)
    return int(count)


def pages(picture: Image.Image) -> Iterator[Image.Image]:
    return islice(ImageSequence.Iterator(picture), page_count(picture))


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


def _content(path: Path) -> BinaryIO:
    if path.suffix.lower() == ".json":
        return io.BytesIO(base64.b64decode(json.loads(read_text(path))["imageData"]))
    limits.check_bytes(path, limits.FILE_BYTES)
    return path.open("rb")
