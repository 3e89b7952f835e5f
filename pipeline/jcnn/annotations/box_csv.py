"""Tables with a box a row, in pixels or in fractions of the image."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress

from jcnn.annotations.shapes import Annotation, box
from jcnn.annotations.tables import IMAGE_COLUMNS, LABEL_COLUMNS, Table, find_column

LEFT, TOP = ("xmin", "x1", "left", "x", "bboxx"), ("ymin", "y1", "top", "y", "bboxy")
CORNERS = (LEFT, TOP, ("xmax", "x2", "right"), ("ymax", "y2", "bottom"))
EXTENTS = (LEFT, TOP, ("w", "bboxwidth", "width"), ("h", "bboxheight", "height"))
IMAGE_SIZE = (("imageheight", "height"), ("imagewidth", "width"))
LARGEST_FRACTION = 1.5
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def is_header(cells: list[str]) -> bool:
    return any(_find(cells, (IMAGE_COLUMNS, *layout)) for layout in (CORNERS, EXTENTS))


def read(table: Table) -> Iterator[Annotation]:
    corners = _find(table.header, CORNERS)
    columns = corners or _find(table.header, EXTENTS)
    sizes = [column for column in _find(table.header, IMAGE_SIZE) if column not in columns]
    image, label = table.image_column(), table.column(LABEL_COLUMNS)
    numbers, faults = _numbers(table, columns + sizes)
    boxes = {line: [v for v in row[:4] if v is not None] for line, row in numbers.items()}
    fractions = _are_fractions([given for given in boxes.values() if any(given)])

    annotations: dict[str, Annotation] = {}
    for line, cells in table.rows.items():
        name = cells[image] or f"line {line}"  # Such as a row of totals; it will match no image.
        annotation = annotations.setdefault(name, Annotation(name, fractions=fractions))
        if line in faults:
            annotation.skipped.append(faults[line])
            continue
        if len(sizes) == 2:
            annotation.declare_size(*numbers[line][4:])
        if not any(given := boxes[line]):
            continue
        if len(given) < 4:
            annotation.skipped.append(f"line {line} lacks a coordinate")
        elif fractions and max(given) >= LARGEST_FRACTION:
            annotation.skipped.append(f"line {line} is in pixels, and the others are fractions")
        else:
            left, top, right, bottom = given
            if not corners:
                right, bottom = left + right, top + bottom
            kind = "" if label is None else cells[label]
            annotation.shapes.append(box(kind, left, top, right, bottom))
    yield from annotations.values()


def _are_fractions(boxes: list[list[float]]) -> bool:
    """Go by most rows, so that a slip or a total does not turn the others into specks."""
    small = [given for given in boxes if max(given) < LARGEST_FRACTION]
    return 2 * len(small) >= len(boxes) and any(value % 1 for given in small for value in given)


def _find(header: list[str], layout: tuple[tuple[str, ...], ...]) -> list[int]:
    """Return the place of each of the layout's columns, or nothing if one is missing."""
    places = [place for names in layout if (place := find_column(header, names)) is not None]
    return places if len(places) == len(layout) else []


def _numbers(
    table: Table, columns: list[int]
) -> tuple[dict[int, list[float | None]], dict[int, str]]:
    """Return the numbers of each line that can be read, and the fault of each other line."""
    numbers, faults = {}, dict(table.faults)
    for line, row in table.rows.items():
        try:
            numbers[line] = [_number(row[column], line) for column in columns]
        except ValueError as error:
            faults.setdefault(line, str(error))
    cells = [(line, table.rows[line][column]) for line in numbers for column in columns[:4]]
    for line, cell in _perhaps_thousands([(line, cell) for line, cell in cells if cell]):
        faults[line] = (
            f"line {line} has {cell}, which may be a decimal or thousands. "
            "Save the numbers without a thousands separator"
        )
    return {line: row for line, row in numbers.items() if line not in faults}, faults


def _perhaps_thousands(cells: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Yield the cells with a mark that only some have, and always before three digits."""
    for mark in ".,":
        marked = [(line, cell) for line, cell in cells if mark in cell]
        alone = [(line, cell) for line, cell in marked if not {".", ","} <= set(cell)]
        if len(marked) < len(cells) and all(_THOUSANDS.fullmatch(cell) for _, cell in alone):
            yield from alone


def _number(cell: str, line: int) -> float | None:
    """Read a number with a decimal point or comma."""
    if not (digits := "".join(cell.split())):
        return None
    if "," in digits and "." in digits:  # The first of the two separates thousands.
        digits = digits.replace(min(",.", key=digits.index), "")
    with suppress(ValueError):
        if math.isfinite(number := float(digits.replace(",", "."))):
            return number
    raise ValueError(f"line {line} has {cell!r} where a number belongs")
