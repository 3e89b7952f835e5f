"""COCO JSON: polygons, runs and boxes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jcnn.annotations import rle
from jcnn.annotations.shapes import Annotation, Patch, box, declared_size, pairs


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def read(document: dict[str, Any]) -> Iterator[Annotation]:
    names = {str(kind["id"]): str(kind["name"]) for kind in document.get("categories") or []}
    annotations = {
        str(image["id"]): Annotation(
            str(image.get("file_name") or image["coco_url"]),
            size=declared_size(image.get("height"), image.get("width")),
        )
        for image in document["images"]
    }
    for item in document["annotations"]:
        image, kind = str(item["image_id"]), str(item.get("category_id", ""))
        annotation = annotations.setdefault(image, Annotation(f"image id {image}"))
        _add(annotation, item, names.get(kind, kind))
    yield from annotations.values()


def _add(annotation: Annotation, item: dict[str, Any], label: str) -> None:
    name, outline = f"annotation {item.get('id')}", item.get("segmentation")
    if isinstance(outline, dict):
        size = declared_size(*outline["size"])
        annotation.size = annotation.size or size
        if size == annotation.size:
            annotation.shapes.append(Patch(label, _decode, (outline["counts"], size)))
        else:
            annotation.skipped.append(f"{name} has runs for an image of another size")
    elif outline and any(outline):
        for part in outline if isinstance(outline[0], list) else [outline]:
            annotation.add_polygon(label, pairs(part), name)
    elif item.get("bbox"):
        x, y, width, height = map(float, item["bbox"])
        annotation.shapes.append(box(label, x, y, x + width, y + height))
    else:
        annotation.skipped.append(f"{name} has neither a segmentation nor a box")


def _decode(counts: str | list[int], size: tuple[int, int]) -> np.ndarray:
    lengths = _decompress(counts) if isinstance(counts, str) else counts
    return rle.from_lengths(lengths, size[::-1]).T  # COCO's runs go down columns.


def _decompress(counts: str) -> list[int]:
    """Return the run lengths. pycocotools hides them, and trusts them to fill the image."""
    lengths: list[int] = []
    value = shift = 0
    for code in (ord(letter) - ord("0") for letter in counts):
        value |= (code & 0x1F) << shift
        shift += 5
        if shift > 64:
            raise ValueError("a run is too long")
        if not code & 0x20:
            value -= (1 << shift) if code & 0x10 else 0
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = shift = 0
    return lengths
