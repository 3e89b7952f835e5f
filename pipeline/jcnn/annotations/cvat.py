"""CVAT's XML for images. Its `meta` element, which names people, is never read."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from jcnn.annotations import rle
from jcnn.annotations.shapes import Annotation, Patch, box, ellipse


def read(root: Element) -> Iterator[Annotation]:
    if root.find("track") is not None:
        raise ValueError("it is a video export. Export the task as CVAT for images")
    for image in root.findall("image"):
        annotation = Annotation(image.attrib["name"])
        annotation.declare_size(image.get("height"), image.get("width"))
        for shape in image:
            _add(annotation, shape)
        yield annotation


def _add(annotation: Annotation, shape: Element) -> None:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    label, degrees = shape.get("label", ""), float(shape.get("rotation", 0))
    match shape.tag:
        case "box":
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            annotation.shapes.append(box(label, left, top, right, bottom, degrees))
        case "ellipse":
            x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
            annotation.shapes.append(ellipse(label, x, y, rx, ry, degrees))
        case "polygon":
            points = (point.split(",") for point in shape.attrib["points"].split(";"))
            annotation.add_polygon(label, points, repr(label))
        case "mask":
            x, y, width, height = map(round, numbers("left", "top", "width", "height"))
            lengths = [int(length) for length in shape.attrib["rle"].split(",")]
            annotation.shapes.append(
                Patch(label, rle.from_lengths, (lengths, (height, width)), x, y)
            )
        case "tag":
            annotation.tags.append(label)
        case kind:
            annotation.skip_without_area(kind)
