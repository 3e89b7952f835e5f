"""COCO JSON: polygons, runs and boxes."""

from collections.abc import Iterator
from typing import Any

from jcnn.annotations import rle
from jcnn.annotations.shapes import Annotation, Patch, box, declared_size, pairs


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def read(document: dict[str, Any]) -> Iterator[Annotation]:
    names = {str(kind["id"]): str(kind["name"]) for kind in document.get("categories") or []}
    annotations = {}
    for image in document["images"]:
        annotation = Annotation(str(image.get("file_name") or image["coco_url"]))
        annotation.declare_size(image.get("height"), image.get("width"))
        annotations[str(image["id"])] = annotation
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
            annotation.shapes.append(Patch(label, rle.decode, (outline["counts"], size)))
        else:
            annotation.skipped.append(f"{name} has runs for an image of another size")
    elif outline and any(outline):
        for part in outline if isinstance(outline[0], list) else [outline]:
            annotation.add_polygon(label, pairs(part), name)
    elif item.get("bbox"):
        x, y, width, height = map(float, item["bbox"])
        attributes = item.get("attributes")  # CVAT gives the box before its turn.
        degrees = float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0
        annotation.shapes.append(box(label, x, y, x + width, y + height, degrees))
    else:
        annotation.skipped.append(f"{name} has neither a segmentation nor a box")
