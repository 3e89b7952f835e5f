"""From the user's images, labels and annotations to a data set that is ready to train on."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from jcnn.annotations.names import plain
from jcnn.config import Settings
from jcnn.data import manifest, packing
from jcnn.data.cache import Memo
from jcnn.errors import DataError, SettingsError, suggest
from jcnn.intake import (
    account,
    artefacts,
    copies,
    groups,
    inventory,
    labels,
    leaks,
    masks,
    near_copies,
    output,
    samples,
    splits,
)
from jcnn.intake.account import Account
from jcnn.intake.drawn import add_drawn
from jcnn.intake.inventory import Inventory
from jcnn.intake.labels import Reading
from jcnn.intake.previews import Previews
from jcnn.intake.problems import Cause, Problem, describe
from jcnn.intake.samples import Sample, kept
from jcnn.intake.survey import Survey


def convert(
    settings: Settings, out: Path, cache: Path, splits_record: Path, drawn: Path | None = None
) -> None:
    """Write the data set's folder `out`, decoding into `cache` only what it does not yet hold.

    Problems with single files do not raise: they are written down for `validate` to report.

    Args:
        drawn: The project's folder of masks from `jcnn annotate`. It need not exist.
    """
    data = settings.data
    memo = Memo(packing.versioned(cache) / "facts")
    taken = inventory.take(data, cache, drawn)
    survey, everything, reading = _describe(taken, settings, memo)
    problems = survey.problems
    if taken.drawn:
        problems += add_drawn(everything, taken.drawn, reading.multilabel, memo)
    del memo  # It holds a key for each image.
    withheld_groups = groups.withhold_ids(everything)
    no_evidence = _no_evidence(kept(everything), settings)
    problems += _leave_out_empty_slices(kept(everything), no_evidence)

    problems += _find_copies(everything, cache, near=data.near_copies)
    problems += copies.check_labels(kept(everything))
    _require(kept(everything), problems)

    splits.number_units(kept(everything))
    with splits.open_record(splits_record, cache / "splits.lock") as record:
        splits.assign(kept(everything), record, data.val_share, data.test_share)
        problems += leaks.close(kept(everything))
        # Splits drawn from data that must first be corrected would bind the corrected data too.
        faulty = withheld_groups or any(problem.cause.stops for problem in problems)
        if not faulty and splits.are_sound(kept(everything)):
            record.append(kept(everything))

    problems += [*copies.report(kept(everything)), *near_copies.report(kept(everything))]
    problems += _lost_classes(kept(everything), reading)
    classes = _classes(kept(everything))
    facts = manifest.Facts(
        images=data.images.as_posix(),
        classes=classes,
        multilabel=reading.multilabel,
        no_evidence=[name for name in classes if name in no_evidence],
        withheld_groups=withheld_groups,
    )
    output.write(out, everything, facts, account.write_up(everything, reading, survey), problems)


def preflight(settings: Settings) -> Account:
    """Return what is understood, or raise as `convert` would. Nothing is decoded or written."""
    survey, everything, reading = _describe(
        inventory.take(settings.data, None), settings, Memo(None)
    )
    _require(kept(everything), survey.problems)
    _no_evidence(kept(everything), settings)
    survey.problems += _lost_classes(kept(everything), reading)
    return account.write_up(everything, reading, survey)


def reread(settings: Settings, cache: Path) -> tuple[list[Sample], Reading]:
    """Return what `convert` read, with the cells of the labels files that it does not store."""
    memo = Memo(packing.versioned(cache) / "facts")
    return _describe(inventory.take(settings.data, cache), settings, memo)[1:]


def _describe(
    taken: Inventory, settings: Settings, memo: Memo
) -> tuple[Survey, list[Sample], Reading]:
    """Return the samples with their masks and labels, and how those were read."""
    survey = Survey(artefacts.hide(taken), settings.data.foreground, memo)
    everything = samples.from_survey(survey)
    masks.draw(everything, survey, memo)
    artefacts.mark(everything, taken, survey, settings.data, memo)
    return survey, everything, labels.assign(everything, survey, settings.data)


def _require(usable: list[Sample], problems: list[Problem]) -> None:
    if not usable:
        raise DataError(f"None of the images can be used.\n{describe(problems)}")


def _classes(usable: list[Sample]) -> list[str]:
    return sorted({label for sample in usable for label in sample.labels or ()})


def _lost_classes(usable: list[Sample], reading: Reading) -> list[Problem]:
    lost = sorted(reading.classes.difference(_classes(usable)))
    return [Problem(Cause.CLASS_WITHOUT_IMAGES, name) for name in lost]


def _no_evidence(usable: list[Sample], settings: Settings) -> list[str]:
    classes = _classes(usable)
    if settings.data.no_evidence == "auto":
        drawn = defaultdict(list)
        for sample in usable:
            for label in sample.labels or ():
                if sample.masks is not None:
                    drawn[label].append(bool(sample.masks))
        return sorted(label for label, has_evidence in drawn.items() if not any(has_evidence))
    known = {plain(name): name for name in classes}
    for name in settings.data.no_evidence:
        if plain(name) not in known:
            raise SettingsError(
                f"data.no_evidence names {name}, which is not a class.{suggest(name, classes)} "
                f"The classes are {', '.join(classes[:20])}."
            )
    return sorted({known[plain(name)] for name in settings.data.no_evidence})


def _leave_out_empty_slices(usable: list[Sample], no_evidence: list[str]) -> Iterator[Problem]:
    """A scan's label does not hold for the slices that its lesion does not reach."""
    with_evidence = {sample.scan for sample in usable if sample.masks} - {None}
    for sample in usable:
        is_empty = sample.masks == {} and sample.scan in with_evidence
        if is_empty and not set(sample.labels or ()) <= set(no_evidence):
            sample.left_out = Cause.EMPTY_SLICE
            yield Problem(Cause.EMPTY_SLICE, sample.name)


def _find_copies(samples: list[Sample], cache: Path, *, near: bool) -> list[Problem]:
    """Leave out the samples that cannot be decoded, and number the others' copies."""
    previews, problems = Previews(cache), []
    faults = previews.add(kept(samples))
    for sample in kept(samples):
        if fault := faults.get(sample.file.hash):
            sample.left_out = Cause.UNREADABLE_IMAGE
            problems.append(Problem(Cause.UNREADABLE_IMAGE, sample.file.name, fault))
    copies.mark(kept(samples), previews)
    return problems + (near_copies.mark(kept(samples), previews) if near else [])
