"""Label Studio JSON and JSON-MIN: rectangles, ellipses, polygons and brush strokes."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from jcnn.annotations import label_studio_min, limits
from jcnn.annotations.reading import IMAGES
from jcnn.annotations.shapes import Annotation, Patch, Size, box, declared_size, ellipse

Json = dict[str, Any]


def recognises(document: Any) -> bool:
    task = document[0] if isinstance(document, list) and document else document
    return isinstance(task, dict) and (
        bool({"annotations", "completions", "annotation_id"} & task.keys())
        or {"id", "data"} <= task.keys()
    )


def read(document: Json | list[Json]) -> Iterator[Annotation]:
    tasks = document if isinstance(document, list) else [document]
    for task in label_studio_min.as_tasks(tasks) if "annotation_id" in tasks[0] else tasks:
        if (results := _results(task)) is None:
            continue
        annotation = Annotation(_image(task))
        regions: dict[object, Json] = {}
        for number, result in enumerate(results):  # A shape and its labels may share an id.
            region = regions.setdefault(result.get("id", number), {})
            region |= result | result.get("value", {})
        for region in regions.values():
            _add(annotation, region)
        yield annotation


def _results(task: Json) -> list[Json] | None:
    """Return what people drew, never a model's predictions; None if nobody has done the task."""
    given = task.get("annotations") or task.get("completions") or []
    done = [one for one in given if not (one.get("was_cancelled") or one.get("skipped"))]
    return list(max(reversed(done), key=_precedence)["result"]) if done else None


def _precedence(annotation: Json) -> tuple[bool, str, int]:
    """Rank the ground truth highest, and then the newest."""
    time, number = (
        annotation.get("updated_at") or annotation.get("created_at"),
        annotation.get("id"),
    )
    is_truth = bool(annotation.get("ground_truth"))
    return is_truth, str(time or ""), number if isinstance(number, int) else 0


def _image(task: Json) -> str:
    data = task.get("data", task)
    texts = [value for value in (*data.values(), task.get("file_upload")) if isinstance(value, str)]
    named = (text for text in texts if any(suffix in text.lower() for suffix in IMAGES))
    return str(next(named, data.get("image", "")))


def _add(annotation: Annotation, region: Json) -> None:
    size = declared_size(region.get("original_height"), region.get("original_width"))
    if size is None:
        if "choices" in region:
            annotation.tags += map(str, region["choices"])
        elif "taxonomy" in region:
            annotation.tags += (str(path[-1]) for path in region["taxonomy"])
        elif "text" in region:
            name = region.get("from_name") or region.get("type")
            annotation.skipped.append(f"the field {name} is taken for typed text, not a label")
        elif "value" in region:
            annotation.skip_without_area(region.get("type"))
        return
    annotation.size = size
    # Percentages become pixels first, or a rotation would shear the shape.
    across, down = size[1] / 100, size[0] / 100
    x, y = region.get("x", 0) * across, region.get("y", 0) * down
    degrees = region.get("rotation", 0)
    labels = [name for key, names in region.items() if key.endswith("labels") for name in names]
    for label in map(str, labels or [""]):
        if "rle" in region:
            annotation.shapes.append(Patch(label, _decode_brush, (bytes(region["rle"]), size)))
        elif "points" in region:
            points = ((px * across, py * down) for px, py in region["points"])
            annotation.add_polygon(label, points, f"region {region.get('id')}")
        elif "radiusX" in region:
            radii = region["radiusX"] * across, region["radiusY"] * down
            annotation.shapes.append(ellipse(label, x, y, *radii, degrees))
        elif "height" in region:
            right, bottom = x + region["width"] * across, y + region["height"] * down
            annotation.shapes.append(box(label, x, y, right, bottom, degrees, pivot=(x, y)))
        else:
            annotation.skip_without_area("keypoint" if "x" in region else region.get("type"))


def _decode_brush(encoded: bytes, size: Size) -> np.ndarray:
    """Unpack Label Studio's bit stream of RGBA values, whose alpha is the mask."""
    bits = io.StringIO(format(int.from_bytes(encoded), f"0{8 * len(encoded)}b"))

    def take(width: int) -> int:
        if len(digits := bits.read(width)) < width:
            raise ValueError("a brush stroke is cut off")
        return int(digits, 2)

    limits.check_pixels(*size)
    count, value_width = take(32), take(5) + 1
    length_widths = [take(4) + 1 for _ in range(4)]
    if count != size[0] * size[1] * 4:
        raise ValueError("a brush stroke does not have its image's size")
    values = np.zeros(count, np.uint8)
    start = 0
    while start < count:
        repeats = take(1)
        length = take(length_widths[take(2)]) + 1
        run = [take(value_width) for _ in range(1 if repeats else length)]
        values[start : start + length] = run
        start += length
    alpha = values.reshape(*size, 4)[..., 3]
    return alpha > alpha.max() // 2
