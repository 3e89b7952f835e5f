"""Tell whether shapes were drawn on a turned photo's upright or stored pixels.

Some tools show the upright photo, yet record the size of the stored pixels, or the reverse.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from jcnn.annotations.shapes import Annotation, Patch, Point, Size
from jcnn.intake.frames import Header

SLACK = 1.1  # Of a side. A box that reaches less far past the edge may just be careless.


def corrected_sizes(drawn: Sequence[tuple[str, Annotation, Header]]) -> list[Size | None]:
    """Return the size that each annotation was drawn on, where it is not the one recorded.

    Shapes that fit either way follow the others in their file.

    Args:
        drawn: The name of each annotation's file, the annotation and its image's header.
    """
    votes = [_vote(annotation, header) for _, annotation, header in drawn]
    by_file: Counter[str] = Counter()
    for (file, _, _), vote in zip(drawn, votes, strict=True):
        by_file[file] += vote or 0
    return [
        _recorded(one, header)[::-1] if vote is not None and (vote or by_file[file]) > 0 else None
        for (file, one, header), vote in zip(drawn, votes, strict=True)
    ]


def _vote(annotation: Annotation, header: Header) -> int | None:
    """Return 1 if the shapes need the sides swapped, -1 if they forbid it, and 0 if either fits.

    None means that the question does not arise.
    """
    if header.orientation < 5 or annotation.fractions or not annotation.shapes:
        return None
    points: list[Point] = []
    for shape in annotation.shapes:
        if isinstance(shape, Patch):  # Pixels show their own size.
            return None
        points += shape.points
    farthest, size = np.max(points, axis=0)[::-1], _recorded(annotation, header)
    recorded, swapped = (farthest / size).max(), (farthest / size[::-1]).max()
    if max(recorded, swapped) <= SLACK or recorded == swapped:
        return 0
    return 1 if recorded > swapped else -1


def _recorded(annotation: Annotation, header: Header) -> Size:
    return annotation.size or header.size
