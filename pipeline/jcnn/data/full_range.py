"""The `full-range` grey scale. Stored models were trained on these pixels, so it must not change.

An image's darkest and brightest pixels set its scale. VOI LUTs, VOI functions and TIFF's
WhiteIsZero are ignored, as is the orientation of a 16-bit colour TIFF.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile

from jcnn.annotations import dicom, volumes

CLIPPED_SHARE = 0.001  # Of a volume's voxels at each end, so that metal or padding sets no scale.


def to_bytes(values: np.ndarray, limits: tuple[float, float] | None = None) -> np.ndarray:
    """Map `limits`, or else the values' own range, to 0 to 255."""
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    low, high = limits or (values.min(), values.max())
    scaled = (values - low) * (255 / (high - low) if high > low else 0)
    return scaled.clip(0, 255).round().astype(np.uint8)


def eight_bits(picture: Image.Image, path: Path) -> Image.Image:
    """Scale a picture of more than 8 bits, and return any other as it is."""
    if picture.mode.startswith(("I", "F")):
        return Image.fromarray(to_bytes(np.asarray(picture)))
    if isinstance(picture, TiffImageFile) and picture.tag_v2.get(BITSPERSAMPLE, (1,))[0] > 8:
        import tifffile

        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages[picture.tell()]
            values = np.moveaxis(page.asarray(), page.axes.index("S"), -1)
        return Image.fromarray(to_bytes(values[..., :3]))
    return picture


def volume_slices(path: Path) -> Iterator[np.ndarray]:
    """Yield the slices, all on the scale of the whole volume."""
    voxels, _ = volumes.read(path)
    step = 1 + round((voxels.size / 2**22) ** 0.5)
    spread = voxels[:, ::step, ::step].astype(np.float32)
    low, high = np.quantile(np.nan_to_num(spread), [CLIPPED_SHARE, 1 - CLIPPED_SHARE])
    limits = (low, high) if low < high else (np.nanmin(voxels), np.nanmax(voxels))
    for values in voxels:
        yield to_bytes(values, (float(limits[0]), float(limits[1])))


def dicom_frames(path: Path) -> Iterator[np.ndarray]:
    """Yield the frames as a viewer shows them: rescaled, windowed, and with dense tissue white."""
    from pydicom import pixels

    from jcnn.annotations.dicom_codecs import iter_pixels

    dataset = dicom.open_file(path, pixels=True)
    kind = dataset.PhotometricInterpretation
    for index, frame in enumerate(iter_pixels(dataset)):
        if kind == "PALETTE COLOR":
            frame = pixels.apply_color_lut(frame, dataset)
        if frame.ndim == 3:
            yield frame if frame.dtype == np.uint8 else to_bytes(frame)
            continue
        rescale = dicom.functional_group(dataset, index, "PixelValueTransformationSequence")
        values = pixels.apply_modality_lut(frame, rescale or dataset).astype(np.float32)
        window = _window(dicom.functional_group(dataset, index, "FrameVOILUTSequence") or dataset)
        if kind == "MONOCHROME1":
            values, window = -values, window and (-window[1], -window[0])
        yield to_bytes(values, window)


def _window(dataset: Any) -> tuple[float, float] | None:
    if dataset.get("WindowCenter") is None or not dataset.get("WindowWidth"):
        return None
    centre, width = (float(np.ravel(v)[0]) for v in (dataset.WindowCenter, dataset.WindowWidth))
    return (centre - width / 2, centre + width / 2 - 1) if width > 1 else None
