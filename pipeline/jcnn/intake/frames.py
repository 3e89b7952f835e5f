"""The flat images that a file holds: one for a picture, one a slice for a volume."""

from dataclasses import dataclass
from pathlib import Path

from jcnn.annotations import deep_tiff, dicom, matlab, pictures, volumes
from jcnn.annotations.reading import MATLAB, VOLUMES, is_dicom, parsing
from jcnn.annotations.shapes import Affine, Size


@dataclass(frozen=True, slots=True)
class Header:
    """What a file says about its images, short of their pixels.

    Attributes:
        height, width: Of the upright image.
        slices: How many a volume has; None for a single image.
        affine: From a volume's slice, row and column to the place in the patient.
        planes: The affine of each frame of a DICOM file, which may store them in any order.
        patient, series, instance, space: Hashes of the header's ids, never the ids.
        label: The class, for a format that records it.
    """

    height: int
    width: int
    orientation: int = 1
    slices: int | None = None
    affine: Affine | None = None
    planes: list[Affine] | None = None
    patient: str | None = None
    series: str | None = None
    instance: str | None = None
    space: str | None = None
    label: str | None = None

    @property
    def size(self) -> Size:
        return self.height, self.width


def read_header(path: Path) -> Header:
    with parsing():
        if path.name.lower().endswith(VOLUMES):
            (slices, height, width), affine = volumes.read_geometry(path)
            return Header(height, width, slices=_several(slices), affine=affine.tolist())
        if path.name.lower().endswith(MATLAB):
            size, label, patient = matlab.read_facts(path)
            return Header(*size, patient=patient, label=label)
        if is_dicom(str(path)):
            return _dicom_header(path)
        if deep_tiff.recognises(path):
            size, count = deep_tiff.read_layout(path)
            return Header(*size, slices=_several(count))
        with pictures.open_picture(path) as picture:
            orientation = pictures.orientation_of(picture)
            size = pictures.turned((picture.height, picture.width), orientation)
            return Header(*size, orientation, _several(pictures.page_count(picture)))


def slice_name(file: str, index: int | None) -> str:
    return file if index is None else f"{file}#{index}"


def _dicom_header(path: Path) -> Header:
    dataset = dicom.open_file(path, pixels=False)
    return Header(
        dataset.Rows,
        dataset.Columns,
        slices=_several(dicom.frame_count(dataset)),
        planes=dicom.planes(dataset),
        patient=dicom.hashed(dataset.get("PatientID"), dataset.get("StudyInstanceUID")),
        series=dicom.hashed(dataset.get("SeriesInstanceUID"), dataset.get("SOPInstanceUID")),
        instance=dicom.hashed(dataset.get("SOPInstanceUID")),
        space=dicom.hashed(dataset.get("FrameOfReferenceUID")),
    )


def _several(count: int) -> int | None:
    return count if count > 1 else None
