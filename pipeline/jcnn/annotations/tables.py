"""CSV files as spreadsheets save them: any usual separator, title rows and empty rows."""

import csv
import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from jcnn.annotations.names import plain
from jcnn.annotations.reading import IMAGES, read_text
from jcnn.errors import DataError

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30
IMAGE_COLUMNS = (
    *("image", "filename", "file", "imagepath", "filepath", "path", "imagename", "imagefile"),
    *("imageid", "imageindex", "img", "imgpath", "imgname", "fname", "photo", "name", "id"),
)
VAGUE = ("name", "id")
LABEL_COLUMNS = (
    *("label", "labels", "class", "classes", "labelname", "classname", "category", "target"),
    *("diagnosis", "finding", "findings", "findinglabels", "tags"),
)


@dataclass(frozen=True)
class Table:
    """Trimmed cells under a header. `rows` maps a line number to as many cells as `header` has."""

    header: list[str]
    rows: dict[int, list[str]]
    faults: dict[int, str] = field(default_factory=dict)  # Why a line's cells cannot be trusted.

    def column(self, names: Iterable[str]) -> int | None:
        place = find_column(self.header, names)
        if place is not None and _keys(self.header).count(_keys(self.header)[place]) > 1:
            raise DataError(f"two columns are named {self.header[place]}. Remove one")
        return place

    def image_column(self) -> int:
        """Return the column that is named for images, unless only another holds file names."""
        named = self.column(IMAGE_COLUMNS)
        first = next(iter(self.rows.values()), [])
        with_files = [place for place, cell in enumerate(first) if cell.lower().endswith(IMAGES)]
        if named is not None and (named in with_files or _keys(self.header)[named] not in VAGUE):
            return named
        return with_files[0] if with_files else named or 0


def find_column(header: list[str], names: Iterable[str]) -> int | None:
    """Return the place of the first of `names` that the header has."""
    keys = _keys(header)
    return next((keys.index(name) for name in names if name in keys), None)


def read_table(
    path: Path, is_header: Callable[[list[str]], bool], *, allow_overlong: bool = False
) -> Table | None:
    """Read the table under the first row that `is_header`, or return None if no row is.

    Args:
        allow_overlong: Whether a row with too many cells is noted in the table, or raises.
    """
    text_lines = io.StringIO(read_text(path)).readlines()
    for separator in SEPARATORS:
        reader = csv.reader(text_lines, delimiter=separator, skipinitialspace=True)
        lines = ([cell.strip() for cell in row] for row in reader)
        header = next(filter(is_header, islice(lines, HEADER_WITHIN)), None)
        if header is None:
            continue
        rows, faults = {}, {}
        line = reader.line_num + 1
        for cells in lines:
            if any(cells[len(header) :]):
                faults[line] = (
                    f"line {line} has more cells than the header. "
                    f"Put quotes round a cell that holds {separator!r}"
                )
                if not allow_overlong:
                    raise DataError(faults[line])
            if (
                reader.line_num > line
                and "".join(text_lines[line - 1 : reader.line_num]).count('"') % 2
            ):
                raise DataError(f"line {line} opens a quote that is not closed")
            if any(cells) and cells != header:
                rows[line] = (cells + [""] * len(header))[: len(header)]
            line = reader.line_num + 1
        return Table(header, rows, faults)
    return None


def _keys(header: list[str]) -> list[str]:
    return [plain(cell).lstrip("#") for cell in header]
