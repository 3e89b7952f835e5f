"""Pascal VOC XML, with the turned boxes that CVAT and roLabelImg add to it."""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from jcnn.annotations.shapes import Annotation, Box, box


def read(root: Element) -> Iterator[Annotation]:
    folder, name = (root.findtext(field, "").strip() for field in ("folder", "filename"))
    annotation = Annotation(f"{folder}/{name}" if folder and name else name, sidecar=True)
    annotation.declare_size(root.findtext("size/height"), root.findtext("size/width"))
    for number, item in enumerate(root.findall("object"), start=1):
        if shape := _box(item):
            annotation.shapes.append(shape)
        else:
            annotation.skipped.append(f"object {number} has no box")
    yield annotation


def _box(item: Element) -> Box | None:
    label = item.findtext("name", "").strip()
    if turned := _numbers(item, "robndbox", "cx", "cy", "w", "h", "angle"):
        x, y, width, height, radians = turned
        left, top = x - width / 2, y - height / 2
        return box(label, left, top, left + width, top + height, math.degrees(radians))
    if not (edges := _numbers(item, "bndbox", "xmin", "ymin", "xmax", "ymax")):
        return None
    (left, right), (top, bottom) = sorted(edges[::2]), sorted(edges[1::2])
    if degrees := _numbers(item, "attributes/attribute[name='rotation']", "value"):
        return box(label, left, top, right, bottom, degrees[0])  # CVAT counts from 0 here too.
    return box(label, left - 1, top - 1, right, bottom)  # VOC counts from 1, with both ends.


def _numbers(item: Element, parent: str, *names: str) -> list[float]:
    """Return the numbers below `parent`, or nothing if one is missing."""
    texts = [item.findtext(f"{parent}/{name}", "") for name in names]
    return [float(text.replace(",", ".")) for text in texts] if all(texts) else []
