"""Tables with a box a row, in pixels or in fractions of the image."""

import re
from collections.abc import Iterator

from jcnn.annotations.shapes import Annotation, box, declared_size
from jcnn.annotations.tables import IMAGE_COLUMNS, LABEL_COLUMNS, Table, find_column

LEFT, TOP = ("xmin", "x1", "left", "x", "bboxx"), ("ymin", "y1", "top", "y", "bboxy")
CORNERS = (LEFT, TOP, ("xmax", "x2", "right"), ("ymax", "y2", "bottom"))
EXTENTS = (LEFT, TOP, ("w", "bboxwidth", "width"), ("h", "bboxheight", "height"))
IMAGE_SIZE = (("imageheight", "height"), ("imagewidth", "width"))
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def is_header(cells: list[str]) -> bool:
    return any(_find(cells, (IMAGE_COLUMNS, *layout)) for layout in (CORNERS, EXTENTS))


def read(table: Table) -> Iterator[Annotation]:
    corners = _find(table.header, CORNERS)
    columns = corners or _find(table.header, EXTENTS)
    sizes = [column for column in _find(table.header, IMAGE_SIZE) if column not in columns]
    image, label = table.image_column(), table.column(LABEL_COLUMNS)
    numbers = _numbers(table, columns + sizes)
    coordinates = [value for row in numbers.values() for value in row[:4] if value is not None]
    fractions = all(value < 1.5 for value in coordinates) and any(
        value % 1 for value in coordinates
    )

    annotations: dict[str, Annotation] = {}
    for line, cells in table.rows.items():
        name = cells[image]
        annotation = annotations.setdefault(name, Annotation(name, fractions=fractions))
        if len(sizes) == 2:
            annotation.size = declared_size(*numbers[line][4:])
        given = [value for value in numbers[line][:4] if value is not None]
        if len(given) == 4 and any(given):
            left, top, right, bottom = given
            if not corners:
                right, bottom = left + right, top + bottom
            kind = "" if label is None else cells[label]
            annotation.shapes.append(box(kind, left, top, right, bottom))
        elif any(given):
            annotation.skipped.append(f"line {line} lacks a coordinate")
    for name, annotation in annotations.items():
        if not name:
            raise ValueError("a row names no image")
        yield annotation


def _find(header: list[str], layout: tuple[tuple[str, ...], ...]) -> list[int]:
    """Return the place of each of the layout's columns, or nothing if one is missing."""
    places = [place for names in layout if (place := find_column(header, names)) is not None]
    return places if len(places) == len(layout) else []


def _numbers(table: Table, columns: list[int]) -> dict[int, list[float | None]]:
    """Read the columns with a decimal point or comma, unless it may be separating thousands."""
    cells = [(line, row[column]) for line, row in table.rows.items() for column in columns[:4]]
    marked = [(line, cell) for line, cell in cells if "." in cell or "," in cell]
    mixed = 0 < len(marked) < sum(bool(cell) for _, cell in cells)
    if mixed and all(_THOUSANDS.fullmatch(cell) for _, cell in marked):
        line, cell = marked[0]
        raise ValueError(
            f"line {line} has {cell}, which may be a decimal or thousands. "
            "Save the numbers without a thousands separator"
        )
    return {line: [_number(row[c], line) for c in columns] for line, row in table.rows.items()}


def _number(cell: str, line: int) -> float | None:
    digits = "".join(cell.split())
    if "," in digits and "." in digits:  # The first of the two separates thousands.
        digits = digits.replace(min(",.", key=digits.index), "")
    try:
        return float(digits.replace(",", ".")) if digits else None
    except ValueError:
        raise ValueError(f"line {line} has {cell!r} where a number belongs") from None
