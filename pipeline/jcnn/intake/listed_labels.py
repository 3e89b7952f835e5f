"""Give the samples what the labels files say of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from jcnn.annotations.names import one_spelling, split_named, typed
from jcnn.annotations.reading import stem
from jcnn.config import DataSettings
from jcnn.errors import DataError, listed
from jcnn.intake import label_cells
from jcnn.intake.columns import Columns
from jcnn.intake.flags import Flags, split_flagged
from jcnn.intake.labels_file import Row, Sheet
from jcnn.intake.problems import Cause, Problem
from jcnn.intake.samples import Sample
from jcnn.intake.unit_columns import id_in

LEAST_SHARE_WITH_SEVERAL = 0.1  # Below this, rows that disagree are slips and not multi-label.


class Listing:
    """A sheet, read by its columns' roles.

    Attributes:
        classes: All that the files name, also in rows without an image.
        source: Where the labels stand and how they are read, in words.
        split_by_file: Whether the files' own names give the splits, as train.csv and test.csv do.
    """

    def __init__(self, sheet: Sheet, columns: Columns, data: DataSettings) -> None:
        self.sheet, self.columns = sheet, columns
        self._doubts: dict[int, str] = {}  # By the row's place in the sheet.
        wanted = {*columns.label, *columns.flags}
        files = listed(file for file, names in sheet.headers.items() if wanted.intersection(names))
        if columns.flags:
            flags = Flags(sheet, columns.flags, data.uncertain)
            self._labels = self._from_flags(flags)
            self.classes = set(columns.flags)
            self.source = f"one column each in {files}, where {flags.rule}"
        else:
            self._labels, self.classes = self._from_cells(data.label_separator)
            self.source = f"the column {listed(columns.label)} of {files}"
        named = {split_named(stem(file)) for file in sheet.headers} - {None}
        self.split_by_file = len(named) > 1 and data.columns.split == "auto" and not columns.split

    def by_image(self) -> dict[str, tuple[str, ...]]:
        pairs = zip(self.sheet.rows, self._labels, strict=True)
        return {row.image: labels for row, labels in pairs if labels is not None}

    def apply(self, samples: list[Sample]) -> Iterator[Problem]:
        """Set labels, splits, groups and ids wherever a row has them."""
        places = defaultdict(list)
        for at, row in enumerate(self.sheet.rows):
            places[row.image].append(at)
        labels = {
            image: [self._labels[at] for at in own if self._labels[at] is not None]
            for image, own in places.items()
        }
        contradicted = self._contradicted()
        groups = one_spelling(self.sheet.by_image(*self.columns.group).values())
        for sample in samples:
            if (image := sample.file.name) not in places:
                continue
            rows, own = [self.sheet.rows[at] for at in places[image]], labels[image]
            splits = list(filter(None, map(self._split, rows)))
            if image in contradicted or len(set(splits)) > 1:
                yield Problem(Cause.TWO_LABELS, image, _lines(rows))
                own = own[:1]
            if doubts := [self._doubts[at] for at in places[image] if at in self._doubts]:
                sample.left_out = Cause.UNCERTAIN_LABEL
                yield Problem(Cause.UNCERTAIN_LABEL, image, doubts[0])
            elif own:
                sample.labels = tuple(sorted({label for some in own for label in some or ()}))
            sample.given_split = splits[0] if splits else sample.given_split
            for row in reversed(rows):
                sample.group = groups.get(row.value(self.columns.group)) or sample.group
                sample.ids |= self._ids(row)

    def _contradicted(self) -> set[str]:
        """Return the images whose rows disagree, unless a row is one of an image's labels."""
        said: dict[str, dict[str, set[tuple[str, ...]]]] = defaultdict(lambda: defaultdict(set))
        for row, labels in zip(self.sheet.rows, self._labels, strict=True):
            if labels is not None:
                said[row.image][row.file].add(labels)
        within = {image for image, files in said.items() if max(map(len, files.values())) > 1}
        if len(within) >= max(3, LEAST_SHARE_WITH_SEVERAL * len(said)):
            within = set()
        if self.columns.flags:  # Each file may have findings of its own.
            return within
        return within | {
            k for k, files in said.items() if len(set(map(frozenset, files.values()))) > 1
        }

    def _from_flags(self, flags: Flags) -> list[tuple[str, ...] | None]:
        labels = list(map(flags.labels, self.sheet.rows))
        for at, row in enumerate(self.sheet.rows):
            if labels[at] is None and (names := flags.doubts(row)):
                self._doubts[at] = f"{row.place} has {row.cells[names[0]]!r} under {names[0]}"
        return labels

    def _from_cells(self, separator: str | None) -> tuple[list[tuple[str, ...] | None], set[str]]:
        def cell(row: Row) -> str:
            return next((row.cells[name] for name in self.columns.label if name in row.cells), "NA")

        cells = list(map(cell, self.sheet.rows))
        slips = label_cells.slips(cells)
        for at, row in enumerate(self.sheet.rows):
            if cells[at] in slips:
                self._doubts[at] = f"{row.place} has {cells[at]!r}"
        parsed = label_cells.parse([one for one in cells if one not in slips], separator)
        classes = {label for own in parsed.values() for label in own or ()}
        if classes and all(len(own or ()) < 2 for own in parsed.values()):
            known = set(map(typed, classes))  # A lone stray row is more likely a total or a note.
            strays = Counter(row.value(self.columns.label) for row in self.sheet.strays)
            classes |= {
                k for k, count in strays.items() if k and count > 1 and typed(k) not in known
            }
        return [parsed.get(one) for one in cells], classes

    def _split(self, row: Row) -> str | None:
        if self.split_by_file:
            return split_named(stem(row.file))
        cell = row.value(self.columns.split)
        flagged = (split_flagged(name, cell) for name in self.columns.split)
        if (
            split := split_named(typed(cell)) or next(filter(None, flagged), None)
        ) is None and cell:
            raise DataError(
                f"{row.file}: line {row.line} has the split {cell!r}. Write train, val, test or "
                "nothing. If the column holds no splits, set data.columns.split to null."
            )
        return split

    def _ids(self, row: Row) -> dict[str, str]:
        sources = [self.columns.unit, *([name] for name in self.columns.ids)]
        return {f"the column {listed(own)}": one for own in sources if (one := id_in(row, own))}


def _lines(rows: list[Row]) -> str:
    if len({row.file for row in rows}) > 1:
        return "; ".join(row.place for row in rows)
    return f"lines {', '.join(str(row.line) for row in rows)}"
