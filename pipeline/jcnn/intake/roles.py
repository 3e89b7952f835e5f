"""Tell images from annotations, also where one folder holds both."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from jcnn.annotations import class_lists, dicom, label_maps
from jcnn.annotations.names import folded, plain
from jcnn.annotations.reading import (
    DOCUMENTS,
    IMAGES,
    MATLAB,
    PICTURES,
    VOLUMES,
    has_signature,
    is_dicom,
    parsing,
    read_text,
    stem,
)
from jcnn.errors import DataError
from jcnn.intake.inventory import HashedFiles, Inventory

MASK_FOLDERS = {
    *("mask", "masks", "label", "labels", "labelstr", "labelsts", "annotation", "annotations"),
    *("trimaps", "segmentation", "segmentations", "segmentationclass", "segmentationobject"),
    *("gt", "groundtruth", "gtfine"),
}
# Files that come with data sets, and that nobody expects to be read as images or masks.
COMPANIONS = (*MATLAB, *class_lists.LISTS, *class_lists.SETTINGS, ".md", ".cache", ".dvc")
TABLES = (".csv", ".tsv", ".jsonl", ".parquet")
WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_NOTES = re.compile(r"(readme|licen[cs]e|dicomdir)[^/]*$", re.IGNORECASE)
_MASK_SUFFIX = re.compile(r"[-_. ](masks?|[a-z]{0,2}seg(mentation)?|labels?|gt|ann)([-_]\w+)?$")
_CITYSCAPES_EXTRA = re.compile(r"(?<=_gt(?:Fine|Coar))(se)?_(?!labelIds)\w+\.\w+$")


@dataclass(frozen=True, slots=True)
class File:
    """One of the user's files.

    Attributes:
        name: For an image, its path below the images' folder. For an annotation, its path from
            the file or folder that the user named, with that name.
        source: The place of that file or folder among the annotations, or -1.
    """

    name: str
    path: str
    hash: str
    source: int = -1


@dataclass
class Roles:
    """Each file, under what it is taken for.

    Attributes:
        documents: The annotation files that hold shapes.
        unknown: Files in no format that jcnn reads.
        unused: Tables, annotations and masks among the images that no setting names.
        companions: Read-me files, class lists and the like.
    """

    images: list[File] = field(default_factory=list)
    masks: list[File] = field(default_factory=list)
    documents: list[File] = field(default_factory=list)
    unknown: list[File] = field(default_factory=list)
    unused: list[File] = field(default_factory=list)
    companions: list[File] = field(default_factory=list)

    def add_annotation(self, file: File) -> None:
        name = file.path.lower()
        if _is_companion(name) and not _has_pixels(file.path):
            self.companions.append(file)
        elif name.endswith(DOCUMENTS) or _is_segmentation(file.path):
            self.documents.append(file)
        else:
            (self.masks if _has_pixels(file.path) else self.unknown).append(file)


def assign(inventory: Inventory) -> Roles:
    """Sort the files. With no annotations named, masks that lie among the images are used."""
    roles = Roles()
    below = {file.path: file for file in _files(inventory.images)}
    images = dict.fromkeys(images_among(list(below)))
    labels_files = {_absolute(source.path) for source in inventory.labels}
    root = _absolute(inventory.images.path)
    seen: set[str] = set()
    for number, source in enumerate(inventory.annotations):
        found = _without_cityscapes_extras(_files(source, number))
        is_subfolder = _absolute(source.path).startswith(f"{root}/")
        only_masks = is_subfolder and not _annotates_itself(found, images)
        for file in found:
            if file.path in seen or (file.path in labels_files and len(found) > 1):
                continue
            seen.add(file.path)
            if file.path in images and (only_masks or _in_mask_folder(below[file.path].name)):
                del images[file.path]
            if file.path not in images or file.path.lower().endswith(DOCUMENTS):
                roles.add_annotation(file)

    for path, file in below.items():
        if path in images:
            roles.images.append(file)
        elif path in seen or path in labels_files:
            continue
        elif _is_companion(path.lower()) and not _has_pixels(path):
            roles.companions.append(file)
        elif path.lower().endswith(DOCUMENTS + TABLES + WORKBOOKS) or (
            inventory.annotations and _has_pixels(path)
        ):
            roles.unused.append(file)
        else:
            roles.add_annotation(file)
    return roles


def images_among(paths: list[str]) -> list[str]:
    """Return the files that are images, and not the masks or notes that lie beside them."""
    stems = {p: folded(f"{p.rpartition('/')[0]}/{stem(p)}") for p in paths if _has_pixels(p)}
    known = set(stems.values())
    suffixes = {p: found for p, own in stems.items() if (found := _MASK_SUFFIX.search(own))}
    examples = {
        (found[0], Path(path).suffix): path
        for path, found in suffixes.items()
        if path.lower().endswith(VOLUMES) or stems[path][: found.start()] in known
    }
    pairing = {kind for kind, path in examples.items() if not _is_photograph(path)}
    masks = {path for path, found in suffixes.items() if (found[0], Path(path).suffix) in pairing}
    names = {own.rpartition("/")[2] for own in known}
    return [
        path
        for path in paths
        if (path in stems and path not in masks and not _is_segmentation(path))
        or _is_only_copy_of_image(path, names)
    ]


def _has_pixels(path: str) -> bool:
    if path.lower().endswith(MATLAB):  # Older MATLAB files hold other things.
        return has_signature(path, 512, b"\x89HDF") or has_signature(path, 0, b"\x89HDF")
    return path.lower().endswith(IMAGES) or is_dicom(path)


def _is_photograph(path: str) -> bool:
    """Look at the pixels, as x_mask.jpg may as well show someone who wears a mask."""
    try:
        with parsing():
            if path.lower().endswith(PICTURES):
                label_maps.read(Path(path))
    except DataError as error:
        return isinstance(error, label_maps.Photograph)
    return False


def _is_companion(path: str) -> bool:
    return path.endswith(COMPANIONS) or bool(_NOTES.match(path.rpartition("/")[2]))


def _is_segmentation(path: str) -> bool:
    with suppress(DataError), parsing():  # Reading it as an image will report the fault.
        return is_dicom(path) and dicom.is_segmentation(Path(path))
    return False


def _is_only_copy_of_image(path: str, image_stems: set[str]) -> bool:
    """Tell whether a LabelMe file holds an image that is not there as a file."""
    if not path.lower().endswith(".json") or folded(stem(path)) in image_stems:
        return False
    with suppress(DataError), parsing():
        if '"imageData"' in (text := read_text(Path(path))):
            document = json.loads(text)
            named = folded(stem(document["imagePath"].replace("\\", "/")))
            return bool(document["imageData"]) and named not in image_stems
    return False


def _annotates_itself(found: list[File], images: dict[str, None]) -> bool:
    """Tell whether a folder holds images with their annotations, rather than masks alone."""
    others = [file.path for file in found if file.path not in images]
    texts = {stem(path) for path in others if path.lower().endswith(".txt")}
    return any(stem(file.path) in texts for file in found if file.path in images) or any(
        path.lower().endswith((".json", ".xml")) or _has_pixels(path) for path in others
    )


def _in_mask_folder(name: str) -> bool:
    """Tell a mask by its folder. JPEGs in a folder named mask are more likely a class."""
    named = any(plain(folder) in MASK_FOLDERS for folder in name.split("/")[:-1])
    return named and not name.lower().endswith((".jpg", ".jpeg"))


def _without_cityscapes_extras(found: list[File]) -> list[File]:
    """Keep only labelIds where an image has several maps, as each numbers the classes anew."""
    paths = {file.path for file in found}
    main = {file: _CITYSCAPES_EXTRA.sub(r"\1_labelIds.png", file.path) for file in found}
    return [file for file in found if main[file] == file.path or main[file] not in paths]


def _files(source: HashedFiles, number: int = -1) -> list[File]:
    folder = _absolute(source.folder)
    prefix = f"{folder.rpartition('/')[2]}/" if number >= 0 and source.path.is_dir() else ""
    return [
        File(prefix + name, f"{folder}/{name}", content, number)
        for name, content in source.hashes.items()
    ]


def _absolute(path: Path) -> str:
    return Path(os.path.abspath(path)).as_posix()  # noqa: PTH100 - a link keeps its own name.
