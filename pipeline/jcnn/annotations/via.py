"""VGG Image Annotator 1 and 2: JSON exports, project files and CSV exports."""

import json
import math
from collections.abc import Iterator
from typing import Any

from jcnn.annotations.shapes import Annotation, box, ellipse
from jcnn.annotations.tables import LABEL_COLUMNS, Table, find_column

Json = dict[str, Any]


def recognises(document: Any) -> bool:
    first = next(iter(_entries(document)), None)
    return isinstance(first, dict) and {"filename", "regions"} <= first.keys()


def is_header(cells: list[str]) -> bool:
    return "region_shape_attributes" in cells


def read(document: Json | list[Json]) -> Iterator[Annotation]:
    for entry in _entries(document):
        annotation = _annotation(entry["filename"], entry.get("size"))
        regions = entry["regions"]
        for region in regions.values() if isinstance(regions, dict) else regions:
            if region and (shape := region["shape_attributes"]):
                _add(annotation, shape, _label(region.get("region_attributes") or {}))
        yield annotation


def read_table(table: Table) -> Iterator[Annotation]:
    annotations: dict[str, Annotation] = {}
    for line, cells in table.rows.items():
        row = dict(zip((name.lstrip("#") for name in table.header), cells, strict=True))
        name = row["filename"] or f"line {line}"
        annotation = annotations.setdefault(name, _annotation(name, row["file_size"]))
        try:
            if shape := json.loads(row["region_shape_attributes"]):
                _add(annotation, shape, _label(json.loads(row["region_attributes"])))
        except json.JSONDecodeError:
            annotation.skipped.append(table.faults.get(line, f"line {line} has a damaged region"))
    yield from annotations.values()


def _annotation(name: str, size: object) -> Annotation:
    return Annotation(name, image_bytes=int(str(size)) if str(size).isdigit() else None)


def _entries(document: Any) -> list[Any]:
    if isinstance(document, dict):
        return list(document.get("_via_img_metadata", document).values())
    return document if isinstance(document, list) else []


def _label(attributes: Json) -> str:
    """Return the attribute that is named like a label, or else the first one that is set."""
    filled = {name: value for name, value in attributes.items() if value}
    if not filled:
        return ""
    place = find_column(list(filled), (*LABEL_COLUMNS, "name", "type")) or 0
    value = list(filled.values())[place]
    if isinstance(value, dict):  # Checkboxes.
        return str(next((name for name, ticked in value.items() if ticked), ""))
    return str(value).strip()


def _add(annotation: Annotation, shape: Json, label: str) -> None:
    match shape["name"]:
        case "rect":
            x, y = shape["x"], shape["y"]
            annotation.shapes.append(box(label, x, y, x + shape["width"], y + shape["height"]))
        case "polygon":
            points = zip(shape["all_points_x"], shape["all_points_y"], strict=True)
            annotation.add_polygon(label, points, repr(label))
        case "circle":
            annotation.shapes.append(
                ellipse(label, shape["cx"], shape["cy"], shape["r"], shape["r"])
            )
        case "ellipse":
            x, y, degrees = shape["cx"], shape["cy"], math.degrees(shape.get("theta", 0))
            annotation.shapes.append(ellipse(label, x, y, shape["rx"], shape["ry"], degrees))
        case kind:
            annotation.skip_without_area(kind)
