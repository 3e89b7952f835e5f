"""The columns of the labels files that have no role, and whether their values may be shown."""

import re
from pathlib import Path
from typing import NamedTuple

from jcnn.config import Settings
from jcnn.intake.convert import reread
from jcnn.intake.unit_columns import ID_NAME, holds_ids
from jcnn.intake.values import PERSON, most

_PERSONAL_NAME = re.compile(r"patient|subject|person|name|mrn|accession|birth|dob|serial", re.I)


class Column(NamedTuple):
    """`cells` are by the image file's name. The values of a `private` one may identify someone."""

    cells: dict[str, str]
    private: bool


def read(settings: Settings, cache: Path) -> dict[str, Column]:
    """Return the columns by name. They are read anew, as no data set stores them."""
    samples, reading = reread(settings, cache)
    sheet, columns = reading.listing.sheet, {}
    ids = {one for sample in samples for one in sample.ids.values()}
    for name in reading.listing.columns.unused(sheet):
        cells = sheet.by_image(name)
        values = set(cells.values())
        named_so = ID_NAME.search(name) or _PERSONAL_NAME.search(name)
        quotes_ids = any(not ids.isdisjoint(_words(value)) for value in values)
        private = (
            named_so or quotes_ids or holds_ids(name, cells) or most(map(PERSON.fullmatch, values))
        )
        columns[name] = Column(cells, bool(private))
    return columns


def _words(value: str) -> list[str]:
    """A short number is more likely a count or a code than the id that it happens to equal."""
    words = [value.lower(), *re.split(r"[\W_]+", value.lower())]
    return [word for word in words if len(word) > 3 or not word.isdigit()]
