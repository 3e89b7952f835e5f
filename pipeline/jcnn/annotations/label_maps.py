"""Pictures whose pixel values mark the evidence: grey, palette, colour or transparent."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jcnn.annotations import pictures
from jcnn.errors import DataError

COLOUR = 1 << 40  # Added to 0xRRGGBB, so that no colour is mistaken for a grey value.
MOST_VALUES = 65_536
MOST_COLOURS = 256
LEAST_CRISP_SHARE = 0.7


@dataclass(frozen=True)
class Summary:
    """What the choice of foreground needs to know about one label map.

    Attributes:
        zero_edge: The share of the outermost pixels that are 0.
    """

    values: list[int]
    zero_edge: float
    palette: bool = False


def read(path: Path) -> tuple[np.ndarray, bool]:
    """Return a label map's upright values, and whether they are a palette's indices."""
    with pictures.open_picture(path) as stored:
        lossy = stored.format in ("JPEG", "MPO")
        picture = pictures.upright(stored, pictures.orientation_of(stored))
        if picture.mode == "1":
            return np.asarray(picture.convert("L")), False
        if len(picture.getbands()) > 1:
            return _from_colours(np.asarray(picture.convert("RGBA")), lossy), False
        values = np.asarray(picture)
    if picture.mode == "P":
        return values, True
    return _harden(values) if lossy or _is_feathered(values) else whole(values), False


def whole(values: np.ndarray) -> np.ndarray:
    """Return integer labels. A soft mask, of shares of a pixel, is cut at a half."""
    if values.dtype.kind != "f":
        return values
    values = np.nan_to_num(values)
    if np.allclose(values, values.round(), atol=1e-3):
        return values.round().astype(np.int32)
    return (values >= (0.5 if values.max() < 2 else values.max() / 2)).astype(np.uint8)


def summarise(values: np.ndarray, palette: bool = False) -> Summary:
    found = _distinct(values)
    if len(found) > MOST_VALUES:
        raise DataError("it has too many values to be a mask")
    edges = [values.take([0, -1], axis).ravel() for axis in np.argsort(values.shape)[-2:]]
    return Summary(found.tolist(), float((np.concatenate(edges) == 0).mean()), palette)


def spell(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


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
    if coloured.any() and len(_distinct(values)) > MOST_COLOURS:
        return _harden(brightest)
    return (
        _harden(brightest) if _is_feathered(brightest) and len(_distinct(values)) > 32 else values
    )


def _is_feathered(values: np.ndarray) -> bool:
    """Tell a 0/255 mask with smoothed edges from one whose every value is a label."""
    if values.dtype != np.uint8 or values.max() < 255:
        return False
    found = _distinct(values)
    if len(found) < 6 or not ((found > 127) & (found < 250)).any() or found[1] > 127:
        return False
    counts = np.bincount(values.ravel())
    return bool(counts[255] > 2 * counts[8:248].max())


def _harden(grey: np.ndarray) -> np.ndarray:
    """Return a mask that compression or smoothing has blurred as 0 and 255."""
    top = int(grey.max())
    if top < 32:
        return np.zeros_like(grey)
    if ((grey < top // 8) | (grey > top - top // 4)).mean() < LEAST_CRISP_SHARE:
        raise DataError("it looks like a photograph, not a mask")
    return (grey > top // 2) * np.uint8(255)
