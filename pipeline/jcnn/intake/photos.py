"""Read the images among files and folders that belong to no data set, as for a prediction."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jcnn.annotations.shapes import Size
from jcnn.data.images import decode
from jcnn.data.threads import in_threads
from jcnn.errors import DataError
from jcnn.intake import roles
from jcnn.intake.frames import slice_name
from jcnn.intake.inventory import walk


def read_fitted(paths: Sequence[Path], size: Size) -> Iterator[tuple[str, np.ndarray | DataError]]:
    """Yield the name and fitted pixels of each image in the files and folders, or its error."""

    def read(path: Path) -> list[tuple[str, np.ndarray | DataError]]:
        try:
            return [(slice_name(str(path), i), pixels) for i, pixels in decode(path, size).items()]
        except DataError as error:
            return [(str(path), DataError(f"{path} cannot be read: {error}."))]

    for images in in_threads(read, (file for path in paths for file in images_at(path))):
        yield from images


def images_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [Path(file) for file in roles.images_among([full for _, full in walk(path)])]
