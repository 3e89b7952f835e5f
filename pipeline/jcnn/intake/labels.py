"""Give each sample its labels: from the labels file, else its folder, else its annotations."""

from collections import defaultdict
from pathlib import Path

from jcnn.annotations.names import one_spelling
from jcnn.annotations.shapes import UNNAMED
from jcnn.errors import DataError
from jcnn.intake import folders, labels_file, masks
from jcnn.intake.labels_file import Row
from jcnn.intake.problems import Cause, Problem, describe
from jcnn.intake.samples import Sample
from jcnn.intake.survey import Survey

Labels = dict[Sample, tuple[str, ...]]
WITH_EVIDENCE, WITHOUT_EVIDENCE = "evidence", "none"
LEAST_SHARE_WITH_SEVERAL = 0.1  # Below this, rows that disagree are slips and not multi-label.


def assign(samples: list[Sample], survey: Survey, path: Path | None) -> bool:
    """Set labels, groups, patients and given splits. Return whether the data is multi-label."""
    classes, patients = folders.classes_and_patients(samples)
    for sample in samples:
        sample.given_split = folders.split_of(sample)
        sample.patient = sample.patient or patients.get(sample)
    if path:
        _from_file(samples, survey, path)
    if all(sample.labels is None for sample in samples):
        in_headers = {sample: sample.header.label for sample in samples if sample.header.label}
        single = in_headers or classes
        given: Labels = {sample: (label,) for sample, label in single.items()}
        for sample, found in (given or _tags(samples, survey) or _drawn(samples, survey)).items():
            sample.labels = found
    if all(sample.labels is None for sample in samples):
        raise DataError(
            "The images have no labels. Put them in one folder a class, or give a CSV file "
            "with image and label columns as --labels (data.labels in params.yaml).\n"
            f"{describe(survey.problems)}".strip()
        )
    several = [sample for sample in samples if len(sample.labels or ()) > 1]
    multilabel = bool(several)
    if len(several) < LEAST_SHARE_WITH_SEVERAL * len(samples):
        survey.problems += [Problem(Cause.FEW_WITH_SEVERAL, sample.name) for sample in several]
    for sample in samples:
        if sample.labels is None:
            sample.left_out = Cause.NO_LABEL
        elif sample.labels == () and not multilabel:
            sample.labels = (WITHOUT_EVIDENCE,)
    return multilabel


def _from_file(samples: list[Sample], survey: Survey, path: Path) -> None:
    rows: dict[str, list[Row]] = defaultdict(list)
    listed = labels_file.read(path)
    for row in listed:
        subject = f"{path.name}, line {row.line} ({row.image})"
        if image := survey.single(
            survey.index.named(row.image), subject, Cause.LABEL_WITHOUT_IMAGE
        ):
            rows[image].append(row)
    if not rows:
        raise DataError(
            f"{path}: no row names one of the images. Line {listed[0].line} has "
            f"{listed[0].image!r}, and the images have names such as {survey.images[0].name!r}."
        )
    several = {name for name, own in rows.items() if len({r.labels for r in own} - {None}) > 1}
    slips = several if len(several) < max(3, LEAST_SHARE_WITH_SEVERAL * len(rows)) else set()
    for sample in samples:
        if not (own := rows.get(sample.file.name)):
            continue
        if sample.file.name in slips or len({row.split for row in own} - {None}) > 1:
            lines = ", ".join(str(row.line) for row in own)
            survey.problems.append(Problem(Cause.TWO_LABELS, sample.file.name, f"lines {lines}"))
            own = own[:1]
        if any(row.labels is not None for row in own):
            sample.labels = tuple(sorted({label for row in own for label in row.labels or ()}))
        sample.given_split = own[0].split or sample.given_split
        sample.group = own[0].group
        sample.patient = own[0].unit or sample.patient


def _tags(samples: list[Sample], survey: Survey) -> Labels:
    tags = {
        sample: {tag for _, one in survey.shapes.get(sample.file.name, []) for tag in one.tags}
        for sample in samples
    }
    found = {sample: tuple(sorted(own)) for sample, own in tags.items() if own}
    return found if len(set(found.values())) > 1 else {}


def _drawn(samples: list[Sample], survey: Survey) -> Labels:
    """Return the labels of each sample's evidence, or else whether it has any."""
    masks.mark_without_objects(samples, survey)
    drawn = {
        s: s.masks for s in samples if s.masks is not None and s.file.name not in survey.damaged
    }
    names = [label for own in drawn.values() for label in own if label != UNNAMED]
    if not names:
        found: Labels = {sample: (WITH_EVIDENCE,) if own else () for sample, own in drawn.items()}
        # One or two empty masks are slips, not a class.
        with_evidence = sum(map(bool, found.values()))
        return found if min(with_evidence, len(found) - with_evidence) > 2 else {}
    spelling = one_spelling(names)
    found = {}
    for sample, own in drawn.items():
        # An empty mask that could not have named a class does not say that there is none.
        maps = survey.maps.get(sample.file.name, [])
        could_name = not maps or sample.file.name in survey.shapes or any(m.label for m in maps)
        named = sorted({spelling[label] for label in own if label != UNNAMED})
        if named or (could_name and not own):
            found[sample] = tuple(named)
    return found
