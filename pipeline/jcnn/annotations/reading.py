"""What every reader needs: file kinds, text, and one error for any damaged file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jcnn.annotations import limits
from jcnn.errors import DataError

PICTURES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".jp2", ".ppm", ".pgm", ".pbm"),
)
CAMERA_RAW = (
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".orf", ".rw2", ".raf"),
    *(".pef", ".srw", ".3fr", ".iiq", ".erf", ".raw"),
)
VOLUMES = (".nii", ".nii.gz", ".nrrd")
DICOM = (".dcm", ".dicom", ".ima")
MATLAB = (".mat",)
DOCUMENTS = (".json", ".xml", ".txt", ".csv", ".tsv")
IMAGES = PICTURES + VOLUMES + DICOM + MATLAB
HEAD_BYTES = 1024


def is_dicom(path: str) -> bool:
    """Go by the suffix, or by the content, as DICOM files often have no suffix."""
    if path.lower().endswith(IMAGES + DOCUMENTS):
        return path.lower().endswith(DICOM)
    return has_signature(path, 128, b"DICM") and not path.endswith("DICOMDIR")


def has_signature(path: str, offset: int, signature: bytes | tuple[bytes, ...]) -> bool:
    with suppress(OSError), Path(path).open("rb") as file:
        return file.read(HEAD_BYTES).startswith(signature, offset)
    return False


def stem(name: str) -> str:
    """Return a file's name without its folders and without a suffix that jcnn knows."""
    name = name.rpartition("/")[2]
    if name.lower().endswith(".nii.gz"):
        return name[: -len(".nii.gz")]
    return name.rpartition(".")[0] if name.lower().endswith(IMAGES + DOCUMENTS) else name


def read_text(path: Path) -> str:
    limits.check_bytes(path, limits.TEXT_BYTES)
    return path.read_text(encoding="utf-8-sig")


@contextmanager
def parsing(name: object = None) -> Iterator[None]:
    """Turn whatever a decoder raises on a damaged file into a `DataError`."""
    try:
        yield
    except Exception as error:  # Decoders raise nearly every built-in type.
        cause = _describe(error)
        kind = type(error) if isinstance(error, DataError) else DataError
        raise kind(cause if name is None else f"{name}: {cause}") from error


def _describe(error: Exception) -> str:
    match error:
        case ModuleNotFoundError():
            return f"reading it needs {error.name}. Install jcnn with its `medical` extra"
        case UnicodeDecodeError():
            return "it is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as CSV UTF-8)"
        case RecursionError():
            return "it is nested too deeply"
        case KeyError():
            return f"the field {error} is missing"
        case OSError(strerror=str(cause)):
            return cause
    return str(error) or type(error).__name__
