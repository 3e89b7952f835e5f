"""Labels that are given by name, one or several in a cell."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from jcnn.annotations.names import folded, one_spelling, typed
from jcnn.intake.labels_file import is_missing
from jcnn.intake.questions import Question, setting

SPACE = "space"
DOUBTFUL_SEPARATORS = ("+", "/", "&", " and ", SPACE)  # Names of classes hold these too.


def parse(cells: Sequence[str], separator: str | None) -> dict[str, tuple[str, ...] | None]:
    """Return the labels in each cell, or None if it does not tell.

    Args:
        separator: As in `data.label_separator`.
    """
    filled = sorted({cell for cell in cells if not is_missing(cell)})
    if separator == "auto":
        parts = _by_punctuation(filled)
        _ask_if_joined({name for own in parts.values() for name in own})
    else:
        parts = {cell: _cut(cell, separator) for cell in filled}
    spelling = one_spelling(name for cell in cells for name in parts.get(cell, ()))
    several = any(len(own) > 1 for own in parts.values())
    found: dict[str, tuple[str, ...] | None] = dict.fromkeys(cells)
    for cell, own in parts.items():
        if own or several or cell == "[]":
            found[cell] = tuple(sorted({spelling[name] for name in own}))
    return found


def slips(cells: Sequence[str]) -> set[str]:
    """Return the words among a column of 0 and 1, such as `about 1`, that occur only once."""
    counts = Counter(cell for cell in cells if cell and not is_missing(cell))
    odd = {cell for cell in counts if typed(cell) not in ("0", "1")}
    are_rare = all(counts[cell] == 1 for cell in odd) and 10 * len(odd) <= counts.total()
    is_list = re.compile(r"[\d\s;|,\[\]]+")
    return odd if are_rare and not any(map(is_list.fullmatch, odd)) else set()


def _cut(cell: str, separator: str | None) -> list[str]:
    parts = [cell] if separator is None else cell.split(None if separator == SPACE else separator)
    return list(filter(None, map(str.strip, parts)))


def _by_punctuation(cells: Collection[str]) -> dict[str, list[str]]:
    """Split cells such as `cat;dog`, unless the comma is part of a name such as `cat, tabby`."""
    parts = {cell: re.split(r"\s*[;|,]\s*", cell.strip("[]")) for cell in cells}
    parts = {cell: [p.strip("'\"") for p in found if p] for cell, found in parts.items()}
    is_plain = any(re.search(r"[;|]|^\[", cell) for cell in cells)
    sets = {frozenset(map(folded, found)) for found in parts.values()}
    uses = Counter(part for found in sets for part in found)
    if is_plain or any(len(found) == 1 and uses[min(found)] > 1 for found in sets):
        return parts
    return {cell: _cut(cell, None) for cell in cells}


def _combine_freely(names: list[set[str]], separator: str) -> bool:
    """Tell `clear primary, clear primary water` and `cat,indoor; dog,indoor` from long names."""
    several, uses = [own for own in names if len(own) > 1], Counter(p for own in names for p in own)
    if separator == "," and len(several) == len(names) > 2 and min(uses.values()) > 1:
        return True
    known = set(map(frozenset, several))
    extended = sum(any(frozenset(own - {part}) in known for part in own) for own in several)
    return 0 < len(names) <= 4 * extended


def _ask_if_joined(names: Collection[str]) -> None:
    """Ask about a name that is made of other names, of numbers, or of another's words reordered."""
    alone = set(map(folded, names))
    for separator in (",", *DOUBTFUL_SEPARATORS):
        words = {name: _cut(name, separator) for name in sorted(alone)}
        orders = Counter(map(frozenset, {tuple(own) for own in words.values()}))
        are_tags = _combine_freely([set(own) for own in words.values()], separator)
        for name, own in words.items():
            are_numbers = separator == SPACE and all(map(str.isdigit, own))
            if len(set(own)) > 1 and (
                set(own) <= alone or orders[frozenset(own)] > 1 or are_numbers or are_tags
            ):
                raise Question(
                    f"The label {name!r} may be one class, or several labels of one image.",
                    {
                        setting("data.label_separator", separator): "If it is several labels",
                        setting("data.label_separator", None): "If each cell is one class",
                    },
                )
