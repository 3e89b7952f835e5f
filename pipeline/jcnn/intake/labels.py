"""Give each sample its labels: from the labels files, else its folder, else its annotations."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

from jcnn.annotations.names import folded, one_spelling
from jcnn.annotations.shapes import UNNAMED
from jcnn.config import DataSettings
from jcnn.errors import DataError, listed
from jcnn.intake import columns, folders, found_labels, labels_file, masks
from jcnn.intake.folder_roles import Tree
from jcnn.intake.folders import Layout, folder_of
from jcnn.intake.listed_labels import LEAST_SHARE_WITH_SEVERAL, Listing
from jcnn.intake.problems import Cause, Problem, describe
from jcnn.intake.questions import Question
from jcnn.intake.roles import File
from jcnn.intake.samples import Sample
from jcnn.intake.survey import Survey
from jcnn.intake.values import PERSON_PREFIX, agree, form_small_sets

Labels = dict[Sample, tuple[str, ...]]
WITH_EVIDENCE, WITHOUT_EVIDENCE = "evidence", "none"


@dataclass(frozen=True)
class Reading:
    """How the user's folders and labels files were read.

    Attributes:
        source: What gave the labels, in words.
        classes: All that it names, also those that no usable image has.
    """

    layout: Layout
    listing: Listing
    source: str
    classes: set[str]
    multilabel: bool


def assign(samples: list[Sample], survey: Survey, data: DataSettings) -> Reading:
    """Set labels, groups, ids and given splits."""
    places = {sample: folder_of(sample.file.name) for sample in samples}
    stated = None if data.folders == "auto" else folders.as_stated(places.values(), data.folders)
    listing = _from_files(samples, survey, data, stated)
    source = listing.source
    if not listing.classes and "label" not in data.folders:
        source = "the files' headers"
        _give({sample: (sample.header.label,) for sample in samples if sample.header.label})

    tree = Tree(samples, _classes(samples))
    has_units = any(sample.ids for sample in samples)
    layout = stated or tree.layout(_annotated(samples, survey), has_units=has_units)
    splits, units, groups, names = map(layout.values, ("split", "unit", "group", "label"))
    for sample, folder in places.items():
        sample.given_split = sample.given_split or splits.get(folder)
        sample.group = sample.group or groups.get(folder)
        # Anonymised headers may all hold one id, so a declared column takes their place.
        if sample.header.patient and not (listing.columns.unit and sample.ids):
            sample.ids["the headers' patient ids"] = sample.header.patient
        if folder in units:
            sample.ids["their folder"] = units[folder]
    if data.columns.unit == "auto" and not any(sample.ids for sample in samples):
        _tie_by_name(samples)
    if not _classes(samples):
        named: Labels = {s: (names[folder],) for s, folder in places.items() if folder in names}
        source = "the folders" if named else "the annotations"
        _give(named or _tags(samples, survey) or _drawn(samples, survey))
    if all(sample.labels is None for sample in samples):
        raise _no_labels(survey, layout, listing)
    multilabel = _complete(samples, survey)
    lost = layout.lost_labels(survey.unread)
    return Reading(layout, listing, source, listing.classes | _classes(samples) | lost, multilabel)


def _from_files(
    samples: list[Sample], survey: Survey, data: DataSettings, stated: Layout | None
) -> Listing:
    found = found_labels.find(survey, data) if data.labels is None else []
    _note_unused(survey, found)
    paths = list(dict.fromkeys(data.labels_files)) or [Path(file.path) for file in found]
    sheet, wanted = labels_file.read(paths, survey, data), data.columns
    if "label" in data.folders and wanted.label == "auto":
        wanted = wanted.model_copy(update={"label": []})
    levels = [] if stated or not paths else Tree(samples).possible_classes()
    roles = columns.assign(sheet, wanted, [level.names for level in levels], found=bool(found))
    listing = Listing(sheet, roles, data)
    is_meant = wanted.label != "auto" or all(map(found_labels.is_exported, found))
    if listing.classes and levels and not is_meant:
        if not any(agree(listing.by_image(), level.names) for level in levels):
            raise Question(
                f"Either the folders {levels[0]} or {listed(sheet.headers)}, which lies among "
                "them, may give the classes.",
                {found_labels.use(found): "If the file does", found_labels.use([]): "If they do"},
            )
        listing = Listing(sheet, replace(roles, label=[], flags=[]), data)  # It may lack rows.
    survey.problems += listing.apply(samples)
    return listing


def _note_unused(survey: Survey, labels_files: list[File]) -> None:
    taken = {Problem(Cause.UNKNOWN_FILE, file.name) for file in labels_files}
    survey.problems[:] = [problem for problem in survey.problems if problem not in taken]
    unused = (file for file in survey.unused if file not in labels_files)
    survey.problems += [Problem(Cause.UNUSED_FILE, file.name) for file in unused]


def _tie_by_name(samples: list[Sample]) -> None:
    """Keep `patient07_slice1.png` with `patient07_slice2.png`."""
    starts = {s: PERSON_PREFIX.match(folded(Path(s.file.name).name)) for s in samples}
    found = {sample: start[0] for sample, start in starts.items() if start}
    if 2 * len(found) > len(samples) and form_small_sets(found.values()):
        for sample, person in found.items():
            sample.ids["the start of their names"] = person


def _give(labels: Labels) -> None:
    for sample, own in labels.items():
        sample.labels = own


def _classes(samples: list[Sample]) -> set[str]:
    return {label for sample in samples for label in sample.labels or ()}


def _complete(samples: list[Sample], survey: Survey) -> bool:
    """Settle the samples that have no label, and return whether the data is multi-label."""
    several = [sample for sample in samples if len(sample.labels or ()) > 1]
    if len(several) < LEAST_SHARE_WITH_SEVERAL * len(samples):
        survey.problems += [Problem(Cause.FEW_WITH_SEVERAL, sample.name) for sample in several]
    for sample in samples:
        if sample.labels is None:
            sample.left_out = sample.left_out or Cause.NO_LABEL
        elif sample.labels == () and not several:
            sample.labels = (WITHOUT_EVIDENCE,)
    return bool(several)


def _no_labels(survey: Survey, layout: Layout, listing: Listing) -> DataError:
    if listing.columns.label:
        return DataError(f"The images have no labels: {listing.source} is empty. Fill it in.")
    levels = [f"level {depth} ({listed(names, 3)})" for depth, _, names in layout.levels()]
    hint = (
        f" If a level of folders does hold the classes, give {' and '.join(levels)} "
        "their roles in data.folders, as in data.folders=label or data.folders=unit/label."
    )
    return DataError(
        "The images have no labels. Put them in one folder a class, or give a CSV file with "
        f"image and label columns as --labels (data.labels in params.yaml).{hint * bool(levels)}\n"
        f"{describe(survey.problems)}".strip()
    )


def _annotated(samples: list[Sample], survey: Survey) -> dict[str, Hashable]:
    """Return what each image's annotations name, if that could be the classes of most images."""
    found: dict[str, Hashable] = {
        s.file.name: tuple(s.masks) for s in samples if s.masks is not None
    }
    found |= {sample.file.name: tags for sample, tags in _tags(samples, survey).items()}
    return found if 2 * len(found) > len(survey.images) and len(set(found.values())) > 1 else {}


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
