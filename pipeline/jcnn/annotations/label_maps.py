"""Pictures whose pixel values mark the evidence: grey, palette, colour or transparent."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from jcnn.annotations import matlab, pictures, slicer, volumes
from jcnn.annotations.reading import MATLAB, VOLUMES
from jcnn.annotations.shapes import Affine
from jcnn.errors import DataError

COLOUR = 1 << 40  # Added to 0xRRGGBB, so that no colour is mistaken for a grey value.
MOST_VALUES = 65_536
MOST_COLOURS = 256
LEAST_SHADES = 3
LEAST_CRISP_SHARE = 0.7
LEAST_FLAT_SHARE = 0.8


class Photograph(DataError):
    """A picture that was given as a mask has smooth shades."""


@dataclass(frozen=True)
class Summary:
    """What is known about a label map without reading it again.

    Attributes:
        shape: Slices, rows and columns.
        zero_share, zero_edge: The share that is 0, of all pixels and of the outermost ones.
        affine: Where a medical volume lies in the patient.
        names: The segment that each of `values` stands for, where the file names them.
    """

    shape: list[int]
    values: list[int]
    zero_share: float
    zero_edge: float
    palette: bool
    affine: Affine | None
    names: list[str] = field(default_factory=list)


def read(path: Path) -> np.ndarray:
    """Return a label map's values as (slices, rows, columns); a picture is one upright slice."""
    return _read(path)[0]


def summarise(path: Path) -> Summary:
    if segments := slicer.read_segments(path):
        [first, *_], placement = volumes.read_layers(path)
        names = [segment.name for segment in segments.values()]
        return Summary(list(first.shape), list(segments), 1, 1, False, placement.tolist(), names)
    values, palette, affine = _read(path)
    found = _distinct(values)
    if len(found) > MOST_VALUES:
        raise DataError("it has too many values to be a mask")
    edges = np.concatenate([values[:, [0, -1]].ravel(), values[:, :, [0, -1]].ravel()])
    share, edge = (1 - np.count_nonzero(part) / part.size for part in (values, edges))
    return Summary(list(values.shape), found.tolist(), share, edge, palette, affine)


def is_mask(path: Path) -> bool:
    """Tell a label map from a photograph or a scan by its areas of one value."""
    if slicer.read_segments(path):
        return True
    values = read(path)
    return bool((values[..., 1:] == values[..., :-1]).mean() >= LEAST_FLAT_SHARE)


def spell(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def _read(path: Path) -> tuple[np.ndarray, bool, Affine | None]:
    if path.name.lower().endswith(VOLUMES):
        voxels, affine = volumes.read(path)
        return _whole(voxels), False, affine.tolist()
    if path.name.lower().endswith(MATLAB):
        return _whole(matlab.read_mask(path))[None], False, None
    with pictures.open_picture(path) as picture:
        lossy, orientation = picture.format in ("JPEG", "MPO"), pictures.orientation_of(picture)
        pages = (pictures.upright(page, orientation) for page in pictures.pages(picture))
        return np.stack([_values(page, lossy) for page in pages]), picture.mode == "P", None


def _values(picture: Image.Image, lossy: bool) -> np.ndarray:
    if len(picture.getbands()) > 1:
        return _from_colours(np.asarray(picture.convert("RGBA")), lossy)
    values = np.asarray(picture.convert("L") if picture.mode == "1" else picture)
    blurred = lossy or (picture.mode == "L" and _is_feathered(values))
    return _harden(values) if blurred else _whole(values)


def _whole(values: np.ndarray) -> np.ndarray:
    """Return integer labels. A soft mask, of shares of a pixel, is cut at a half."""
    if values.dtype.kind != "f":
        return values
    values = np.nan_to_num(values)
    if np.allclose(values, values.round(), atol=1e-3):
        return values.round().astype(np.int32)
    return (values >= (0.5 if values.max() < 2 else values.max() / 2)).astype(np.uint8)


def _distinct(values: np.ndarray) -> np.ndarray:
    """Return the sorted values. Only the start of each run is sorted, as masks have few runs."""
    flat = values.ravel(order="K")
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))


def _from_colours(rgba: np.ndarray, lossy: bool) -> np.ndarray:
    red, green, blue, alpha = np.moveaxis(rgba, -1, 0)
    brightest = np.maximum(np.maximum(red, green), blue)
    if lossy:
        return _harden(brightest)
    coloured = (red != green) | (green != blue)
    values = red
    if coloured.any():
        values = red.astype(np.int64)
        values[coloured] = COLOUR + rgba[coloured][:, :3] @ np.array([1 << 16, 1 << 8, 1])
    if alpha.min() < alpha.max():
        painted = alpha > alpha.max() // 2
        colours = _distinct(values[painted])
        if (len(colours) == 1 and colours[0] == 0) or len(colours) > MOST_COLOURS:
            return painted * np.uint8(255)  # Black paint, or a photograph's cut-out.
        return values * painted
    if _is_feathered(brightest) or (coloured.any() and len(_distinct(values)) > MOST_COLOURS):
        return _harden(brightest)
    return values


def _is_feathered(values: np.ndarray) -> bool:
    """Tell a 0/255 mask with smoothed edges from one whose every value is a label."""
    if values.dtype != np.uint8 or values.max() < 255:
        return False
    between = (values > 0) & (values < 255)
    if len(np.unique(values[between])) < LEAST_SHADES:
        return False
    # A label fills areas, while a shade of an edge is unlike the pixels beside it.
    flat = (values[1:, 1:] == values[:-1, 1:]) & (values[1:, 1:] == values[1:, :-1])
    return bool((flat & between[1:, 1:]).sum() < between.sum() / 4)


def _harden(grey: np.ndarray) -> np.ndarray:
    """Return a mask that compression or smoothing has blurred as 0 and 255."""
    top = int(grey.max())
    if top < 32:
        return np.zeros_like(grey)
    if ((grey < top // 8) | (grey > top - top // 4)).mean() < LEAST_CRISP_SHARE:
        raise Photograph("it looks like a photograph, not a mask")
    return (grey > top // 2) * np.uint8(255)
