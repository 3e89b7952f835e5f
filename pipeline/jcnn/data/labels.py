"""Give each sample its labels: from the labels file, else its folder, else its annotations."""

from collections import defaultdict
from pathlib import Path

from jcnn.annotations.names import plain, split_named
from jcnn.annotations.shapes import UNNAMED
from jcnn.data import labels_file
from jcnn.data.labels_file import Row
from jcnn.data.problems import Cause, Problem
from jcnn.data.samples import Sample
from jcnn.data.survey import Survey
from jcnn.errors import DataError

WITH_EVIDENCE, WITHOUT_EVIDENCE = "evidence", "none"
CONTAINERS = {"images", "image", "img", "imgs", "jpegimages", "data"}
LEAST_SHARE_WITH_SEVERAL = 0.1  # Below this, rows that disagree are slips and not multi-label.


def assign(samples: list[Sample], survey: Survey, path: Path | None) -> bool:
    """Set labels, groups, patients and given splits. Return whether the data is multi-label."""
    for sample in samples:
        folders = sample.file.name.split("/")[:-1]
        sample.given_split = next(filter(None, map(split_named, folders)), None)
    if path:
        _from_file(samples, survey, path)
    for source in (_from_headers, _from_folders, _from_annotations):
        if all(sample.labels is None for sample in samples):
            source(samples, survey)
    if all(sample.labels is None for sample in samples):
        raise DataError(
            "The images have no labels. Put them in one folder a class, or give a CSV file "
            "with image and label columns as --labels (data.labels in params.yaml)."
        )
    multilabel = any(len(sample.labels or ()) > 1 for sample in samples)
    for sample in samples:
        if sample.labels == () and not multilabel:
            sample.labels = (WITHOUT_EVIDENCE,)
    return multilabel


def class_folders(names: list[str]) -> dict[str, str]:
    """Return each file's class: its first folder at the depth where the folders differ."""
    paths = {
        name: [f for f in name.split("/")[:-1] if not split_named(f) and plain(f) not in CONTAINERS]
        for name in names
    }
    for depth in range(max(map(len, paths.values()), default=0)):
        folders = {name: path[depth] for name, path in paths.items() if len(path) > depth}
        spelling = {folder.casefold(): folder for folder in sorted(set(folders.values()))}
        if len(spelling) > 1:
            return {name: spelling[folder.casefold()] for name, folder in folders.items()}
    return {}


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


def _from_headers(samples: list[Sample], survey: Survey) -> None:
    for sample in samples:
        sample.labels = (sample.header.label,) if sample.header.label else None


def _from_folders(samples: list[Sample], survey: Survey) -> None:
    folders = class_folders([sample.file.name for sample in samples])
    for sample in samples:
        sample.labels = (folders[sample.file.name],) if sample.file.name in folders else None


def _from_annotations(samples: list[Sample], survey: Survey) -> None:
    drawn = [(sample, sample.masks) for sample in samples if sample.masks is not None]
    if any(label != UNNAMED for _, masks in drawn for label in masks):
        for sample, masks in drawn:
            named = tuple(label for label in masks if label != UNNAMED)
            # An empty mask that could not have named a class does not say that there is none.
            maps = survey.maps.get(sample.file.name, [])
            could_name = sample.file.name in survey.shapes or any(found.label for found in maps)
            sample.labels = named if named or (could_name and not masks) else None
    elif len({bool(masks) for _, masks in drawn}) > 1:
        for sample, masks in drawn:
            sample.labels = (WITH_EVIDENCE,) if masks else ()
