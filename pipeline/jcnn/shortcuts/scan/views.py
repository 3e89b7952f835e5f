"""Ways to lay pictures of different sizes over each other, so that a mark falls into register."""

import numpy as np
import torch
from torch import Tensor

from jcnn.data.dataset import Dataset
from jcnn.shortcuts.scan import pictures

SQUARE_SIDE, SEAM = 128, 5
USUAL_SIDE, LONGEST_SIDE, SHORTEST_SIDE = 320, 384, 24


class OneScale:
    """Shrinks all pictures alike, so that a mark of so many pixels is as large in each."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, own = dataset, dataset.own_sizes
        longest, on_canvas = own.max(1, keepdims=True), (np.array(dataset.size) / own).min(1)
        common = min(1, USUAL_SIDE / np.median(longest), np.median(on_canvas))
        scales = np.minimum(common, LONGEST_SIDE / longest)
        self.sizes = (own * scales).round().astype(int).clip(SHORTEST_SIDE)

    def picture(self, row: int) -> Tensor:
        return pictures.resize(pictures.read(self.dataset, row), self.sizes[row])

    def shares(self, rows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Turn each row's top, left, bottom and right from pixels into shares of its picture."""
        return boxes / np.tile(self.sizes[rows], 2)


class Square(OneScale):
    """Makes every picture a square of one `side`. Most are not enlarged, which would blur them.

    Attributes:
        seams: The rows and columns near which the view itself makes edges.
    """

    seams = slice(0)

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self.side = int(min(SQUARE_SIDE, np.median(self.sizes.min(1))))


class Stretched(Square):
    """Stretches a picture, for a mark that grows with it."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self.sizes = np.full_like(self.sizes, self.side)


class Corners(Square):
    """Joins a picture's four corners, for a mark at a set distance from an edge."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self.seams = slice(self.side // 2 - SEAM, self.side // 2 + SEAM)

    def picture(self, row: int) -> Tensor:
        down, across = (
            torch.from_numpy(self._uncut(np.arange(self.side), length).clip(0, length - 1))
            for length in self.sizes[row]
        )
        return super().picture(row)[:, down][:, :, across]

    def shares(self, rows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        return super().shares(rows, self._uncut(boxes, np.tile(self.sizes[rows], 2))).clip(0, 1)

    def _uncut(self, places: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return places + (places >= self.side // 2) * (lengths - self.side)
