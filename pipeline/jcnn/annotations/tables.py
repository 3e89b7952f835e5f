"""CSV files as spreadsheets save them: any usual separator, title rows and empty rows."""

import csv
import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from jcnn.annotations.names import plain
from jcnn.annotations.reading import read_text
from jcnn.errors import DataError

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30
IMAGE_COLUMNS = (
    *("image", "filename", "file", "imagepath", "filepath", "path", "imagename", "imagefile"),
    *("imageid", "imageindex", "img", "imgpath", "imgname", "fname", "photo", "name", "id"),
)
LABEL_COLUMNS = (
    *("label", "labels", "class", "classes", "labelname", "classname", "category", "target"),
    *("diagnosis", "finding", "findings", "findinglabels", "tags"),
)


@dataclass(frozen=True)
class Table:
    """Trimmed cells under a header. `rows` maps a line number to as many cells as `header` has."""

    header: list[str]
    rows: dict[int, list[str]]

    def column(self, names: Iterable[str]) -> int | None:
        return find_column(self.header, names)


def find_column(header: list[str], names: Iterable[str]) -> int | None:
    """Return the place of the first of `names` that the header has."""
    found = [plain(cell).lstrip("#") for cell in header]
    return next((found.index(name) for name in names if name in found), None)


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    """Read the table under the first row that `is_header`, or return None if no row is."""
    text = read_text(path)
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        lines = ([cell.strip() for cell in row] for row in reader)
        header = next(filter(is_header, islice(lines, HEADER_WITHIN)), None)
        if header is None:
            continue
        rows = {}
        for cells in lines:
            if any(cells[len(header) :]):
                raise DataError(
                    f"line {reader.line_num} has more cells than the header. "
                    f"Put quotes round a cell that holds {separator!r}"
                )
            if any(cells) and cells != header:
                rows[reader.line_num] = (cells + [""] * len(header))[: len(header)]
        return Table(header, rows)
    return None
