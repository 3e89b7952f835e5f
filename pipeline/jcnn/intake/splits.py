"""Stratified splits, drawn by unit, that never change once they are recorded."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from jcnn import files
from jcnn.annotations.reading import parsing, read_text, stem
from jcnn.errors import DataError
from jcnn.intake.samples import Sample, number_sets

SPLITS = ("train", "val", "test")
SCARCE_MASKS = 200
Unit = list[Sample]


class Record:
    """The append-only file of splits. An image is known by its content, or else by its name."""

    COLUMNS = ("image", "key", "split")

    def __init__(self, path: Path) -> None:
        self._path = path
        self._by_key: dict[str, str] = {}
        self._by_name: dict[str, tuple[str, str]] = {}
        with parsing(path):
            self._text = read_text(path) if path.exists() else ",".join(self.COLUMNS)
            rows = csv.DictReader(self._text.splitlines(keepends=True))
            for row in rows:
                if row["split"] not in SPLITS:
                    raise DataError(f"line {rows.line_num} has no split. Restore it from git.")
                self._by_key[row["key"]] = row["split"]
                self._by_name[row["image"]] = row["key"], row["split"]

    def splits_of(self, samples: list[Sample]) -> Iterator[str | None]:
        """Yield each sample's recorded split, or None for a new one."""
        names, keys = {_as_text(s.name) for s in samples}, {s.key for s in samples}
        gone = defaultdict(set)  # An image that was both edited and moved keeps only its stem.
        for name, (key, split) in self._by_name.items():
            if name not in names and key not in keys:
                gone[stem(name)].add(split)
        for sample in samples:
            own = self._by_name.get(_as_text(sample.name))
            by_content = sample.copies is not None and sample.key in self._by_key
            if own and (own[0] == sample.key or not by_content):
                yield own[1]
            elif by_content:
                yield self._by_key[sample.key]
            else:
                former = gone.get(stem(sample.name), set())
                yield min(former) if len(former) == 1 else None

    def append(self, samples: list[Sample]) -> None:
        rows = [(_as_text(sample.name), sample.key, sample.split) for sample in samples]
        if new := [row for row in rows if self._by_name.get(row[0]) != row[1:]]:
            with (
                files.atomic(self._path) as draft,
                draft.open("w", encoding="utf-8", newline="") as file,
            ):
                file.write(self._text.rstrip("\n") + "\n")
                csv.writer(file, lineterminator="\n").writerows(new)


@contextmanager
def open_record(path: Path, lock: Path) -> Iterator[Record]:
    """Hold the record, so that two runs cannot draw different splits for one image."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        yield Record(path)


def were_trained_on(
    records: Iterable[str], names: Sequence[str], keys: Sequence[str]
) -> list[bool]:
    """Tell for each image whether it was in training by any of these texts of the record."""
    trained: set[str] = set()
    for text in records:
        last = {row["image"]: row for row in csv.DictReader(text.splitlines(keepends=True))}
        rows = (row for row in last.values() if row["split"] == "train")
        trained.update(row[column] for row in rows for column in ("image", "key"))
    return [not trained.isdisjoint((_as_text(n), key)) for n, key in zip(names, keys, strict=True)]


def recorded_keys(records: Iterable[str]) -> set[str]:
    return {row["key"] for text in records for row in csv.DictReader(text.splitlines(True))}


def number_units(samples: list[Sample]) -> None:
    """Give one number to the samples that share an id, a scan or a set of near-copies."""
    ties = ([*sample.ids.items(), sample.scan, sample.near_copies] for sample in samples)
    for sample, number in zip(samples, number_sets(ties), strict=True):
        sample.unit = number


def assign(samples: list[Sample], record: Record, val_share: float, test_share: float) -> None:
    """Set each sample's split: the user's, else the recorded one, else its unit's, else a draw."""
    given = {sample.given_split for sample in samples}
    # A split that the user does not give is carved out of their training images.
    carved = [split for split in ("test", "val") if split not in given]
    units: dict[int, Unit] = defaultdict(list)
    for sample, recorded in zip(samples, record.splits_of(samples), strict=True):
        sample.split = sample.given_split or recorded
        if sample.given_split == "train" and carved and recorded != "train":
            sample.split = recorded if recorded in carved else None
        units[sample.unit].append(sample)

    for unit in units.values():
        if settled := {sample.split for sample in unit} - {None}:
            split = next(split for split in SPLITS if split in settled)
            for sample in unit:
                refuses = sample.given_split == "train" and split not in carved
                sample.split = sample.split or ("train" if refuses else split)

    ordered = sorted(units.values(), key=lambda unit: min(sample.key for sample in unit))
    reserved = _with_scarce_masks(ordered)
    ordered.sort(key=lambda unit: unit[0].unit in reserved)
    for stratum in _strata(ordered):
        for split, share in (("test", test_share), ("val", val_share)):
            _fill(stratum, split, share, from_given=split in carved)
    for sample in samples:
        sample.split = sample.split or "train"


def are_sound(samples: list[Sample]) -> bool:
    """Tell whether every split has images, and every unit lies in one."""
    places = {(sample.unit, sample.split) for sample in samples}
    units, used = ({place[part] for place in places} for part in (0, 1))
    return len(places) == len(units) and len(used) == len(SPLITS)


def _with_scarce_masks(units: list[Unit]) -> set[int]:
    """Return the new units whose masks training needs before val and test get any."""
    count = sum(bool(s.masks) for unit in units for s in unit if s.split == "train")
    reserved = set()
    for unit in reversed(units):
        if count < SCARCE_MASKS and unit[0].split is None:
            if masks := sum(bool(sample.masks) for sample in unit):
                reserved.add(unit[0].unit)
            count += masks
    return reserved


def _strata(units: list[Unit]) -> list[list[Unit]]:
    """Group units by their rarest label, so that a rare class reaches every split."""
    labels = [{label for sample in unit for label in sample.labels or ()} for unit in units]
    counts = Counter(label for own in labels for label in own)
    strata = defaultdict(list)
    for unit, own in zip(units, labels, strict=True):
        strata[min(own, key=lambda label: (counts[label], label), default=None)].append(unit)
    return list(strata.values())


def _fill(units: list[Unit], split: str, share: float, from_given: bool) -> None:
    """Move new units to `split` for as long as that brings it nearer to its share."""
    held = sum(sample.split == split for unit in units for sample in unit)
    wanted = share * sum(map(len, units))
    new = [unit for unit in units if unit[0].split is None]
    trainable = len(new) + sum(unit[0].split == "train" for unit in units)
    val_waits = split == "test" and not any(unit[0].split == "val" for unit in units)
    for unit in new:
        if trainable <= 1 + (val_waits and held > 0):
            return
        movable = from_given or not any(sample.given_split for sample in unit)
        if movable and (not held or held + len(unit) / 2 <= wanted):
            for sample in unit:
                sample.split = split
            held += len(unit)
            trainable -= 1


def _as_text(name: str) -> str:
    """Keep a spreadsheet from running a file's name as a formula."""
    return f"./{name}" if name.startswith(("=", "+", "-", "@")) else name
