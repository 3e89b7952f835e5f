"""Labels that are given as one 0/1 column a class."""

from collections.abc import Sequence

from jcnn.annotations.names import plain, split_named, typed
from jcnn.errors import listed
from jcnn.intake.labels_file import Row, Sheet
from jcnn.intake.questions import Question, setting
from jcnn.intake.values import most

YES, NO = {"1", "true", "yes", "y", "x"}, {"0", "false", "no", "n"}
MINUS_ONE = "-1"
MOST_LEFT_OUT = 0.1  # Of the rows. Past this, what becomes of uncertain cells shapes the model.
RULES = {
    "leave-out": "leaves its image out",
    "present": "counts as present",
    "absent": "counts as absent",
}


def among(sheet: Sheet, free: Sequence[str]) -> list[str]:
    """Return the columns that hold mostly yes and no, if there are several."""

    def is_flag(name: str) -> bool:
        return most(typed(cell) in {*YES, *NO, MINUS_ONE} for cell in sheet.by_image(name).values())

    def has_both(name: str) -> bool:
        """Its other cells are then uncertain ones, however many."""
        cells = set(map(typed, sheet.by_image(name).values()))
        return bool(cells & YES and cells & NO) and not any(map(str.isdigit, cells - YES - NO))

    found = list(filter(is_flag, free))
    return [name for name in free if name in found or has_both(name)] if len(found) > 1 else []


def split_flagged(column: str, cell: str) -> str | None:
    """Return the split that a cell of a column such as `is_valid` stands for."""
    named = split_named(plain(column).removeprefix("is"))
    if named is None or typed(cell) not in YES | NO:
        return None
    return named if typed(cell) in YES else "test" if named == "train" else "train"


class Flags:
    """The reading of a sheet's 0/1 columns.

    Attributes:
        rule: In words, for the user.
    """

    def __init__(self, sheet: Sheet, columns: Sequence[str], uncertain: str) -> None:
        self._columns, self._uncertain = columns, "leave-out" if uncertain == "auto" else uncertain
        rows = [cells for row in sheet.rows if any(cells := self._cells(row).values())]
        used = {cell for cells in rows for cell in cells}
        # Where nothing else says no, -1 does. Where every other row is full, a blank one is a gap.
        self._no = {*NO, ""} | ({MINUS_ONE} if used.isdisjoint({*NO, ""}) else set())
        self._blank_rows_count = "" in used
        doubtful = [row for row in sheet.rows if self.doubts(row)]
        self.rule = f"1 is present; {'-1' if MINUS_ONE in self._no else '0 or blank'} is absent"
        if doubtful:
            self.rule += f"; any other cell {RULES[self._uncertain]}"
        if doubtful and uncertain == "auto":
            self._ask_if_costly(sheet, doubtful)

    def labels(self, row: Row) -> tuple[str, ...] | None:
        """Return the classes that are present, or None if the row does not tell."""
        cells, doubts = self._cells(row), self.doubts(row)
        if not cells or not (self._blank_rows_count or any(cells.values())):
            return None
        if doubts and self._uncertain == "leave-out":
            return None
        present = {name for name, cell in cells.items() if cell in YES}
        return tuple(sorted(present.union(doubts if self._uncertain == "present" else ())))

    def doubts(self, row: Row) -> list[str]:
        """Return the columns whose cell is neither yes nor no."""
        cells = self._cells(row).items()
        return [name for name, cell in cells if cell not in YES and cell not in self._no]

    def _cells(self, row: Row) -> dict[str, str]:
        return {name: typed(row.cells[name]) for name in self._columns if name in row.cells}

    def _ask_if_costly(self, sheet: Sheet, doubtful: list[Row]) -> None:
        present = {name for row in doubtful for name, c in self._cells(row).items() if c in YES}
        lost = present - {name for row in sheet.rows for name in self.labels(row) or ()}
        if not lost and len(doubtful) <= max(2, MOST_LEFT_OUT * len(sheet.rows)):
            return
        readings = {
            setting("data.uncertain", choice): f"If such a cell {rule}"
            for choice, rule in RULES.items()
        }
        unclear = {name for row in doubtful for name in self.doubts(row)}
        if len(clear := [name for name in self._columns if name not in unclear]) > 1:
            meaning = f"If {listed(sorted(unclear))} should be no class"
            readings[setting("data.columns.label", clear)] = meaning
        first = doubtful[0]
        name = self.doubts(first)[0]
        raise Question(
            f"{len(doubtful):,} of {len(sheet.rows):,} rows have a label that is neither present "
            f"nor absent. {first.place} has {first.cells[name]!r} under {name}.",
            readings,
        )
