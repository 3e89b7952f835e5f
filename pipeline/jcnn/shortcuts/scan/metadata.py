"""Propose facts of the files, and cells of the labels files, that go with a class."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jcnn.data.dataset import Dataset
from jcnn.data.parallel import in_threads
from jcnn.errors import listed
from jcnn.intake import provenance
from jcnn.intake.spare_columns import Column
from jcnn.shortcuts.scan.findings import Kind
from jcnn.shortcuts.scan.search import Candidate, Search, best_cut

FEWEST_UNITS = 3  # A value that fewer units share is neither evidence nor fit to be shown.
MOST_VALUES = 3  # With any number of them, a column of breeds would add up to the species.
MOST_CODES = 10  # Up to this many different numbers may as well be names.
MISSING = "not given"
ABSENT = f"that is {MISSING}"
WITHHELD = "that is withheld, as it may be an id,"
UNKNOWN = {
    ("camera", "scanner"): "Cameras and scanners: no file's header names one",
    ("group", "column"): "Sites and other groups: no labels file or folder gives any",
}


@dataclass(frozen=True)
class Fact:
    """One value for each row of the data set.

    Attributes:
        values: Floats with NaN for gaps, or else strings.
        source: Whether it names where an image comes from, so that any set of values is telling.
    """

    kind: Kind
    name: str
    values: np.ndarray
    source: bool = False
    private: bool = False
    column: str | None = None


@dataclass(kw_only=True)
class Rule(Candidate):
    column: str | None
    carried: np.ndarray

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.column}"

    def carries(self, rows: np.ndarray) -> np.ndarray:
        return self.carried[rows]


def collect(search: Search, columns: Mapping[str, Column]) -> list[Fact]:
    """Return the facts that are known of at least one image."""
    dataset = search.dataset
    heights, widths = dataset.own_sizes.T.astype(float)
    sizes = np.array([f"{width}x{height}" for height, width in dataset.own_sizes], object)
    made = _provenance(dataset, np.append(search.sample, search.rest))
    facts = [
        Fact("size", "A size in pixels", sizes),
        Fact("size", "A width in pixels", widths),
        Fact("size", "A height in pixels", heights),
        Fact("shape", "A ratio of width to height", (widths / heights).round(2)),
        Fact("format", "A format", _names(made["format"])),
        Fact("format", "A JPEG quality", made["jpeg_quality"].to_numpy(float)),
        Fact("camera", "A camera", _names(made["camera"]), source=True),
        Fact("scanner", "A scanner", _names(made["scanner"]), source=True),
        Fact("group", "A group", _names(dataset.manifest["group"]), source=True),
    ]
    for name, column in columns.items():
        values = _cells(dataset.manifest["file"].map(column.cells))
        about = f"In the column {name}, a value"
        facts.append(Fact("column", about, values, private=column.private, column=name))
    return [fact for fact in facts if (pd.notna(fact.values) & (fact.values != MISSING)).any()]


def checked(facts: list[Fact]) -> list[str]:
    kinds = dict.fromkeys(fact.kind for fact in facts if fact.kind != "column")
    columns = [fact.column for fact in facts if fact.column]
    lines = [f"The files: {', '.join(kinds)}"]
    return lines + [f"Other columns of the labels file: {listed(columns, 30)}"] * bool(columns)


def unchecked(facts: list[Fact]) -> list[str]:
    kinds = {fact.kind for fact in facts}
    return [text for needed, text in UNKNOWN.items() if kinds.isdisjoint(needed)]


def propose(search: Search, facts: list[Fact]) -> Iterator[Rule]:
    """Yield each class's best rule of each kind, and of each column."""
    for label in search.labels:
        rules = [_rule(fact, search, label) for fact in facts]
        rules.sort(key=lambda rule: -search.gap(rule.carried[search.rows], label))
        yield from {rule.subject: rule for rule in reversed(rules)}.values()


def _rule(fact: Fact, search: Search, label: int) -> Rule:
    find = _set_of_values if fact.values.dtype == object else _range_of_values
    carried, words = find(fact, search, search.members(label))
    return Rule(
        kind=fact.kind,
        label=label,
        description=f"{fact.name} {WITHHELD if fact.private else words}",
        is_absence=words == ABSENT,
        column=fact.column,
        carried=carried,
    )


def _set_of_values(fact: Fact, search: Search, members: np.ndarray) -> tuple[np.ndarray, str]:
    table = pd.DataFrame(
        {
            "value": fact.values[search.rows],
            "unit": search.units[search.rows],
            "own": members / members.sum(),
            "other": ~members / (~members).sum(),
        }
    )
    shares = table.groupby("value").agg({"unit": "nunique", "own": "sum", "other": "sum"})
    telling = shares[(shares["unit"] >= FEWEST_UNITS) & (shares["own"] > 1.5 * shares["other"])]
    ranked = (telling["other"] - telling["own"]).sort_values().index
    chosen = list(ranked if fact.source else ranked[:MOST_VALUES])
    words = ABSENT if chosen == [MISSING] else f"of {listed(chosen)}"
    return pd.Series(fact.values).isin(chosen).to_numpy(), words


def _range_of_values(fact: Fact, search: Search, members: np.ndarray) -> tuple[np.ndarray, str]:
    cut, sign = max((best_cut(sign * fact.values[search.rows], members), sign) for sign in (1, -1))
    words = f"{'above' if sign > 0 else 'below'} {sign * cut.threshold:g}"
    return sign * fact.values > cut.threshold, words


def _cells(cells: pd.Series) -> np.ndarray:
    """Read a column as measures, as dates in years, or else as names."""
    cells = cells.astype(object)
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    if not numbers.count():
        dates = pd.to_datetime(cells, errors="coerce", format="ISO8601", utc=True)
        numbers = (dates.dt.year + dates.dt.day_of_year / 366).round(2).astype(float)
    numbers = numbers.where(np.isfinite(numbers))
    if numbers.count() < 0.9 * cells.count() or numbers.nunique() <= MOST_CODES:
        return _names(cells)
    # A file that is sorted by class has row numbers that tell the class, and mean nothing.
    is_counter = numbers.is_unique and (numbers % 1 == 0).all()
    return np.full(len(cells), np.nan) if is_counter else numbers.to_numpy()


def _names(values: pd.Series) -> np.ndarray:
    return values.astype(object).where(values.notna(), MISSING).to_numpy()


def _provenance(dataset: Dataset, rows: np.ndarray) -> pd.DataFrame:
    """Read the headers of the files of the first rows."""
    names = dataset.manifest["file"]
    wanted = names.iloc[rows[: Candidate.reach]].unique()
    read = in_threads(provenance.read, (dataset.folder / name for name in wanted))
    return pd.DataFrame(list(read), wanted).reindex(names)
