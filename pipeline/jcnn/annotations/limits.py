"""The largest input that is read. Each limit lies well above real use."""

from pathlib import Path

from jcnn.errors import DataError

PIXELS = 150_000_000
VOXELS = 1_000_000_000
SLICES = 20_000
FILE_BYTES = 4 * 2**30
TEXT_BYTES = 2**30
FOLDER_DEPTH = 32
COORDINATE = 1_000_000


def check_pixels(height: int, width: int, slices: int = 1) -> None:
    if min(height, width, slices) < 1:
        raise DataError(f"its size is {width}x{height}")
    if height * width > PIXELS:
        raise DataError(f"{width}x{height} is over the limit of {PIXELS // 10**6} megapixels")
    if slices > SLICES or height * width * slices > VOXELS:
        raise DataError(
            f"{width}x{height}x{slices} is over the limit of {VOXELS:,} voxels or {SLICES:,} slices"
        )


def check_bytes(path: Path, limit: int) -> None:
    if path.stat().st_size > limit:
        raise DataError(f"the file is over the limit of {limit // 2**30} GiB")
