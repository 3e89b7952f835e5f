"""Which label-map values and which shape labels count as evidence."""

import re
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Literal

from jcnn.annotations.label_maps import COLOUR, Summary, spell
from jcnn.annotations.names import plain
from jcnn.errors import DataError, suggest

VOIDS = {255, 65535, -1, COLOUR + 0xE0E0C0}  # The last is the colour of VOC's outlines.
HIGHEST_ID_BESIDE_VOID = 99  # Above this, as in 0/128/255, the values may be a matting trimap.
NOT_EVIDENCE = {"ignore", "background", "void", "unlabeled", "unlabelled"}
LEAST_BACKGROUND = 0.5  # Of the edge of a map with several labels.
VALUES_SHOWN = 20


class Foreground:
    """The user's choice, applied to the labels and values that were found.

    Names choose among shape labels, segments and mask folders, and numbers or colours among
    label-map values. Where the choice says nothing about one of the two, the automatic rule
    applies to it.
    """

    def __init__(
        self,
        choice: Literal["auto"] | Sequence[str],
        labels: Collection[str],
        values: Collection[int],
    ) -> None:
        entries = [] if choice == "auto" else [str(entry).strip() for entry in choice]
        known = {plain(label) for label in labels}
        self._labels = {plain(entry) for entry in entries} & known
        self._values = {value for entry in entries if (value := _value(entry)) is not None}
        # A value may be absent from the few maps at hand, as long as another one is there.
        any_value_found = not self._values.isdisjoint(values)
        for entry in entries:
            if plain(entry) not in known and not (any_value_found and _value(entry) is not None):
                found = [*sorted(filter(None, labels)), *map(spell, sorted(values))]
                raise DataError(
                    f"The foreground names {entry}, which no annotation has."
                    f"{suggest(entry, labels)} Found: {_listed(found) or 'nothing'}."
                )

    def counts(self, label: str) -> bool:
        return plain(label) in self._labels if self._labels else plain(label) not in NOT_EVIDENCE

    def values(self, maps: Sequence[Summary], source: str) -> list[list[int]]:
        """Return the values that count in each label map of one source."""
        unnamed = iter(self._unnamed_values([m for m in maps if not m.names], source))
        return [self._segments(m) if m.names else next(unnamed) for m in maps]

    def _segments(self, summary: Summary) -> list[int]:
        named = zip(summary.values, summary.names, strict=True)
        if self._values and not self._labels:
            return [value for value, _ in named if value in self._values]
        return [value for value, name in named if self.counts(name) or value in self._values]

    def _unnamed_values(self, maps: Sequence[Summary], source: str) -> list[list[int]]:
        found = {value for summary in maps for value in summary.values}
        has_void = any(_void(summary) for summary in maps)
        says_nothing = found <= {0, 1} and found.isdisjoint(self._values)
        if self._values and not says_nothing:
            # Plain 0/255 masks may lie among label maps whose values were chosen.
            binary = set() if has_void or 0 in self._values else {0, 255}
            chosen = ({255} if binary.issuperset(m.values) else self._values for m in maps)
            return [sorted(own & set(m.values)) for own, m in zip(chosen, maps, strict=True)]
        if _in_doubt(maps, found):
            raise DataError(
                f"{source}: the masks hold the values {_listed([spell(v) for v in sorted(found)])}"
                ", and it is not clear which of them mark the evidence. Name them with "
                "--foreground, or as data.foreground in params.yaml. For a trimap in which 2 is "
                "the background, that is --foreground 1,3."
            )
        return [
            sorted(set(m.values) - {0} - (VOIDS if has_void and m.palette else _void(m)))
            for m in maps
        ]


def _void(summary: Summary) -> set[int]:
    """Return the values that mark unlabelled pixels. Alone beside 0, 255 is the evidence."""
    marks = set(summary.values) - {0}
    return marks & VOIDS if marks - VOIDS else set()


def _in_doubt(maps: Sequence[Summary], found: set[int]) -> bool:
    if 0 not in found:
        return found not in ({1}, {255}, set())
    for summary in maps:
        if 255 in _void(summary) and not summary.palette:
            ids = set(summary.values) - VOIDS
            if max(ids) > max(HIGHEST_ID_BESIDE_VOID, 2 * len(ids)):
                return True
    if all(m.palette for m in maps) and 255 in found:
        return False  # VOC's convention.
    if any(0 not in m.values and len(m.values) > 1 for m in maps):
        return True  # Such as one trimap among binary masks.
    # Where 0 is scarce or keeps from the edges, it is a class or the masks are inverted.
    if not (varied := [m for m in maps if len(m.values) > 1]):
        return False
    share, edge = fmean(m.zero_share for m in varied), fmean(m.zero_edge for m in varied)
    if any(len(set(m.values) - _void(m)) > 2 for m in maps):
        return edge < LEAST_BACKGROUND or share < LEAST_BACKGROUND / 2
    return edge < LEAST_BACKGROUND / 10


def _value(entry: str) -> int | None:
    if re.fullmatch(r"-?\d{1,12}", entry):
        return int(entry)
    if re.fullmatch(r"#[0-9a-fA-F]{6}", entry):
        red, green, blue = bytes.fromhex(entry[1:])
        return red if red == green == blue else COLOUR + int(entry[1:], 16)
    return None


def _listed(names: list[str]) -> str:
    more = len(names) - VALUES_SHOWN
    return ", ".join(names[:VALUES_SHOWN]) + (f" and {more} more" if more > 0 else "")
