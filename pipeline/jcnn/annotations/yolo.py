"""YOLO text files: a box or a polygon a line, in fractions of the image."""

import re
from collections.abc import Iterator, Mapping

from jcnn.annotations.class_lists import ClassList
from jcnn.annotations.shapes import Annotation, box, pairs

_ROW = re.compile(r"\s*\d+(\.0*)?(\s+[-+\d.,eE]+){4}")
LARGEST_FRACTION = 2


def recognises(text: str) -> bool:
    return not text.strip() or bool(_ROW.match(text))


def read(text: str, names: Mapping[int, str]) -> Iterator[Annotation]:
    annotation = Annotation("", fractions=True, sidecar=True, omits_empty=True)
    keypoint_values = names.keypoint_values if isinstance(names, ClassList) else 0
    for line, row in enumerate(text.splitlines(), start=1):
        if not row.strip():
            continue
        kind, *values = map(float, row.replace(",", ".").split())
        if names and int(kind) not in names:
            raise ValueError(f"line {line} has the class {kind:g}. Name it in the class list")
        label = names.get(int(kind), str(int(kind)))
        # One more value at the end is a detector's confidence.
        if len(values) - 4 in (0, 1, keypoint_values, keypoint_values + 1) or _is_pose(values):
            x, y, width, height = values[:4]
            half_x, half_y = width / 2, height / 2
            annotation.shapes.append(box(label, x - half_x, y - half_y, x + half_x, y + half_y))
        elif len(values) >= 6 and len(values) % 2 == 0:
            annotation.add_polygon(label, pairs(values), f"line {line}")
        else:
            raise ValueError(f"line {line} is neither a box nor a polygon")
        if max(values[:4]) > LARGEST_FRACTION:
            raise ValueError(f"line {line} is in pixels, but YOLO needs fractions of the image")
    yield annotation


def _is_pose(values: list[float]) -> bool:
    """Tell a box and its keypoints, each x, y and a visibility, where no polygon could be meant."""
    flags = set(values[6::3])
    return len(values) % 3 == 1 and flags <= {0, 1, 2} and (2 in flags or len(values) % 2 == 1)
