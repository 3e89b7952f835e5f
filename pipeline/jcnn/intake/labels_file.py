"""Labels files, read as one sheet: a row an image, with its cells by column."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from pyarrow import parquet

from jcnn.annotations.names import folded, plain
from jcnn.annotations.reading import IMAGES, parsing, read_text
from jcnn.annotations.tables import IMAGE_COLUMNS, LABEL_COLUMNS, Table, find_column, read_table
from jcnn.config import DataSettings
from jcnn.errors import DataError
from jcnn.intake.problems import Cause
from jcnn.intake.roles import WORKBOOKS
from jcnn.intake.survey import Survey

MISSING = {"na", "n/a", "<na>", "nan", "null", "\\n", "?"}
MISSING |= {"#n/a", "#div/0!", "#ref!", "#value!", "#name?"}
ROWS_TRIED = 50


@dataclass(frozen=True, slots=True)
class Row:
    """`cells` lacks the columns that only other files have."""

    file: str
    line: int
    image: str
    cells: dict[str, str]

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}"

    def value(self, columns: Iterable[str]) -> str:
        """Return the first of these cells that is filled, or nothing."""
        cells = (self.cells.get(column, "") for column in columns)
        return next((cell for cell in cells if cell and not is_missing(cell)), "")


@dataclass
class Sheet:
    """The rows of all the labels files.

    Attributes:
        headers: By file, its columns but for the one that names the images.
        image_columns: By file, that one.
        rows: Those that name an image. No other row has a say in what a column is.
        strays: The others.
    """

    headers: dict[str, list[str]] = field(default_factory=dict)
    image_columns: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    strays: list[Row] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for header in self.headers.values() for name in header))

    def by_image(self, *columns: str) -> dict[str, str]:
        return {row.image: value for row in self.rows if (value := row.value(columns))}


def is_missing(cell: str) -> bool:
    """Tell how R, pandas, SQL and spreadsheets write a gap. `Na` is sodium."""
    return cell.lower() in MISSING and cell != "Na"


def read(paths: Sequence[Path], survey: Survey, data: DataSettings) -> Sheet:
    """Read the files, and note each row that names no image among the survey's problems."""
    sheet, spellings = Sheet(), dict[str, str]()
    common = os.path.commonpath([path.absolute().parent for path in paths]) if paths else ""
    for path in paths:
        file, find = path.absolute().relative_to(common).as_posix(), finder(path, survey, data)
        table, at = open_table(path, find, data)
        names = [spellings.setdefault(folded(name), name) for name in _distinct(table.header)]
        sheet.image_columns[file], sheet.headers[file] = names[at], names[:at] + names[at + 1 :]
        matched = len(sheet.rows)
        for line, cells in table.rows.items():
            subject = f"{file}, line {line} ({cells[at]})"
            image = survey.single(find(cells[at]), subject, Cause.LABEL_WITHOUT_IMAGE)
            row = Row(file, line, image or "", dict(zip(names, cells, strict=True)))
            (sheet.rows if image else sheet.strays).append(row)
        if len(sheet.rows) == matched:
            line, cells = next(iter(table.rows.items()))
            raise DataError(
                f"{path}: no row names exactly one of the images. Line {line} has {cells[at]!r} "
                f"under {names[at]}, and the images have names such as {survey.images[0].name!r}. "
                "If another column names them, set data.columns.image."
            )
    return sheet


def finder(path: Path, survey: Survey, data: DataSettings) -> Callable[[str], list[str]]:
    """Return the search for the images that a cell of this file may name."""
    beside = Path(os.path.relpath(path.absolute().parent, data.images.absolute())).as_posix()

    def find(cell: str) -> list[str]:
        if (exact := f"{beside}/{cell}") in survey.headers:
            return [exact]
        return survey.index.named(cell, path.absolute().as_posix()) if cell else []

    return find


def open_table(
    path: Path, find: Callable[[str], list[str]], data: DataSettings
) -> tuple[Table, int]:
    """Return a file's table, and the place of the column that names the images."""
    with parsing(path):
        table = _read_table(path, find, data)
        if not table.rows:
            raise DataError("there are no rows under the header. Add a row for each image.")
        table.column(LABEL_COLUMNS)  # It refuses two of one name.
        if (stated := data.columns.image) != "auto":
            if (at := table.column([plain(stated).lstrip("#")])) is None:
                names = ", ".join(table.header)
                raise DataError(f"data.columns.image is {stated}, but the columns are {names}.")
            return table, at
        tried, named = list(islice(table.rows.values(), ROWS_TRIED)), table.image_column()

        def fit(at: int) -> tuple[int, bool]:
            return len({name for row in tried for name in find(row[at])[:1]}), at == named

        is_named = find_column([table.header[named]], IMAGE_COLUMNS) is not None
        return table, named if is_named and fit(named)[0] else max(
            range(len(table.header)), key=fit
        )


def _read_table(path: Path, find: Callable[[str], list[str]], data: DataSettings) -> Table:
    match path.suffix.lower():
        case suffix if suffix in WORKBOOKS:
            raise DataError("this is a workbook. Save the sheet as CSV UTF-8.")
        case ".parquet":
            return _from_records(dict(enumerate(parquet.read_table(path).to_pylist(), start=1)))
        case ".jsonl":
            lines = enumerate(read_text(path).split("\n"), start=1)
            return _from_records({at: _record(line, at) for at, line in lines if line.strip()})
    known = (plain(data.columns.image), *IMAGE_COLUMNS, *LABEL_COLUMNS)

    def could_be_header(cells: list[str]) -> bool:
        names_a_file = any(cell.lower().endswith(IMAGES) for cell in cells)
        return sum(map(bool, cells)) > 1 and not names_a_file

    table = read_table(
        path, lambda cells: could_be_header(cells) and find_column(cells, known) is not None
    ) or read_table(path, lambda cells: could_be_header(cells) and not any(map(find, cells)))
    if table is None:
        raise DataError("no header was found. Begin the file with the line: image,label")
    return table


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except (TypeError, ValueError):
        raise DataError(f"line {number} is no JSON object. Write one on each line.") from None


def _from_records(records: dict[int, dict[str, Any]]) -> Table:
    def cell(value: Any) -> str:
        if isinstance(value, list):
            return f"[{';'.join(map(str, value))}]"
        return "" if value is None else str(value).strip()

    header = list(dict.fromkeys(name for record in records.values() for name in record))
    return Table(header, {at: [cell(one.get(n)) for n in header] for at, one in records.items()})


def _distinct(header: list[str]) -> list[str]:
    """Name a column by its place, if it has no name or one that is taken."""
    keys = list(map(folded, header))
    return [
        name if name and keys.index(keys[at]) == at else f"{name} #{at + 1}".strip()
        for at, name in enumerate(header)
    ]
