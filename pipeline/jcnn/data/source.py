"""A data set's images and masks, as tensors on a device."""

import math
from collections import ChainMap

import numpy as np
import torch
from torch import Tensor

from jcnn.data import swap
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.swap import Scenes
from jcnn.device import Device, images_a_batch, to_bytes, to_unit_range

BACKGROUND_BYTES = 256 * 2**20


def chunks(rows: np.ndarray, size: tuple[int, int]) -> list[np.ndarray]:
    step = images_a_batch(size)
    return [rows[start : start + step] for start in range(0, len(rows), step)]


class Source:
    """Loads rows of a data set, with their masks, as tensors on a device."""

    def __init__(self, dataset: Dataset, evidence: Evidence, device: Device) -> None:
        self.dataset, self.evidence, self.device = dataset, evidence, device
        self.located = np.asarray(evidence.located().any(1))
        without = [dataset.classes.index(name) for name in evidence.summary.no_evidence]
        self.clear = np.delete(dataset.targets, without, axis=1).sum(1) == 0
        """True for the images that hold no evidence at all."""
        self._resident: tuple[Tensor, Tensor] | None = None
        self._erased: dict[int, Tensor] = {}

    def keep_on_gpu(self) -> None:
        """Hold all rows in GPU memory if they take under a third of what is free."""
        count, channels = self.evidence.bits.shape[:2]
        height, width = self.dataset.size
        if self.device.where.type != "cuda":
            return
        if count * height * width * (3 + channels) > torch.cuda.mem_get_info()[0] / 3:
            return
        place = self.device.where
        pixels = torch.empty(count, height, width, 3, dtype=torch.uint8, device=place)
        masks = torch.empty(count, channels, height, width, dtype=torch.bool, device=place)
        for rows in chunks(np.arange(count), self.dataset.size):
            span = slice(rows[0], rows[-1] + 1)
            pixels[span], masks[span] = self._upload(rows)
        self._resident = pixels, masks

    def scenes(self, rows: np.ndarray) -> Scenes:
        if self._resident is None:
            return _as_scenes(*self._upload(rows))
        index = self.device.upload(rows)
        return _as_scenes(self._resident[0][index], self._resident[1][index])

    def backgrounds(self, rows: np.ndarray) -> Tensor:
        """Return the images without their evidence. Those that fit in memory are painted once."""
        fresh: dict[int, Tensor] = {}
        if new := sorted(set(rows.tolist()) - self._erased.keys()):
            fresh = dict(zip(new, to_bytes(swap.erase(self.scenes(np.array(new)))), strict=True))
        if len(self._erased) * 3 * math.prod(self.dataset.size) < BACKGROUND_BYTES:
            self._erased |= fresh
        painted = ChainMap(self._erased, fresh)
        return to_unit_range(torch.stack([painted[row] for row in rows.tolist()]))

    def tiles(
        self, rows: np.ndarray, side: int, rng: np.random.Generator, *, on_evidence: bool
    ) -> Scenes:
        """Cut a square from each image, around some of its evidence or anywhere."""
        size = np.array(self.dataset.size)
        pixels, masks = [], []
        for image, mask in zip(self.dataset.images(rows), self.evidence.masks(rows), strict=True):
            centre = rng.integers(size)
            if on_evidence and (spots := np.flatnonzero(mask[:-1])).size:
                spot = np.unravel_index(rng.choice(spots), mask.shape)[1:]
                centre = spot + rng.integers(-side // 3, side // 3, 2)
            top, left = (centre - side // 2).clip(0, size - side)
            pixels.append(image[top : top + side, left : left + side])
            masks.append(mask[:, top : top + side, left : left + side])
        return _as_scenes(self.device.upload(np.stack(pixels)), self.device.upload(np.stack(masks)))

    def _upload(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        upload = self.device.upload
        return upload(self.dataset.images(rows)), upload(self.evidence.masks(rows))


def _as_scenes(pixels: Tensor, masks: Tensor) -> Scenes:
    return Scenes(to_unit_range(pixels), masks[:, :-1], masks[:, -1:])
