"""The labels file: a row an image, with its class and perhaps its split, group and unit."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from jcnn.annotations.names import folded, one_spelling, split_named, typed
from jcnn.annotations.reading import parsing
from jcnn.annotations.tables import IMAGE_COLUMNS, LABEL_COLUMNS, Table, find_column, read_table
from jcnn.errors import DataError

SPLIT_COLUMNS = ("split", "set", "subset", "partition")
UNIT_COLUMNS = ("unit", "patient", "unitid", "patientid", "pid", "subject", "subjectid")
GROUP_COLUMNS = ("group",)
YES, NO = {"1", "1.0", "1,0", "true", "yes", "x"}, {"0", "0.0", "0,0", "false", "no", ""}
MISSING = {"", "n/a", "nan", "null", "?", "#n/a", "#div/0!", "#ref!", "#value!", "#name?"}


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    image: str
    labels: tuple[str, ...] | None
    split: str | None
    group: str | None
    unit: str | None


def read(path: Path) -> list[Row]:
    """Return the rows. Their labels are all None if the file only gives splits, groups or units."""
    with parsing(path):
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
            raise DataError("this is a workbook. Save the sheet as CSV UTF-8.")
        table = read_table(path, _is_header)
        if table is None:
            raise DataError("no header was found. Begin the file with the line: image,label")
        if not table.rows:
            raise DataError("there are no rows under the header. Add a row for each image.")
        image = table.image_column()
        split, group, unit = map(table.column, (SPLIT_COLUMNS, GROUP_COLUMNS, UNIT_COLUMNS))
        groups = one_spelling(_cells(table, group))
        columns = zip(
            table.rows,
            _cells(table, image),
            _labels(table, used={image, split, group, unit}),
            _cells(table, split),
            _cells(table, group),
            _cells(table, unit),
            strict=True,
        )
        return [
            Row(line, name, labels, _split(part, line), groups[kind] or None, typed(who) or None)
            for line, name, labels, part, kind, who in columns
        ]


def _is_header(cells: list[str]) -> bool:
    known = find_column(cells, IMAGE_COLUMNS + LABEL_COLUMNS) is not None
    return known and sum(map(bool, cells)) > 1


def _cells(table: Table, column: int | None) -> list[str]:
    cells = ("" if column is None else row[column] for row in table.rows.values())
    return ["" if cell.lower() in MISSING else cell for cell in cells]


def _labels(table: Table, used: set[int | None]) -> list[tuple[str, ...] | None]:
    others = [i for i, name in enumerate(table.header) if name and i not in used]
    column = table.column(LABEL_COLUMNS)
    if column is None and len(others) == 1:
        column = others[0]
    if column is not None:
        return _from_cells(_cells(table, column))
    if not others:
        return [None] * len(table.rows)
    flags = [i for i in others if _is_flag(_cells(table, i))]
    if len(flags) < 2:
        names = ", ".join(table.header[i] for i in others)
        raise DataError(
            f"it is not clear which of {names} holds the class. Name that column label."
        )
    return [
        tuple(sorted(table.header[i] for i in flags if row[i].lower() in YES))
        for row in table.rows.values()
    ]


def _is_flag(cells: list[str]) -> bool:
    return any(cells) and {cell.lower() for cell in cells} <= YES | NO


def _from_cells(cells: list[str]) -> list[tuple[str, ...] | None]:
    """Split cells such as `cat;dog`, unless the comma is part of a name such as `cat, tabby`."""
    parts = {cell: re.split(r"\s*[;|,]\s*", cell.strip("[]")) for cell in set(cells)}
    parts = {cell: [p.strip("'\"") for p in found if p] for cell, found in parts.items()}
    sets = {frozenset(map(folded, found)) for found in parts.values()}
    uses = Counter(part for found in sets for part in found)
    alone = any(len(found) == 1 and uses[min(found)] > 1 for found in sets)
    if not alone and not any(re.search(r"[;|]|^\[", cell) for cell in parts):
        parts = {cell: [cell] if cell else [] for cell in parts}
    spelling = one_spelling(name for cell in cells for name in parts[cell])
    several = any(len(found) > 1 for found in parts.values())
    return [
        tuple(sorted({spelling[name] for name in parts[cell]})) or (() if several else None)
        for cell in cells
    ]


def _split(cell: str, line: int) -> str | None:
    if cell and not split_named(cell):
        raise DataError(f"line {line} has the split {cell!r}. Write train, val, test or nothing.")
    return split_named(cell)
