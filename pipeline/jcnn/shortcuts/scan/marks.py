"""A mark as a candidate, however it was found."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jcnn.shortcuts.scan.findings import Crop
from jcnn.shortcuts.scan.interventions import MoveMark, Stencil
from jcnn.shortcuts.scan.pictures import Box
from jcnn.shortcuts.scan.search import CROPS, Candidate

CHECKED = "Marks at a fixed place or anywhere: tags, logos, captions, rulers and frames"
CROP_ROOM, SMALLEST_CROP = 1.6, 0.25
MOSTLY = 0.7


@dataclass(kw_only=True)
class Mark(Candidate):
    """A template's scores, and the threshold above which an image carries it.

    Attributes:
        stencil: The mark's own pixels, cut to its box.
        stretches: Whether it takes the shape of the picture, as a frame does.
        boxes: From rows to where the stencil lies in each, as a `Box` a row.
    """

    stencil: np.ndarray
    stretches: bool
    scores: Callable[[np.ndarray], np.ndarray]
    threshold: float
    boxes: Callable[[np.ndarray], np.ndarray]

    def carries(self, rows: np.ndarray) -> np.ndarray:
        return self.scores(rows) > self.threshold

    def explains(self, rows: np.ndarray, boxes: np.ndarray) -> bool:
        """Tell whether it lies in most of these boxes, so that they show nothing new."""
        own, size = self.boxes(rows).reshape(-1, 2, 2), np.array(self.stencil.shape)
        extents = (own[:, 1:] - own[:, :1]).clip(1e-6)
        on_stencil = ((boxes.reshape(-1, 2, 2) - own[:, :1]) / extents * size).clip(0).astype(int)
        touched = [self.stencil[a[0] : b[0], a[1] : b[1]].any() for a, b in on_stencil]
        return bool(np.mean(self.carries(rows) & touched) > MOSTLY)

    def crops(self, carriers: np.ndarray) -> list[Crop]:
        rows = carriers[:CROPS]
        pairs = zip(rows, self.boxes(rows), strict=True)
        return [Crop(row=row, box=_widen(box)) for row, box in pairs]

    def intervention(self, removable: np.ndarray, addable: np.ndarray) -> MoveMark:
        boxes = self.boxes(removable).round(4).tolist()
        return MoveMark(
            removable=removable.tolist(),
            addable=addable.tolist(),
            stencil=Stencil.of(self.stencil),
            boxes=dict(zip(removable.tolist(), boxes, strict=True)),
            stretches=self.stretches,
        )


def _widen(box: np.ndarray) -> Box:
    """Return a box round this one that shows a little of its surroundings."""
    start, end = box[:2], box[2:]
    side = np.clip(CROP_ROOM * (end - start).max(), SMALLEST_CROP, 1)
    top, left = np.clip((start + end - side) / 2, 0, 1 - side)
    return top, left, top + side, left + side
