"""Medical and scientific images, whose values must be scaled to 8 bits."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from jcnn.annotations import deep_tiff, dicom, pictures, volumes
from jcnn.data.tone_curve import ToneCurve, to_bytes

# A model must be given the scale that it was trained on. `full_range` holds the older one.
GreyScale = Literal["full-range", "robust"]
WHITE_16 = 2**16 - 1


def eight_bits(picture: Image.Image, path: Path) -> Image.Image:
    """Scale a picture of more than 8 bits, and return any other as it is."""
    if picture.mode.startswith(("I", "F")):
        white = WHITE_16 if picture.mode.startswith("I;16") or picture.format == "PPM" else None
        return Image.fromarray(to_bytes(np.asarray(picture), white))
    if _is_deep_png(picture) and path.suffix.lower() != ".json":
        import imagecodecs

        samples = imagecodecs.png_decode(path.read_bytes())
        values = samples[..., :3] if samples.shape[2] > 2 else samples[..., 0]
        opacity = None if samples.shape[2] == 3 else samples[..., -1] / WHITE_16
        return _picture(values, opacity, WHITE_16)
    return picture


def tiff_pages(path: Path) -> Iterator[Image.Image]:
    """Yield the upright pages of a TIFF of more than 8 bits."""
    for page in deep_tiff.read(path):
        yield pictures.upright(_picture(page.values, page.opacity, page.white), page.orientation)


def volume_slices(path: Path) -> Iterator[np.ndarray]:
    """Yield the slices, all on the scale of the whole volume."""
    voxels, _ = volumes.read(path)
    yield from map(ToneCurve.fit(voxels), voxels)


def dicom_frames(path: Path) -> Iterator[np.ndarray]:
    """Yield the frames as a viewer shows them: rescaled, windowed, and with dense tissue white."""
    from pydicom import pixels

    from jcnn.annotations.dicom_codecs import iter_pixels

    dataset = dicom.open_file(path, pixels=True)
    kind = dataset.PhotometricInterpretation
    for index, stored in enumerate(iter_pixels(dataset)):
        frame = pixels.apply_color_lut(stored, dataset) if kind == "PALETTE COLOR" else stored
        if frame.ndim == 3:
            white = np.iinfo(frame.dtype).max
            yield frame if frame.dtype == np.uint8 else to_bytes(frame, white)
            continue
        rescale = dicom.functional_group(dataset, index, "PixelValueTransformationSequence")
        values = pixels.apply_modality_lut(frame, rescale or dataset).astype(np.float64)
        voi = dicom.functional_group(dataset, index, "FrameVOILUTSequence") or dataset
        if (levels := _through_voi(values, voi)) is None:
            yield to_bytes(-values if kind == "MONOCHROME1" else values)
        else:
            yield (255 - levels if kind == "MONOCHROME1" else levels).round().astype(np.uint8)


def _is_deep_png(picture: Image.Image) -> bool:
    """Pillow keeps only the high byte of 16-bit colour."""
    return isinstance(picture, PngImageFile) and any(
        ";16" in str(tile.args) for tile in picture.tile
    )


def _picture(values: np.ndarray, opacity: np.ndarray | None, white: int | None) -> Image.Image:
    picture = Image.fromarray(to_bytes(values, white))
    if opacity is not None:
        picture.putalpha(Image.fromarray((255 * opacity.clip(0, 1)).round().astype(np.uint8)))
    return picture


def _through_voi(values: np.ndarray, voi: Any) -> np.ndarray | None:
    """Return the levels, from 0 to 255, that a file's VOI LUT or else its window gives."""
    from pydicom import Dataset, pixels

    if (tables := voi.get("VOILUTSequence")) and tables[0].get("LUTData"):
        return _look_up(values, tables[0])
    function = voi.get("VOILUTFunction") or "LINEAR"
    centre, widths = voi.get("WindowCenter"), voi.get("WindowWidth")
    if centre is None or not widths or np.ravel(widths)[0] <= (1 if function == "LINEAR" else 0):
        return None
    display = Dataset()  # pydicom maps the window onto the range that the data set stores.
    display.PhotometricInterpretation, display.VOILUTFunction = "MONOCHROME2", function
    display.BitsStored, display.PixelRepresentation = 8, 0
    display.WindowCenter, display.WindowWidth = centre, widths
    with np.errstate(over="ignore"):  # Far from a sigmoid's centre.
        return pixels.apply_windowing(values, display)


def _look_up(values: np.ndarray, lut: Any) -> np.ndarray:
    """Apply a VOI LUT. pydicom's index wraps round in an 8-bit table of over 256 entries."""
    count, first, _ = lut.LUTDescriptor
    table = lut.LUTData
    if isinstance(table, bytes):
        word = ">u2" if lut.original_encoding[1] is False else "<u2"
        table = np.frombuffer(table, word if len(table) >= 2 * (count or 2**16) else np.uint8)
    table = np.asarray(table)
    white = 2 ** max(8, int(table.max()).bit_length()) - 1  # Many files overstate their depth.
    return table.take((values - first).round().astype(int), mode="clip") * (255 / white)
