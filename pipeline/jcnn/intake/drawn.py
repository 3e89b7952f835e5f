"""The masks that `jcnn annotate` saves: how they are named, written and found again.

They bypass the readers of users' annotations, so `data.foreground` does not apply to them and
they never give an image its label.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from jcnn import files
from jcnn.annotations import label_maps, pictures, rle
from jcnn.annotations.names import plain
from jcnn.annotations.reading import parsing
from jcnn.annotations.shapes import UNNAMED
from jcnn.data.cache import Memo
from jcnn.errors import DataError
from jcnn.intake import masks
from jcnn.intake.inventory import HashedFiles
from jcnn.intake.problems import Cause, Problem
from jcnn.intake.samples import Sample

ORIGIN = "jcnn"  # The PNG text that lets a mask follow its image to another name.
ARTEFACT = "(artefact)"  # Stands in a label's place where a shortcut is marked.
_UNSAFE = re.compile(r'[\x00-\x1f\\/:*?"<>|%]')


def file_name(image: str, label: str) -> str:
    """Return `cat/1.jpg.png` or, for one label among several, `cat/1.jpg.rust.png`."""
    escaped = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", label)
    return f"{image}.png" if label == UNNAMED else f"{image}.{escaped}.png"


def save(path: Path, mask: np.ndarray, key: str, label: str) -> None:
    """Write a boolean mask for the image whose content has this key."""
    text = PngInfo()
    text.add_text(ORIGIN, _origin(key, label))
    with files.atomic(path) as draft:
        Image.fromarray(mask).convert("L").save(draft, pnginfo=text)


def read(path: Path) -> np.ndarray:
    with parsing():
        return np.asarray(label_maps.read(path)[0] > 0)


def match(
    folder: Path, names: Iterable[str], images: Iterable[tuple[str, str, Iterable[str]]]
) -> dict[tuple[str, str], str]:
    """Return the masks' names by image and label: those named after it, else those drawn on it.

    Args:
        names: The files below `folder`.
        images: Each one's name, key and labels.
    """
    keys = {(i, label): key for i, key, labels in images for label in (UNNAMED, ARTEFACT, *labels)}
    names = set(names)
    found = {place: name for place in keys if (name := file_name(*place)) in names}
    moved = {}
    for name in sorted(names - set(found.values())):
        with suppress(DataError), parsing(), pictures.open_picture(folder / name) as picture:
            moved[picture.info.get(ORIGIN)] = name
    for place, key in keys.items() if moved else ():
        if place not in found and (origin := _origin(key, place[1])) in moved:
            found[place] = moved.pop(origin)
    return found


def add_drawn(
    samples: list[Sample], source: HashedFiles, multilabel: bool, memo: Memo
) -> list[Problem]:
    """Give the samples their drawn masks, wherever the user's own annotations mark nothing."""
    found = match(source.path, source.hashes, ((s.name, s.key, s.labels or ()) for s in samples))
    strays = sorted(source.hashes.keys() - set(found.values()))
    problems = [Problem(Cause.ANNOTATION_WITHOUT_IMAGE, subject(name)) for name in strays]
    if multilabel and found:
        _merge_foreign_labels(samples)
    keys = {name: f"drawn-{source.hashes[name]}" for name in found.values()}
    paths = {key: source.path / name for name, key in keys.items()}
    results = dict(memo.map(_encode, paths, "Reading drawn masks"))
    by_name = {sample.name: sample for sample in samples}
    # A mask for one label goes first, as one for the whole image would shut it out.
    for (image, label), name in sorted(found.items(), reverse=True):
        own = label if multilabel or label == ARTEFACT else UNNAMED
        problems += _give(by_name[image], own, subject(name), results[keys[name]])
    return problems


def subject(name: str) -> str:
    """Return what a list of problems calls a drawn mask."""
    return f"drawn/{name}"


def _origin(key: str, label: str) -> str:
    return files.hash_value([key, label])


def _encode(path: Path) -> dict[str, Any]:
    mask = read(path)
    return {"size": mask.shape, "runs": rle.encode(mask) if mask.any() else None}


def _merge_foreign_labels(samples: list[Sample]) -> None:
    """Shapes whose labels name no class count for every class. Keep it so beside masks that do."""
    classes = {plain(label) for sample in samples for label in sample.labels or ()}
    if classes.isdisjoint(plain(label) for sample in samples for label in sample.masks or ()):
        for sample in samples:
            sample.masks = sample.masks and {UNNAMED: masks.union(sample)}


def _is_annotated(sample: Sample, label: str) -> bool:
    if label == ARTEFACT:
        return sample.artefacts is not None
    own = set(map(plain, sample.masks or ()))
    return bool(own and (label == UNNAMED or {UNNAMED, plain(label)} & own))


def _give(sample: Sample, label: str, name: str, mask: Any) -> Iterator[Problem]:
    own, size = sample.masks or {}, sample.header.size
    if isinstance(mask, DataError):
        yield Problem(Cause.UNREADABLE_ANNOTATION, name, str(mask))
    elif _is_annotated(sample, label):
        yield Problem(Cause.DRAWN_TWICE, name)
    elif tuple(mask["size"]) != size:
        spelled = ("{1}x{0}".format(*one) for one in (mask["size"], size))
        detail = "it is {}, but the image is {}".format(*spelled)
        yield Problem(Cause.MASK_SIZE, sample.name, f"{name}: {detail}")
    elif label == ARTEFACT:
        sample.artefacts = mask["runs"]
    else:
        sample.masks = own | {label: mask["runs"]} if mask["runs"] else own
        sample.mask_share = masks.share(sample)
        sample.outlined |= bool(mask["runs"])
