"""DICOM headers and DICOM-SEG. Ids from a header leave this module only as hashes."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jcnn import files
from jcnn.annotations import limits
from jcnn.annotations.shapes import Affine, Annotation, Patch, Size, Slice
from jcnn.errors import DataError

_GEOMETRY = ("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence")

# pydicom's warnings quote header values, which may name a patient.
warnings.filterwarnings("ignore", module="pydicom")


def open_file(path: Path, pixels: bool) -> Any:
    """Return a file's data set, after checking the size that its header claims."""
    import pydicom
    from pydicom.errors import InvalidDicomError

    limits.check_bytes(path, limits.FILE_BYTES)
    try:
        dataset = pydicom.dcmread(path, stop_before_pixels=not pixels)
    except InvalidDicomError:
        raise DataError("it is not a DICOM file") from None
    if "Rows" not in dataset:
        raise DataError("it is a DICOM file without an image")
    limits.check_pixels(dataset.Rows, dataset.Columns, frame_count(dataset))
    return dataset


def frame_count(dataset: Any) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def is_segmentation(path: Path) -> bool:
    from pydicom import filereader, uid

    return bool(
        filereader.read_file_meta_info(path).MediaStorageSOPClassUID == uid.SegmentationStorage
    )


def hashed(*ids: object) -> str | None:
    """Return a hash of the first id that is set."""
    return next((files.hash_value(str(one).strip()) for one in ids if one), None)


def plane(position: Any, orientation: Any, measures: Any) -> Affine | None:
    """Return the affine of one slice, from the data sets that hold each of its parts."""
    origin = position.get("ImagePositionPatient")
    directions, spacing = orientation.get("ImageOrientationPatient"), measures.get("PixelSpacing")
    if not (origin and directions and spacing):
        return None
    across, down = np.array(directions, float).reshape(2, 3)
    affine = np.eye(4)
    steps = np.cross(across, down), down * float(spacing[0]), across * float(spacing[1])
    affine[:3] = np.column_stack([*steps, np.array(origin, float)])
    return affine.tolist() if np.linalg.det(affine) else None


def planes(dataset: Any) -> list[Affine] | None:
    """Return the affine of each frame, unless the file does not place them in the patient."""
    found = []
    for index in range(frame_count(dataset)):
        parts = (functional_group(dataset, index, name) or dataset for name in _GEOMETRY)
        if (affine := plane(*parts)) is None:
            return None
        found.append(affine)
    is_film = len(found) > 1 and all(affine == found[0] for affine in found)
    return None if is_film else found


def functional_group(dataset: Any, index: int, name: str) -> Any:
    """Return what a multi-frame file records under `name` for one frame, or for all."""
    own = dataset.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1]
    groups = [*own, *dataset.get("SharedFunctionalGroupsSequence", [])]
    return next((group.get(name)[0] for group in groups if group.get(name)), {})


def read_segmentation(path: Path) -> Iterator[Annotation]:
    """Yield an annotation for each frame, which names its source slice and has its own plane."""
    from jcnn.annotations.dicom_codecs import iter_pixels

    dataset = open_file(path, pixels=True)
    labels = {s.SegmentNumber: str(s.get("SegmentLabel", "")) for s in dataset.SegmentSequence}
    size = dataset.Rows, dataset.Columns
    half = int(dataset.get("MaximumFractionalValue") or 1) // 2
    for index, frame in enumerate(iter_pixels(dataset)):
        segment, derivation, *geometry = (
            functional_group(dataset, index, name)
            for name in ("SegmentIdentificationSequence", "DerivationImageSequence", *_GEOMETRY)
        )
        source: Any = next(iter(derivation.get("SourceImageSequence") or []), {})
        if segment:
            masks = {segment.ReferencedSegmentNumber: frame > half}
        else:
            masks = {number: frame == number for number in labels if number}
        yield Annotation(
            "",
            [
                Patch(labels[n], _unpack, (np.packbits(m).tobytes(), size))
                for n, m in masks.items()
                if m.any()
            ],
            size,
            slice=Slice(
                instance=hashed(source.get("ReferencedSOPInstanceUID")),
                index=int(source.get("ReferencedFrameNumber") or 1) - 1,
                space=hashed(dataset.get("FrameOfReferenceUID")),
                affine=plane(*geometry),
            ),
        )


def _unpack(packed: bytes, size: Size) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(packed, np.uint8), count=size[0] * size[1])
    return bits.reshape(size).view(bool)
