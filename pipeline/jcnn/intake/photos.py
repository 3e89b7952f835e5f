"""Read images that belong to no data set, as for a prediction: files, folders, or pixels."""

import mimetypes
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from jcnn.annotations import dicom, label_maps, limits, reading
from jcnn.annotations.shapes import Size
from jcnn.data.images import decode, fit_picture
from jcnn.data.parallel import Budget, in_threads
from jcnn.data.scans import GreyScale
from jcnn.errors import DataError
from jcnn.intake import roles
from jcnn.intake.frames import read_header, slice_name
from jcnn.intake.inventory import walk

# Photos by their names, in formats that jcnn does not read and Python may not know.
UNREAD = (".heic", ".heif", ".hif", ".jxl", ".psd", *reading.CAMERA_RAW)
# Data that lies beside images, in formats that Python may not know.
NOT_PHOTOS = (*reading.DOCUMENTS, *reading.MATLAB, ".cache", ".xlsx", ".parquet", "dicomdir")
# Decoding takes up to eight bytes a pixel, in however many threads and requests at once.
_DECODING = Budget(limits.PIXELS)

OneImage = str | os.PathLike[str] | Image.Image | ArrayLike
Images = OneImage | Iterable[OneImage]


def read_fitted(
    images: Images, size: Size, grey_scale: GreyScale = "robust"
) -> Iterator[tuple[str, np.ndarray | DataError]]:
    """Yield each image's name and fitted pixels, or its error. One in memory is named by place."""

    def read(named: tuple[str, Any]) -> list[tuple[str, np.ndarray | DataError]]:
        name, image = named
        try:
            if not isinstance(image, Path):
                with reading.parsing():
                    return [(name, fit_picture(as_picture(image), size, grey_scale))]
            header = read_header(image)
            with _DECODING.taking(header.height * header.width * (header.slices or 1)):
                slices = decode(image, size, grey_scale)
        except DataError as error:
            return [(name, DataError(f"{name} cannot be read: {error}."))]
        return [(slice_name(name, index), pixels) for index, pixels in slices.items()]

    for found in in_threads(read, _each(images)):
        yield from found


def as_picture(image: OneImage) -> Image.Image:
    """Copy a PIL image, or an array in uint8 or in [0, 1] with its channels first or last."""
    if isinstance(image, Image.Image):
        return image.copy()
    pixels = np.asarray(image)
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4) and pixels.shape[2] > 4:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.dtype.kind == "f" and pixels.size and 0 <= pixels.min() <= pixels.max() <= 1:
        pixels = (255 * pixels).round().astype(np.uint8)
    is_picture = pixels.ndim == 2 or pixels.shape[2:] in ((1,), (3,), (4,))
    is_deep_grey = pixels.dtype == np.uint16 and pixels.ndim == 2
    if not (is_picture and pixels.size and (pixels.dtype == np.uint8 or is_deep_grey)):
        raise DataError(
            f"an array of {pixels.dtype} with the shape {pixels.shape} is no image. Give grey, RGB "
            "or RGBA pixels, in uint8 or as floats in [0, 1], not normalised; and several grey "
            "images as a list"
        )
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _each(images: Any) -> Iterator[tuple[str, Any]]:
    is_one = isinstance(images, str | os.PathLike | Image.Image) or getattr(images, "ndim", 0) > 1
    is_stack = getattr(images, "ndim", 0) == 4
    for place, image in enumerate([images] if is_one and not is_stack else images):
        if isinstance(image, str | os.PathLike):
            yield from ((str(file), file) for file in images_at(Path(image).expanduser()))
        else:
            yield str(place), image


def images_at(path: Path) -> list[Path]:
    """Return the files that could be photos, whether or not they can be read."""
    if not path.is_dir():
        return [path]
    files = [full for _, full in walk(path)]
    known = set(roles.images_among(files))
    return [Path(file) for file in files if file in known or _could_be_photo(Path(file))]


def _could_be_photo(path: Path) -> bool:
    """Pass over a file only if its name or content shows that it is something else."""
    name = path.name.lower()
    if name.endswith(NOT_PHOTOS):
        return False
    with suppress(DataError), reading.parsing():  # Decoding it will report the fault.
        if reading.is_dicom(str(path)):
            return not dicom.is_segmentation(path)
        if name.endswith(reading.IMAGES):  # It is named like a mask, as is bottle_label.png.
            return not label_maps.is_mask(path)
        kind, _ = mimetypes.guess_type(name)
        if name.endswith(UNREAD) or (kind or "").startswith("image/"):
            return True
        with path.open("rb") as file:
            is_binary = b"\0" in file.read(reading.HEAD_BYTES)
        return is_binary and not (kind or "").startswith(("video/", "audio/", "application/zip"))
    return True
