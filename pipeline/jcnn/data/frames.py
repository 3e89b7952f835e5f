"""The flat images that a file holds: one for a picture, one a slice for a volume."""

from dataclasses import dataclass
from pathlib import Path

from jcnn.annotations import pictures
from jcnn.annotations.reading import parsing
from jcnn.annotations.shapes import Size


@dataclass(frozen=True)
class Header:
    """What a file says about its images, short of their pixels.

    Attributes:
        height, width: Of the upright image.
        slices: How many a volume has; None for a single image.
        patient: A hash of the patient's id.
        label: The class, for a format that records it.
    """

    height: int
    width: int
    orientation: int = 1
    slices: int | None = None
    patient: str | None = None
    label: str | None = None

    @property
    def size(self) -> Size:
        return self.height, self.width


def read_header(path: Path) -> Header:
    with parsing(), pictures.open_picture(path) as picture:
        orientation = pictures.orientation_of(picture)
        return Header(*pictures.turned((picture.height, picture.width), orientation), orientation)


def slice_name(file: str, index: int | None) -> str:
    return file if index is None else f"{file}#{index}"
