"""The shapes that every reader yields.

Coordinates are pixel edges of the upright image: the box (0, 0, 4, 4) covers 16 pixels.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

Point = tuple[float, float]  # x, y
Size = tuple[int, int]  # height, width
Affine = list[list[float]]  # From slice, row and column to the place in the patient.

UNNAMED = ""
ELLIPSE_CORNERS = 180


@dataclass(frozen=True, slots=True)
class Polygon:
    label: str
    points: tuple[Point, ...]


@dataclass(frozen=True, slots=True)
class Box(Polygon):
    """Four corners that surround the evidence without outlining it."""


@dataclass(frozen=True, slots=True)
class Tracing(Polygon):
    """A polygon that also covers every pixel on its border, as LabelMe exports it."""


@dataclass(frozen=True, slots=True)
class Stroke:
    """A line through the points, or a dot if there is one point."""

    label: str
    points: tuple[Point, ...]


@dataclass(frozen=True, slots=True)
class Patch:
    """Pixels that stay encoded until they are drawn: `decode(*encoded)` gives a boolean array."""

    label: str
    decode: Callable[..., "np.ndarray"] = field(repr=False)
    encoded: tuple[Any, ...]
    left: int = 0
    top: int = 0


Shape = Polygon | Stroke | Patch


@dataclass(frozen=True, slots=True)
class Slice:
    """The DICOM slice that a SEG frame was drawn on.

    Attributes:
        instance, space: Hashes of the ids of its file and of its frame of reference.
        index: Its place in a file of several frames.
        affine: Where the SEG frame lies in the patient.
    """

    instance: str | None
    index: int
    space: str | None
    affine: Affine | None


@dataclass(slots=True)
class Annotation:
    """What one file says about one image. Without shapes, it says that there is nothing to see.

    Attributes:
        image: The image's name or path as the tool wrote it; empty if the file's name tells.
        size: The size that the shapes were drawn on, where the format records it.
        zero_size: Whether the file records a size of 0, as tools do that misread the image.
        fractions: Whether coordinates are fractions of the image's width and height.
        layered: Whether an outline hides those drawn before it.
        sidecar: Whether the format has one file for each image, named after it.
        omits_empty: Whether the format writes no file for an image without objects.
        tags: Labels of the whole image.
        image_bytes: The size of the image's file, where the format records it.
        skipped: A line for each shape that could not be used.
    """

    image: str
    shapes: list[Shape] = field(default_factory=list)
    size: Size | None = None
    zero_size: bool = False
    fractions: bool = False
    layered: bool = False
    sidecar: bool = False
    omits_empty: bool = False
    tags: list[str] = field(default_factory=list)
    image_bytes: int | None = None
    slice: Slice | None = None
    skipped: list[str] = field(default_factory=list)

    def declare_size(self, height: Any, width: Any) -> None:
        if height not in (None, "") and width not in (None, ""):
            self.size = declared_size(height, width)
            self.zero_size = self.size is None

    def add_polygon(
        self, label: str, points: Iterable[Iterable[Any]], name: str, kind: type[Polygon] = Polygon
    ) -> None:
        if len(corners := as_points(points)) < 3:
            self.skipped.append(f"{name} has a polygon of {len(corners)} points")
        else:
            self.shapes.append(kind(label, corners))

    def skip_without_area(self, kind: object) -> None:
        self.skipped.append(f"a shape of the kind {kind} covers no area")


def as_points(points: Iterable[Iterable[Any]]) -> tuple[Point, ...]:
    return tuple((float(x), float(y)) for x, y in points)


def pairs(flat: list[Any]) -> tuple[Point, ...]:
    """Return `[x1, y1, x2, y2, ...]` as points."""
    if len(flat) % 2:
        raise ValueError("a polygon has an odd number of coordinates")
    return as_points(zip(flat[::2], flat[1::2], strict=True))


def declared_size(height: Any, width: Any) -> Size | None:
    """Return the size that a file records; tools write 0 or nothing when they do not know it."""
    size = round(float(height or 0)), round(float(width or 0))
    return size if min(size) > 0 else None


def box(
    label: str,
    left: float,
    top: float,
    right: float,
    bottom: float,
    degrees: float = 0,
    pivot: Point | None = None,
) -> Box:
    """Return a box, turned clockwise about `pivot` or else about its centre."""
    corners = as_points([(left, top), (right, top), (right, bottom), (left, bottom)])
    centre = (left + right) / 2, (top + bottom) / 2
    return Box(label, _turn(corners, degrees, pivot or centre))


def ellipse(label: str, x: float, y: float, rx: float, ry: float, degrees: float = 0) -> Polygon:
    angles = (math.tau * step / ELLIPSE_CORNERS for step in range(ELLIPSE_CORNERS))
    rim = tuple((x + rx * math.cos(angle), y + ry * math.sin(angle)) for angle in angles)
    return Polygon(label, _turn(rim, degrees, (x, y)))


def _turn(points: tuple[Point, ...], degrees: float, pivot: Point) -> tuple[Point, ...]:
    if not degrees:
        return points
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = ((x - pivot[0], y - pivot[1]) for x, y in points)
    return tuple((pivot[0] + x * cos - y * sin, pivot[1] + x * sin + y * cos) for x, y in offsets)
