"""The one rasteriser: shapes in, a mask for each label out."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco

from jcnn.annotations import limits, rle
from jcnn.annotations.shapes import Annotation, Box, Patch, Shape, Size, Stroke, Tracing
from jcnn.errors import DataError

STROKE_RADIUS = 5  # As LabelMe draws lines and points.
OVERHANG = 1.5  # Pixels past the edge that rounding or a one-based origin explains.


@dataclass
class Drawing:
    masks: dict[str, np.ndarray] = field(default_factory=dict)
    outlined: bool = False
    outside: int = 0


def draw(annotation: Annotation, size: Size, counts: Callable[[str], bool]) -> Drawing:
    """Draw the shapes whose label `counts` on an image of `size`, scaling them if need be."""
    drawn_on = (1, 1) if annotation.fractions else annotation.size or size
    scale = np.divide(size, drawn_on)[::-1]
    drawing = Drawing()
    for shape in annotation.shapes:
        wanted = counts(shape.label)
        if not wanted and (isinstance(shape, Box) or not annotation.layered):
            continue
        left, top, pixels, outside = _stamp(shape, scale, size)
        window, pixels = _overlap(left, top, pixels, size)
        if not wanted:
            for mask in drawing.masks.values():
                mask[window] &= ~pixels
            continue
        if shape.label not in drawing.masks:
            drawing.masks[shape.label] = np.zeros(size, bool)
        drawing.masks[shape.label][window] |= pixels
        drawing.outlined |= not isinstance(shape, Box)
        drawing.outside += outside
    return drawing


def _stamp(shape: Shape, scale: np.ndarray, size: Size) -> tuple[int, int, np.ndarray, bool]:
    """Return a shape's left, top and pixels, and whether it reaches past the image."""
    extent = np.array(size[::-1])
    if isinstance(shape, Patch):
        patch = Image.fromarray(shape.decode(*shape.encoded))
        width, height = np.maximum(1, _round(scale * patch.size)).tolist()
        limits.check_pixels(height, width)
        left, top = _round(scale * (shape.left, shape.top)).tolist()
        return left, top, np.asarray(patch.resize((width, height))), False

    points = scale * shape.points
    if not (np.abs(points) <= limits.COORDINATE).all():
        raise DataError(f"a coordinate is not a number within ±{limits.COORDINATE:,}")
    low, high = points.min(axis=0), points.max(axis=0)
    outside = bool((low < -OVERHANG).any() or (high > extent + OVERHANG).any())
    if isinstance(shape, Box) and (np.isclose(points, low) | np.isclose(points, high)).all():
        start = _round(low)
        stop = np.maximum(_round(high), start + 1)
        paint = None
    else:
        margin = STROKE_RADIUS + 1 if isinstance(shape, Stroke) else 1
        start, stop = _round(low) - margin, _round(high) + margin
        paint = {Stroke: _stroke, Tracing: _tracing}.get(type(shape), _polygon)
    start, stop = start.clip(0, extent), stop.clip(0, extent)
    width, height = (stop - start).tolist()
    if paint and width and height:
        return start[0], start[1], paint(points - start, (height, width)), outside
    return start[0], start[1], np.ones((height, width), bool), outside


def _polygon(points: np.ndarray, size: Size) -> np.ndarray:
    [runs] = coco.frPyObjects([points.ravel().tolist()], *size)
    return rle.decode(runs["counts"].decode(), size)


def _tracing(points: np.ndarray, size: Size) -> np.ndarray:
    canvas = Image.new("1", size[::-1])
    ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), fill=1)
    return np.asarray(canvas)


def _stroke(points: np.ndarray, size: Size) -> np.ndarray:
    canvas = Image.new("1", size[::-1])
    pen = ImageDraw.Draw(canvas)
    if len(points) == 1:
        pen.circle(points[0].tolist(), STROKE_RADIUS, fill=1)
    else:
        pen.line(points.ravel().tolist(), fill=1, width=2 * STROKE_RADIUS)
    return np.asarray(canvas)


def _overlap(
    left: int, top: int, pixels: np.ndarray, size: Size
) -> tuple[tuple[slice, slice], np.ndarray]:
    """Return where `pixels` lies within the image, and that part of it."""
    pixels = pixels[max(0, -top) : max(0, size[0] - top), max(0, -left) : max(0, size[1] - left)]
    top, left = max(0, top), max(0, left)
    return np.s_[top : top + pixels.shape[0], left : left + pixels.shape[1]], pixels


def _round(values: np.ndarray) -> np.ndarray:
    """Round to the nearest pixel edge, halves upwards."""
    return np.floor(values + 0.5).astype(int)
