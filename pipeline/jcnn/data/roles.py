"""Tell images from annotations, also where one folder holds both."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from jcnn.annotations.names import folded, plain
from jcnn.annotations.reading import DICOM, DOCUMENTS, IMAGES, MATLAB, stem
from jcnn.data.inventory import Inventory, Source

_MASK_SUFFIX = re.compile(r"[-_. ](masks?|[a-z]{0,2}seg(mentation)?|labels?|gt|ann)([-_]\w+)?$")
MASK_FOLDERS = {
    *("mask", "masks", "label", "labels", "labelstr", "labelsts", "annotation", "annotations"),
    *("trimaps", "segmentation", "segmentations", "segmentationclass", "segmentationobject"),
    *("gt", "groundtruth", "gtfine"),
}
COMPANIONS = (*DOCUMENTS, *MATLAB, ".yaml", ".yml", ".md", ".names", ".cache", ".dvc", ".xlsx")


@dataclass(frozen=True, slots=True)
class File:
    """One of the user's files.

    Attributes:
        name: For an image, its path below the images' folder. For an annotation, its path from
            the file or folder that the user named, with that name.
        source: The place of that file or folder among the annotations.
    """

    name: str
    path: str
    hash: str
    source: int = -1


@dataclass
class Roles:
    images: list[File] = field(default_factory=list)
    masks: list[File] = field(default_factory=list)
    documents: list[File] = field(default_factory=list)
    unknown: list[File] = field(default_factory=list)


def assign(inventory: Inventory) -> Roles:
    roles = Roles()
    among_images = {file.path: file for file in _files(inventory.images)}
    candidates = {path: file for path, file in among_images.items() if is_image(path)}
    paired = masks_among(list(candidates))
    taken = {file.path for file in _files(inventory.labels)} if inventory.labels else set()
    root = _absolute(inventory.images.path)

    for number, source in enumerate(inventory.annotations):
        found = _files(source, number)
        inside = _absolute(source.path).startswith(root + "/")
        mixed = any(f.path in paired or f.path.lower().endswith((".json", ".xml")) for f in found)
        only_masks = inside and not mixed and not _has_yolo_pairs(found)
        for file in found:
            if file.path in taken:
                continue
            if file.path.lower().endswith(DOCUMENTS):
                roles.documents.append(file)
            elif file.path in candidates and not only_masks:
                if file.path not in paired and not _in_mask_folder(candidates[file.path].name):
                    continue
                roles.masks.append(file)
            elif is_image(file.path):
                roles.masks.append(file)
            elif not file.path.lower().endswith(COMPANIONS):
                roles.unknown.append(file)
            taken.add(file.path)

    for path, file in among_images.items():
        if path in taken:
            continue
        if path in paired:
            if not inventory.annotations:
                roles.masks.append(file)
        elif path in candidates:
            roles.images.append(file)
        elif not path.lower().endswith(COMPANIONS):
            roles.unknown.append(file)
    return roles


def is_image(path: str) -> bool:
    """Go by the suffix, but for DICOM files, which often have none, and MATLAB's many uses."""
    name = path.lower()
    if name.endswith(MATLAB):
        return _begins(path, 0, b"MATLAB 7.3") or _begins(path, 512, b"\x89HDF")
    return name.endswith(IMAGES) or (not name.endswith(COMPANIONS) and is_dicom(path))


def is_dicom(path: str) -> bool:
    if path.lower().endswith(IMAGES):
        return path.lower().endswith(DICOM)
    return _begins(path, 128, b"DICM") and not path.endswith("DICOMDIR")


def masks_among(paths: list[str]) -> set[str]:
    """Return each path such as `x_mask.tif` that has its image `x.tif` beside it."""
    stems = {path: folded(f"{path.rpartition('/')[0]}/{stem(path)}") for path in paths}
    known = set(stems.values())
    return {
        path
        for path, own in stems.items()
        if (suffix := _MASK_SUFFIX.search(own)) and own[: suffix.start()] in known
    }


def _files(source: Source, number: int = -1) -> list[File]:
    folder = _absolute(source.folder)
    prefix = f"{folder.rpartition('/')[2]}/" if number >= 0 and source.path.is_dir() else ""
    return [
        File(prefix + name, f"{folder}/{name}", content, number)
        for name, content in source.hashes.items()
    ]


def _absolute(path: Path) -> str:
    return Path(os.path.abspath(path)).as_posix()  # noqa: PTH100 - a link keeps its own name.


def _has_yolo_pairs(found: list[File]) -> bool:
    texts = {stem(file.path) for file in found if file.path.lower().endswith(".txt")}
    return any(stem(file.path) in texts for file in found if file.path.lower().endswith(IMAGES))


def _in_mask_folder(name: str) -> bool:
    return any(plain(folder) in MASK_FOLDERS for folder in name.split("/")[:-1])


def _begins(path: str, offset: int, signature: bytes) -> bool:
    try:
        with Path(path).open("rb") as file:
            return file.read(offset + len(signature))[offset:] == signature
    except OSError:
        return False
