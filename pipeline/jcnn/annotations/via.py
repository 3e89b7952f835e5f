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
        size = str(entry.get("size"))
        annotation = Annotation(
            entry["filename"], image_bytes=int(size) if size.isdigit() else None
        )
        regions = entry["regions"]
        for region in regions.values() if isinstance(regions, dict) else regions:
            if region and (shape := region["shape_attributes"]):
                _add(annotation, shape, _label(region.get("region_attributes") or {}))
        yield annotation


def read_table(table: Table) -> Iterator[Annotation]:
    entries: dict[str, Json] = {}
    for cells in table.rows.values():
        row = dict(zip((name.lstrip("#") for name in table.header), cells, strict=True))
        entry = entries.setdefault(
            row["filename"], {**row, "size": row["file_size"], "regions": []}
        )
        entry["regions"].append(
            {
                "shape_attributes": json.loads(row["region_shape_attributes"]),
                "region_attributes": json.loads(row["region_attributes"]),
            }
        )
    return read(entries)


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
