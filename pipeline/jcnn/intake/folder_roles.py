"""Work out which folder level holds the classes and which the units, or ask."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

from jcnn.annotations.names import folded, split_named
from jcnn.errors import listed
from jcnn.intake import split_folders
from jcnn.intake.folders import Folder, Layout, folder_of
from jcnn.intake.questions import Question, setting
from jcnn.intake.samples import Sample
from jcnn.intake.values import FEW, PERSON, agree, form_small_sets, look_like_ids, most

_PATIENT = re.compile(r"(patient|pat|subject|subj|sub|case|study|tcga\D*)[-_ ]?\w?\d")
_SHARD = re.compile(r"(shard|chunk|batch|fold|images|_part)[-_ ]?\d+$")
_BATCH = re.compile(r"20\d\d|(batch|part|fold|day|week|run|site)[-_ ]?\w{1,3}$")


@dataclass(frozen=True, eq=False)
class Level:
    """The folders at one depth, where splits and containers do not count.

    Attributes:
        names: By image, for those that lie this deep.
    """

    depth: int
    names: dict[str, str]

    def __str__(self) -> str:
        return listed(sorted(self.distinct), 3)

    @cached_property
    def distinct(self) -> set[str]:
        return set(self.names.values())

    @property
    def holds_codes(self) -> bool:
        """Whether the names look like ids. Numbers as short as 0 to 9 may well be classes."""
        return look_like_ids(self.distinct) and most(len(name) > 2 for name in self.distinct)

    @property
    def holds_shards(self) -> bool:
        return all(map(_SHARD.search, self.distinct))

    @property
    def holds_batches(self) -> bool:
        return self.holds_shards or all(map(_BATCH.search, self.distinct))

    def recurs_in(self, outer: "Level") -> bool:
        """Tell `a/cat, b/cat` from `cat/tabby, dog/pug`."""
        uses = Counter(name for name, _ in {(v, outer.names[k]) for k, v in self.names.items()})
        return 2 * sum(count > 1 for count in uses.values()) >= len(uses)


class Tree:
    """The folders that hold the images.

    Args:
        classes: Those that the labels file or the headers give, if they do.
    """

    def __init__(self, samples: list[Sample], classes: Collection[str] = ()) -> None:
        self._samples, self._classes = samples, set(map(folded, classes))
        images = {sample.file.name: folder_of(sample.file.name) for sample in samples}
        self._counts = Counter(images.values())
        self._fixed = split_folders.find(self._counts, classes)
        paths = {
            folder: [folded(folder[at]) for at in self._open(folder)] for folder in self._counts
        }
        levels = (
            Level(depth, {k: paths[v][depth] for k, v in images.items() if len(paths[v]) > depth})
            for depth in range(max(map(len, paths.values())))
        )
        self._levels = [level for level in levels if len(level.distinct) > 1]
        self._patients = next(filter(self._holds_patients, self._levels), None)

    def possible_classes(self) -> list[Level]:
        """Return the levels that could hold the classes, outermost first."""
        found: list[Level] = []
        for level, inner in zip(self._levels, [*self._levels[1:], None], strict=False):
            if level is self._patients:
                continue
            if self._patients and self._patients.depth < level.depth:
                if level.recurs_in(self._patients) and not self._holds_patients(level):
                    found.append(level)
            elif not level.holds_shards and not (
                level.holds_batches and (found or (inner and _crosses(inner, level)))
            ):
                found.append(level)
        return found

    def layout(self, annotated: Mapping[str, Hashable], *, has_units: bool) -> Layout:
        """Give each level its role, or ask.

        Args:
            annotated: By image, the class that the annotations would give, if they can give any.
            has_units: Whether the labels file names units. Doubtful folders then go unasked.
        """
        label = None if self._classes else self._label_level(annotated)
        unit = self._patients or self._unit_level(label, has_units)
        return Layout({f: self._roles(f, {label: "label", unit: "unit"}) for f in self._counts})

    def pattern(self, roles: Mapping[Level | None, str]) -> str:
        """Return the setting that gives the levels these roles."""
        deepest = max(self._counts, key=lambda folder: (len(folder), self._counts[folder]))
        return setting("data.folders", "/".join(self._roles(deepest, roles)))

    def _label_level(self, annotated: Mapping[str, Hashable]) -> Level | None:
        if not (levels := self.possible_classes()):
            return None
        label, *inner = levels
        known = {self._patients: "unit"}
        for rival in inner:
            if _crosses(rival, label) or len(rival.distinct & label.distinct) > 1:
                raise self._which_level(label, rival)
        as_classes = {self.pattern(known | {label: "label"}): f"If {label} are the classes"}
        is_inside_patients = self._patients and self._patients.depth < label.depth
        are_many_ids = len(label.distinct) > FEW and look_like_ids(label.distinct)
        if annotated and (is_inside_patients or are_many_ids) and not agree(annotated, label.names):
            other = self.pattern(known | {label: "ignore" if self._patients else "unit"})
            raise Question(
                f"Either the folders {label} or the annotations may give the classes.",
                as_classes | {other: "If the annotations give them"},
            )
        # A train is a vehicle and a ticket is valid, but test/ often holds images without labels.
        tests = [name for name in label.distinct if split_named(name) == "test"]
        if tests and "split" not in self._fixed.values():
            parts = self.pattern(known | {label: "split/label"})
            raise Question(
                f"The folder {tests[0]} may be a class, or hold test images without labels.",
                as_classes | {parts: f"If {tests[0]} is no class, and is to be left out"},
            )
        return label

    def _which_level(self, outer: Level, inner: Level) -> Question:
        def pattern(first: str, second: str) -> str:
            return self.pattern({self._patients: "unit", outer: first, inner: second})

        def beside(level: Level) -> dict[str, str]:
            if (level.holds_codes or len(level.distinct) > FEW) and not self._patients:
                unit = f"each of {level} is a patient or item that must stay in one split"
                return {"unit": unit, "ignore": f"{level} do not matter"}
            return {"group": f"{level} are kinds of image, such as sites, to compare"}

        readings = {
            pattern(role, "label"): f"If {inner} are the classes, and {meaning}"
            for role, meaning in beside(outer).items()
        } | {
            pattern("label", role): f"If {outer} are the classes, and {meaning}"
            for role, meaning in beside(inner).items()
        }
        if any(map(split_named, outer.distinct)):
            readings[pattern("split", "label")] = f"If {outer} are splits and other parts"
        if inner.distinct & outer.distinct and not look_like_ids(inner.distinct):
            readings[setting("data.folders", ".../label")] = "If the last folder is the class"
        readings[pattern("label", "label")] = "If each pair of folders is a class"
        doubt = f"Two folder levels may hold the classes: {outer}; and, inside those, {inner}."
        return Question(doubt, readings)

    def _unit_level(self, label: Level | None, has_units: bool) -> Level | None:
        classes = label.distinct if label else self._classes
        doubtful = []
        for level in self._levels:
            sets, are_small = len(level.distinct), form_small_sets(level.names.values())
            repeats_classes = sets <= len(classes) or most(n in classes for n in level.distinct)
            if level is label or repeats_classes or sets == len(level.names):
                continue
            if level.holds_shards or (level.holds_batches and not are_small):
                continue
            are_ids, are_many = look_like_ids(level.distinct), sets > FEW
            if are_ids and (are_small or (label and are_many)):
                return level
            if are_small or (are_ids and are_many) or (label and (are_ids or are_many)):
                doubtful.append(level)
        if doubtful and not has_units:
            raise self._whether_units(doubtful[0], label)
        return None

    def _whether_units(self, level: Level, label: Level | None) -> Question:
        as_units = self.pattern({label: "label", level: "unit"})
        readings = {
            as_units: "If each is a patient or item that must stay in one split",
            self.pattern({label: "label"}): "If they do not matter",
        }
        if label:
            readings[self.pattern({level: "label"})] = "If they are the classes"
        return Question(f"The folders {level} sort the images into sets.", readings)

    def _holds_patients(self, level: Level) -> bool:
        if most(map(_PATIENT.match, level.distinct)):
            return True
        is_inner = level is not self._levels[0]
        if most(map(PERSON.fullmatch, level.distinct)) and (is_inner or len(level.distinct) > FEW):
            return True
        if not all(re.search(r"\d", name) for name in level.distinct):
            return False
        members = defaultdict(list)
        for sample in self._samples:
            if sample.file.name in level.names:
                members[level.names[sample.file.name]].append(sample)
        patients = [{sample.header.patient for sample in own} for own in members.values()]
        if all(len(own) == 1 and None not in own for own in patients):
            return True
        # A patient's folder has slices with and without the lesion; a class's has one kind.
        kinds = [{bool(s.masks) for s in own if s.masks is not None} for own in members.values()]
        return most(len(own) == 2 for own in kinds)

    def _open(self, folder: Folder) -> list[int]:
        return [at for at in range(len(folder)) if folder[: at + 1] not in self._fixed]

    def _roles(self, folder: Folder, roles: Mapping[Level | None, str]) -> list[str]:
        by_depth = {level.depth: role for level, role in roles.items() if level}
        by_place = {
            at: by_depth.get(depth, "ignore") for depth, at in enumerate(self._open(folder))
        }
        return [by_place.get(at) or self._fixed[folder[: at + 1]] for at in range(len(folder))]


def _crosses(inner: Level, outer: Level) -> bool:
    """Tell whether the inner level could be classes that each of the outer folders holds."""
    are_ids = inner.holds_codes and form_small_sets(inner.names.values())
    return inner.recurs_in(outer) and not (are_ids and not look_like_ids(outer.distinct))
