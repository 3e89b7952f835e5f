"""The Brain MRI set's MATLAB v7.3 files: a slice, its mask, its label and its patient in each."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jcnn import files
from jcnn.annotations import limits
from jcnn.annotations.shapes import Size
from jcnn.errors import DataError

TUMOURS = {1: "meningioma", 2: "glioma", 3: "pituitary"}


def read_facts(path: Path) -> tuple[Size, str, str | None]:
    """Return the slice's size, its label and a hash of its patient's id."""
    with _open(path) as record:
        number = int(_field(record, "label").item())
        patient = _field(record, "PID").tolist() if "PID" in record else None
        width, height = record["image"].shape
    limits.check_pixels(height, width)
    return (height, width), TUMOURS.get(number, str(number)), patient and files.hash_value(patient)


def read_image(path: Path) -> np.ndarray:
    with _open(path) as record:
        return _field(record, "image")


def read_mask(path: Path) -> np.ndarray:
    with _open(path) as record:
        return _field(record, "tumorMask")


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    import h5py

    limits.check_bytes(path, limits.FILE_BYTES)
    with h5py.File(path, locking=False) as file:
        if "cjdata" not in file:
            raise DataError("it is a MATLAB file without the cjdata record")
        yield file["cjdata"]


def _field(record: Any, name: str) -> np.ndarray:
    limits.check_pixels(1, record[name].size)
    return np.asarray(record[name]).T  # MATLAB stores columns first.
