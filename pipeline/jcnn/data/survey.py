"""Find the images, and for each one the annotations that belong to it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from jcnn.annotations import formats, label_maps
from jcnn.annotations.foreground import Foreground
from jcnn.annotations.label_maps import Summary
from jcnn.annotations.names import plain, split_named, unnumbered
from jcnn.annotations.reading import parsing
from jcnn.annotations.shapes import UNNAMED, Annotation
from jcnn.data import roles
from jcnn.data.cache import Memo
from jcnn.data.inventory import Inventory
from jcnn.data.matching import ImageIndex
from jcnn.data.problems import Cause, Problem, describe
from jcnn.data.roles import File
from jcnn.errors import DataError


@dataclass(slots=True)
class LabelMap:
    """A mask file, the label that its folder gives it, and the values in it that count."""

    file: File
    label: str
    summary: Summary
    values: list[int] = field(default_factory=list)


@dataclass
class Survey:
    """The image files, and what was found for each, by its name."""

    images: list[File]
    index: ImageIndex
    shapes: dict[str, list[tuple[File, Annotation]]] = field(default_factory=dict)
    maps: dict[str, list[LabelMap]] = field(default_factory=dict)
    foreground: Foreground = field(default_factory=lambda: Foreground("auto", (), ()))
    problems: list[Problem] = field(default_factory=list)

    def single(self, found: list[str], subject: str, if_none: Cause) -> str | None:
        """Return the one image found for `subject`, or note why there is not exactly one."""
        if len(found) > 1:
            self.problems.append(Problem(Cause.AMBIGUOUS_NAME, subject, " and ".join(found[:5])))
        elif not found:
            self.problems.append(Problem(if_none, subject))
        return found[0] if len(found) == 1 else None


def take(inventory: Inventory, choice: Literal["auto"] | Sequence[str], memo: Memo) -> Survey:
    """Read and match the annotations, and settle the foreground. No image is decoded."""
    files = roles.assign(inventory)
    if not files.images:
        raise DataError(
            f"{inventory.images.path} holds no images. Point data.images at a folder of "
            "JPEG, PNG, TIFF or medical files."
        )
    survey = Survey(files.images, ImageIndex(inventory.images.path, (f.name for f in files.images)))
    survey.problems += [Problem(Cause.UNKNOWN_FILE, file.name) for file in files.unknown]
    labels = _add_shapes(survey, files.documents)
    maps = _add_maps(survey, files.masks, memo)
    if (files.documents or files.masks) and not (survey.shapes or survey.maps):
        names = ", ".join(str(source.path) for source in inventory.annotations)
        raise DataError(
            f"{names}: no annotation belongs to an image in {inventory.images.path}, "
            f"such as {files.images[0].name}.\n{describe(survey.problems)}"
        )

    labels |= {found.label for found in maps}
    values = {value for found in maps for value in found.summary.values}
    survey.foreground = Foreground(choice, labels, values)
    by_source = defaultdict(list)
    for found in maps:
        if found.label == UNNAMED or survey.foreground.counts(found.label):
            by_source[found.file.source].append(found)
    for number, group in by_source.items():
        source = inventory.annotations[number] if number >= 0 else inventory.images
        chosen = survey.foreground.values([found.summary for found in group], str(source.path))
        for found, counted in zip(group, chosen, strict=True):
            found.values = counted
    return survey


def _add_shapes(survey: Survey, documents: list[File]) -> set[str]:
    """Match the annotations in the documents, and return the labels that they use."""
    labels = set()
    for file in documents:
        try:
            annotations = formats.read(Path(file.path))
        except DataError as error:
            survey.problems.append(Problem(Cause.UNREADABLE_ANNOTATION, file.name, str(error)))
            continue
        if annotations is None:
            survey.problems.append(Problem(Cause.UNKNOWN_FILE, file.name))
            continue
        for annotation in annotations:
            labels |= {shape.label for shape in annotation.shapes}
            found = survey.index.named(annotation.image, file.path) if annotation.image else []
            subject = f"{file.name} ({annotation.image})" if annotation.image else file.name
            if len(annotations) == 1 and not found:
                found = survey.index.paired_with(file.path)
            if image := survey.single(found, subject, Cause.ANNOTATION_WITHOUT_IMAGE):
                survey.shapes.setdefault(image, []).append((file, annotation))
                survey.problems += [
                    Problem(Cause.SKIPPED_SHAPE, subject, line) for line in annotation.skipped
                ]
    return labels


def _add_maps(survey: Survey, masks: list[File], memo: Memo) -> list[LabelMap]:
    images = {
        file: image
        for file in masks
        if (
            image := survey.single(
                survey.index.paired_with(file.path), file.name, Cause.ANNOTATION_WITHOUT_IMAGE
            )
        )
    }
    summaries = memo.map(_summarise, {f"map-{file.hash}": file for file in images}, "Reading masks")
    labels = {file: _folder_label(file, image) for file, image in images.items()}
    named = len({plain(label) for label in labels.values()} - {UNNAMED}) > 1
    maps = []
    for file, image in images.items():
        if error := (summary := summaries[f"map-{file.hash}"]).get("error"):
            survey.problems.append(Problem(Cause.UNREADABLE_ANNOTATION, file.name, error))
            continue
        maps.append(LabelMap(file, labels[file] if named else UNNAMED, Summary(**summary)))
        survey.maps.setdefault(image, []).append(maps[-1])
    return maps


def _summarise(file: File) -> dict[str, Any]:
    try:
        with parsing():
            return asdict(label_maps.summarise(*label_maps.read(Path(file.path))))
    except DataError as error:
        return {"error": str(error)}


def _folder_label(mask: File, image: str) -> str:
    """Return the mask's folder if it names a kind of evidence, as in one folder a lesion."""
    shared = {plain(folder) for folder in image.split("/")[:-1]} | roles.MASK_FOLDERS
    for folder in reversed(mask.name.split("/")[:-1]):
        if not split_named(folder):
            return UNNAMED if plain(folder) in shared else unnumbered(folder)
    return UNNAMED
