"""LabelMe JSON."""

import base64
import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jcnn.annotations import pictures
from jcnn.annotations.shapes import (
    Annotation,
    Box,
    Patch,
    Stroke,
    Tracing,
    as_points,
    box,
    ellipse,
)


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def read(document: dict[str, Any]) -> Iterator[Annotation]:
    annotation = Annotation(
        str(document.get("imagePath") or ""),
        layered=True,
        sidecar=True,
        tags=[name for name, is_set in (document.get("flags") or {}).items() if is_set],
    )
    annotation.declare_size(document.get("imageHeight"), document.get("imageWidth"))
    for number, shape in enumerate(document["shapes"], start=1):
        label, points = str(shape.get("label") or ""), as_points(shape["points"])
        match shape.get("shape_type") or "polygon", points:
            case "polygon", _:
                annotation.add_polygon(label, points, f"shape {number}", Tracing)
            case "rectangle", [first, second]:
                annotation.shapes.append(box(label, *first, *second))
            case "rectangle" | "oriented_rectangle" | "rotation", [_, _, _, _]:
                annotation.shapes.append(Box(label, points))
            case "circle", [centre, rim]:
                radius = math.dist(centre, rim)
                annotation.shapes.append(ellipse(label, *centre, radius, radius))
            case "line" | "linestrip" | "point", [_, *_]:
                annotation.shapes.append(Stroke(label, points))
            case "mask", [(x, y), _]:
                annotation.shapes.append(
                    Patch(label, _decode, (shape["mask"],), round(x), round(y))
                )
            case kind, _:
                annotation.skipped.append(f"shape {number} is a {kind} of {len(points)} points")
    yield annotation


def _decode(encoded: str) -> np.ndarray:
    with pictures.open_bytes(io.BytesIO(base64.b64decode(encoded))) as patch:
        return np.asarray(patch.convert("L")) > 0
