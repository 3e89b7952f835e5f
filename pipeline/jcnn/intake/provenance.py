"""What a file's header says of how it was made. Serial numbers and names of people are not read."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags

from jcnn.annotations import dicom, pictures
from jcnn.annotations.reading import is_dicom, parsing
from jcnn.errors import DataError

USUAL_MEAN_STEP = 57.625  # Of the JPEG standard's table for luminance, which is quality 50.
LONGEST_NAME = 60


class Provenance(NamedTuple):
    format: str
    jpeg_quality: float | None = None
    camera: str | None = None
    scanner: str | None = None


def read(path: Path) -> Provenance:
    """Of a volume, or a file whose header cannot be read, only the suffix is known."""
    with suppress(DataError), parsing():
        if is_dicom(str(path)):
            header = dicom.open_file(path, pixels=False)
            scanner = _name(header.get("Manufacturer"), header.get("ManufacturerModelName"))
            return Provenance("DICOM", scanner=scanner)
        with pictures.open_picture(path) as picture:
            # Asked for EXIF data that it has not met yet, Pillow decodes a whole PNG.
            has_exif = "exif" in picture.info or picture.format == "TIFF"
            exif = dict(picture.getexif()) if has_exif else {}
            tables = getattr(picture, "quantization", None)
            return Provenance(
                f"{picture.format} ({picture.mode})",
                jpeg_quality=_quality(next(iter(tables.values()))) if tables else None,
                camera=_name(exif.get(ExifTags.Base.Make), exif.get(ExifTags.Base.Model)),
            )
    return Provenance(path.suffix.lower() or "unknown")


def _name(maker: object, model: object) -> str | None:
    words = f"{maker or ''} {model or ''}".replace("\0", " ").split()
    return "".join(filter(str.isprintable, " ".join(dict.fromkeys(words))))[:LONGEST_NAME] or None


def _quality(steps: list[int]) -> float:
    """Undo libjpeg's scaling of the standard table."""
    scale = float(np.mean(steps)) / USUAL_MEAN_STEP
    return round(100 - 50 * scale if scale <= 1 else 50 / scale)
