"""Ways to lay pictures of different sizes over each other, so that a mark falls into register."""

import numpy as np
import torch
from torch import Tensor

from jcnn.data.dataset import Dataset
from jcnn.shortcuts.scan import pictures

SIDE = 128
USUAL_SIDE, LONGEST_SIDE, SHORTEST_SIDE = 320, 384, 24


class OneScale:
    """Shrinks all pictures alike, so that a mark of so many pixels is as large in each."""

    seams = slice(0)
    """The rows and columns near which the view itself makes edges."""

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


class Stretched(OneScale):
    """Stretches each picture to a square, for a mark that grows with the picture."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.sizes = dataset, np.full((len(dataset), 2), SIDE)


class Corners(OneScale):
    """Joins a picture's four corners to a square, for a mark at a set distance from an edge."""

    seams = slice(SIDE // 2 - 5, SIDE // 2 + 5)

    def picture(self, row: int) -> Tensor:
        down, across = (
            torch.from_numpy(_uncut(np.arange(SIDE), side).clip(0, side - 1))
            for side in self.sizes[row]
        )
        return super().picture(row)[:, down][:, :, across]

    def shares(self, rows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        return super().shares(rows, _uncut(boxes, np.tile(self.sizes[rows], 2))).clip(0, 1)


def _uncut(places: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return places + (places >= SIDE // 2) * (sides - SIDE)
