"""Say how the user's files were understood. No id of a patient or unit is part of it."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator

from jcnn.errors import listed
from jcnn.intake.labels import Reading
from jcnn.intake.problems import Cause, Problem, by_cause
from jcnn.intake.questions import setting
from jcnn.intake.samples import Sample, kept, sets_of
from jcnn.intake.splits import SPLITS
from jcnn.intake.survey import Survey
from jcnn.intake.values import form_small_sets

Account = dict[str, list[str]]  # Sentences, by topic.
MOST_CLASSES = 30
MOST_GROUPS = 50
LEFT_OUT = (
    *(Cause.UNREADABLE_IMAGE, Cause.UNKNOWN_FILE, Cause.UNUSED_FILE, Cause.CLASS_WITHOUT_IMAGES),
    *(Cause.LABEL_WITHOUT_IMAGE, Cause.UNREADABLE_ANNOTATION, Cause.ANNOTATION_WITHOUT_IMAGE),
)


def write_up(samples: list[Sample], reading: Reading, survey: Survey) -> Account:
    """Describe the samples. Before `convert`, they have neither splits nor copies."""
    usable = kept(samples)
    drawn = sum(bool(sample.masks) for sample in usable)
    marked = sum(bool(sample.artefacts) for sample in usable)
    marks = f", and {marked:,} with artefacts marked" if marked else ""
    topics = {
        "Images": [f"{len(usable):,} are used, {drawn:,} of them with a mask{marks}."],
        "Classes": _classes(usable, reading),
        "Kept together": _units(usable),
        "Splits": _splits(usable, reading),
        "Folders": _folders(reading),
        "Columns": _columns(reading),
        "Left out": _left_out(samples, survey),
    }
    return {topic: own for topic, lines in topics.items() if (own := list(lines))}


def as_text(account: Account) -> str:
    margin = max(map(len, account)) + 2
    return "\n".join(
        f"{topic if place == 0 else '':{margin}}{line}"
        for topic, lines in account.items()
        for place, line in enumerate(lines)
    )


def _classes(usable: list[Sample], reading: Reading) -> Iterator[str]:
    counts = Counter(label for sample in usable for label in sample.labels or ())
    yield listed((f"{name} ({counts[name]:,})" for name in sorted(counts)), MOST_CLASSES) + "."
    several = ", and an image can have several" if reading.multilabel else ""
    yield f"These {len(counts):,} come from {reading.source}{several}."


def _units(usable: list[Sample]) -> list[str]:
    lines = []
    for source in dict.fromkeys(source for sample in usable for source in sample.ids):
        ids = [sample.ids[source] for sample in usable if source in sample.ids]
        gaps = f"; {len(usable) - len(ids):,} images have none" if len(ids) < len(usable) else ""
        lines.append(f"{len(set(ids)):,} sets of images, by {source}{gaps}.")
    for kind, sets in {
        "volumes or series": sets_of(usable, lambda sample: sample.scan),
        "sets of copies or near-copies": sets_of(usable, lambda sample: sample.near_copies),
    }.items():
        if sets:
            lines.append(f"{len(sets):,} {kind}, of up to {max(map(len, sets)):,} images.")
    if usable[0].split is None:
        return [*lines, "Copies and near-copies, which `dvc repro` will look for."]
    return lines or ["Nothing: each image counts as a patient or item of its own."]


def _splits(usable: list[Sample], reading: Reading) -> Iterator[str]:
    def spelled(counts: Counter[str | None]) -> str:
        return ", ".join(f"{counts[split]:,} {split}" for split in SPLITS if counts[split])

    if usable[0].split:
        yield spelled(Counter(sample.split for sample in usable)) + "."
    given, listing = Counter(sample.given_split for sample in usable), reading.listing
    if given[None] < len(usable):
        sources = {
            f"the column {listed(listing.columns.split)}": listing.columns.split,
            "the labels files' names": listing.split_by_file,
            "the folders": reading.layout.values("split"),
        }
        by = " and ".join(source for source, is_used in sources.items() if is_used)
        yield f"Given by {by}: {spelled(given)}."
        if given["train"] and (carved := [split for split in SPLITS if not given[split]]):
            yield f"jcnn draws {' and '.join(carved)} from the training images."
    if given[None]:
        yield f"jcnn draws the split of {given[None]:,} images once, and keeps it in splits.csv."


def _folders(reading: Reading) -> Iterator[str]:
    for depth, role, names in reading.layout.levels():
        # A group or an unused level may hold ids as well.
        is_private = role in ("unit", "group", "ignore") and len(names) > 1
        level = f"Level {depth} ({f'{len(names):,} names' if is_private else listed(names)})"
        if role != "ignore":
            yield f"{level} gives the {role}."
        elif len(names) == 1 or set(names) <= reading.classes:
            yield f"{level} adds nothing, and is not used."
        else:
            yield f"{level} is not used. data.folders can make it a unit or a group."


def _columns(reading: Reading) -> Iterator[str]:
    sheet, columns = reading.listing.sheet, reading.listing.columns
    roles = {
        "the image": list(dict.fromkeys(sheet.image_columns.values())),
        "the label": columns.label,
        "one label each": columns.flags,
        "the split": columns.split,
        "the unit": columns.unit + columns.ids,
        "the group": columns.group,
    }
    if used := [f"{listed(names)} for {role}" for role, names in roles.items() if names]:
        yield f"In {listed(sheet.headers)}: {'; '.join(used)}."
    others = []
    for name in columns.unused(sheet):
        cells = sheet.by_image(name).values()
        count = len(set(cells))
        if 1 < count <= min(MOST_GROUPS, len(cells) / 2) and not form_small_sets(cells):
            use = shlex.quote(setting("data.columns.group", name))
            yield f"{name} ({count} values) is not used. If it names sites or the like, set {use}."
        elif cells or not name.startswith("#"):
            others.append(textwrap.shorten(name, 60))
    if others:
        yield f"Not used: {', '.join(others)}."


def _left_out(samples: list[Sample], survey: Survey) -> list[str]:
    problems = [problem for problem in survey.problems if problem.cause in LEFT_OUT]
    problems += [Problem(sample.left_out, sample.name) for sample in samples if sample.left_out]
    lines = []
    for cause, cases in by_cause(problems).items():
        subjects = list(dict.fromkeys(case.subject for case in cases))
        lines.append(f"{cause.text} ({len(subjects):,}): {listed(subjects, 2)}.")
    if names := [file.name for file in survey.companions]:
        lines.append(f"Neither images nor annotations ({len(names):,}): {listed(names, 2)}.")
    return lines or ["Nothing."]
