"""Pascal VOC XML."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from jcnn.annotations.shapes import Annotation, box, declared_size


def read(root: Element) -> Iterator[Annotation]:
    size = declared_size(root.findtext("size/height"), root.findtext("size/width"))
    folder, name = (root.findtext(field, "").strip() for field in ("folder", "filename"))
    annotation = Annotation(
        f"{folder}/{name}" if folder and name else name, size=size, sidecar=True
    )
    for number, item in enumerate(root.findall("object"), start=1):
        label = (item.findtext("name") or "").strip()
        edges = [item.findtext(f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")]
        if not all(edges):
            annotation.skipped.append(f"object {number} has no box")
            continue
        x1, y1, x2, y2 = (float(str(edge).replace(",", ".")) for edge in edges)
        # VOC counts from 1 and includes both ends.
        left, top = min(x1, x2) - 1, min(y1, y2) - 1
        annotation.shapes.append(box(label, left, top, max(x1, x2), max(y1, y2)))
    yield annotation
