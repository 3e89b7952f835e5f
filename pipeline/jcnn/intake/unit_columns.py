"""Find the columns that tie images to one patient, lesion or other item, or ask."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from jcnn.annotations.names import typed
from jcnn.errors import listed
from jcnn.intake.labels_file import Row, Sheet
from jcnn.intake.questions import Question, setting
from jcnn.intake.samples import number_sets
from jcnn.intake.values import FEW, agree, form_small_sets, look_like_ids, most

NO_ID = {"", "-", "--", ".", "-1", "none", "unknown", "missing"}
LEAST_SHARE_IN_SETS = 0.2  # Fewer repeats than this come about by chance.
ID_NAME = re.compile(r"(?i:(^|[\W_])(u?id|number|num|no|nr|code|key))$|[a-z](U?ID|Id|No|Number)$")
_MEASURE_NAME = re.compile(r"(^|[\W_])(age|width|height|size|area|[xywh]\d?|[xy]m(in|ax))($|[\W_])")
_DECIMAL = re.compile(r"-?\d*[.,]\d+(e-?\d+)?")


def id_in(row: Row, columns: Sequence[str]) -> str | None:
    cell = typed(row.value(columns))
    return None if cell in NO_ID else cell


def holds_ids(name: str, cells: Mapping[str, str]) -> bool:
    """Tell whether a column makes many small sets, and either its name or its cells say ids."""
    are_codes = look_like_ids(cells.values()) and most(
        re.fullmatch(r"[^\W\d_]\S*", cell) for cell in cells.values()
    )
    return form_small_sets(cells.values()) and bool(are_codes or ID_NAME.search(name))


def among(
    sheet: Sheet, free: Sequence[str], declared: Sequence[str], classes: Mapping[str, str]
) -> list[str]:
    """Return the columns that are units by their values.

    Args:
        declared: The columns that are units by their name.
        classes: By image. A column that only numbers the classes is no unit.
    """
    cells = {name: _ids(sheet, [name]) for name in free}
    cells = {name: own for name, own in cells.items() if not agree(own, classes)}
    sure = [name for name, own in cells.items() if holds_ids(name, own)]
    if declared:
        return [name for name in sure if _nest([_ids(sheet, declared), cells[name]])]
    if sure and _nest([cells[name] for name in sure]):
        return sure
    rows = len(sheet.rows)
    doubtful = sure or [n for n, own in cells.items() if _may_be_unit(n, own, classes, rows)]
    if not doubtful:
        return []
    readings = {
        setting("data.columns.unit", name): f"If each of the {len(set(cells[name].values())):,} "
        f"values of {name} is a patient or item whose images must stay in one split"
        for name in doubtful[: 2 * FEW]
    }
    raise Question(
        f"{listed(sheet.headers)}: the images fall into many sets by {listed(doubtful, 30)}.",
        readings | {setting("data.columns.unit", None): "If the images are independent"},
    )


def _ids(sheet: Sheet, columns: Sequence[str]) -> dict[str, str]:
    return {row.image: cell for row in sheet.rows if (cell := id_in(row, columns))}


def _may_be_unit(
    name: str, cells: Mapping[str, str], classes: Mapping[str, str], rows: int
) -> bool:
    sizes = Counter(cells.values())
    if sum(size for size in sizes.values() if size > 1) < LEAST_SHARE_IN_SETS * rows:
        return False
    if _MEASURE_NAME.search(name.lower()) or most(map(_DECIMAL.fullmatch, sizes)):
        return False
    are_codes = look_like_ids(sizes) and not most(map(str.isdigit, sizes))
    # A few cases each have one class, where a few cameras or sites each see several.
    pairs = {(cell, classes[image]) for image, cell in cells.items() if image in classes}
    says_ids = (len(sizes) > FEW or len(pairs) == len(sizes)) and (
        are_codes or ID_NAME.search(name)
    )
    return bool(says_ids) or form_small_sets(cells.values())


def _nest(columns: Sequence[Mapping[str, str]]) -> bool:
    """Tell lesions within patients from visits numbered 1, 2, 3, which would tie everyone."""
    images = sorted({image for cells in columns for image in cells})
    ties = ([(at, c[image]) for at, c in enumerate(columns) if image in c] for image in images)
    return 2 * len(set(number_sets(ties))) > min(len(set(cells.values())) for cells in columns)
