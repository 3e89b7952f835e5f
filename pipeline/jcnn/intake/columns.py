"""Give each column of the labels files its role, or ask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jcnn.annotations.names import plain, split_named, typed
from jcnn.annotations.tables import LABEL_COLUMNS, find_column
from jcnn.config import ColumnSettings
from jcnn.errors import SettingsError, listed, suggest
from jcnn.intake import flags, unit_columns
from jcnn.intake.labels_file import Sheet
from jcnn.intake.questions import Question, setting
from jcnn.intake.values import FEW, agree, form_small_sets

KNOWN = {
    "label": LABEL_COLUMNS,
    "split": ("split", "set", "subset", "partition"),
    "unit": ("unit", "patient", "unitid", "patientid", "pid", "subject", "subjectid"),
    "group": ("group",),
}
LEAST_SPLIT_NAMES = 0.9  # Of a column's cells. The others are slips, which are then named.


@dataclass
class Columns:
    """The columns that have each role. Several files may each have their own name for one.

    Attributes:
        flags: The 0/1 columns, each of which is a class. They stand in place of `label`.
        unit: Those that their name or the settings declare to be units.
        ids: Those that are units by their values.
    """

    label: list[str] = field(default_factory=list)
    split: list[str] = field(default_factory=list)
    unit: list[str] = field(default_factory=list)
    group: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)

    def unused(self, sheet: Sheet) -> list[str]:
        used = {name for names in vars(self).values() for name in names}
        return [name for name in sheet.columns if name not in used]


def assign(
    sheet: Sheet, stated: ColumnSettings, folders: Sequence[Mapping[str, str]], *, found: bool
) -> Columns:
    """Take each role from the settings, else from the usual names, else from the values.

    Args:
        folders: For each level that could hold the classes, its names by image.
        found: Whether the files merely lie among the images, and the user did not name them.
    """
    wanted = {role: getattr(stated, role) for role in KNOWN}
    columns = Columns(**{r: _stated(sheet, r, one) for r, one in wanted.items() if one != "auto"})
    if stated.split == "auto":
        free = columns.unused(sheet)
        columns.split = _by_name(sheet, "split", free) or _split_by_values(sheet, free)
    for role in (role for role in ("label", "unit", "group") if wanted[role] == "auto"):
        setattr(columns, role, _by_name(sheet, role, columns.unused(sheet)))
    if stated.label != "auto" and len(columns.label) > 1:
        columns.label, columns.flags = [], columns.label
    if stated.label == "auto" and not columns.label:
        free = [name for name in columns.unused(sheet) if not name.startswith("#")]
        columns.flags = flags.among(sheet, free)
        if not columns.flags:
            columns.label = _label_by_values(sheet, free, folders, found)
    if stated.unit == "auto":
        classes = sheet.by_image(*columns.label) or (folders[0] if folders else {})
        columns.ids = unit_columns.among(sheet, columns.unused(sheet), columns.unit, classes)
    else:  # Each of several holds ids of its own.
        columns.unit, columns.ids = columns.unit[:1], columns.unit[1:]
    return columns


def _stated(sheet: Sheet, role: str, wanted: str | list[str] | None) -> list[str]:
    known = {plain(name): name for name in reversed(sheet.columns)}
    known |= {name: name for name in sheet.columns}
    names = [wanted] if isinstance(wanted, str) else wanted or []
    if len(names) == 1 and plain(names[0]) not in known:
        names = names[0].split(",")
    for name in names:
        if name not in known and plain(name) not in known:
            has = f"{listed(sheet.headers)} has only {listed(sheet.columns, 30)}"
            raise SettingsError(
                f"data.columns.{role} names {name}, but "
                f"{has if sheet.headers else 'there is no labels file. Name it in data.labels'}."
                f"{suggest(name, sheet.columns)}"
            )
    return [known.get(name) or known[plain(name)] for name in names]


def _by_name(sheet: Sheet, role: str, free: list[str]) -> list[str]:
    headers = [[name for name in header if name in free] for header in sheet.headers.values()]
    found = (own[at] for own in headers if (at := find_column(own, KNOWN[role])) is not None)
    return list(dict.fromkeys(found))


def _split_by_values(sheet: Sheet, free: list[str]) -> list[str]:
    def holds_splits(name: str) -> bool:
        splits = [split_named(typed(cell)) for cell in sheet.by_image(name).values()]
        named = list(filter(None, splits))
        return len(named) >= LEAST_SPLIT_NAMES * len(splits) and bool(set(named) - {"val"})

    def may_flag_a_split(name: str) -> bool:
        """`is_valid` may as well say that an image is fit for use."""
        splits = {flags.split_flagged(name, cell) for cell in sheet.by_image(name).values()}
        return plain(name).startswith("is") and len(splits) > 1 and None not in splits

    found = list(filter(holds_splits, free))
    if len(found) > 1 or (not found and (found := list(filter(may_flag_a_split, free)))):
        raise Question(
            f"{listed(sheet.headers)}: {listed(found)} may hold the splits.",
            {setting("data.columns.split", name): f"To use {name}" for name in found}
            | {setting("data.columns.split", None): "To let jcnn draw the splits"},
        )
    return found


def _label_by_values(
    sheet: Sheet, free: list[str], folders: Sequence[Mapping[str, str]], found: bool
) -> list[str]:
    cells = {name: own for name in free if (own := sheet.by_image(name))}
    ids = [name for name, own in cells.items() if unit_columns.holds_ids(name, own)]
    rest = [name for name in cells if name not in ids]
    if alike := [name for name in rest if any(agree(cells[name], level) for level in folders)]:
        return alike[:1]
    counts = {name: len(set(own.values())) for name, own in cells.items()}
    possible = [n for n in rest if counts[n] < len(cells[n]) or len(sheet.rows) <= FEW]
    if folders:
        possible = [n for n in possible if counts[n] > 1 and not form_small_sets(cells[n].values())]
        if found and len(possible) > 1:
            return []
    elif len(rest) == 1 and possible:
        return possible
    elif not possible:
        possible = ids
    if not possible:
        return []
    readings = {
        setting("data.columns.label", name): f"If {name} holds the class ({counts[name]:,} values)"
        for name in sorted(possible, key=lambda name: counts[name] > 2 * FEW)[: 2 * FEW]
    }
    others = "the folders give" if folders else "the annotations or the files' headers give"
    readings[setting("data.columns.label", None)] = f"If {others} the classes"
    doubt = f"it is not clear whether any of {listed(possible, 30)} holds the class"
    raise Question(f"{listed(sheet.headers)}: {doubt}.", readings)
