"""Read the images among files and folders that belong to no data set, as for a prediction."""

import mimetypes
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from jcnn.annotations import dicom, label_maps, reading
from jcnn.annotations.shapes import Size
from jcnn.data.images import decode
from jcnn.data.scans import GreyScale
from jcnn.data.threads import in_threads
from jcnn.errors import DataError
from jcnn.intake import roles
from jcnn.intake.frames import slice_name
from jcnn.intake.inventory import walk

# Photos by their names, in formats that jcnn does not read and Python may not know.
UNREAD = (".heic", ".heif", ".hif", ".jxl", ".psd", *reading.CAMERA_RAW)
# Data that lies beside images, in formats that Python may not know.
NOT_PHOTOS = (*reading.DOCUMENTS, *reading.MATLAB, ".cache", ".xlsx", ".parquet", "dicomdir")


def read_fitted(
    paths: Sequence[Path], size: Size, grey_scale: GreyScale = "robust"
) -> Iterator[tuple[str, np.ndarray | DataError]]:
    """Yield the name and fitted pixels of each image in the files and folders, or its error."""

    def read(path: Path) -> list[tuple[str, np.ndarray | DataError]]:
        try:
            slices = decode(path, size, grey_scale)
        except DataError as error:
            return [(str(path), DataError(f"{path} cannot be read: {error}."))]
        return [(slice_name(str(path), index), pixels) for index, pixels in slices.items()]

    for images in in_threads(read, (file for path in paths for file in images_at(path))):
        yield from images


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
