"""A data set's images and masks, as tensors on a device."""

import math
from collections import ChainMap
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from jcnn.data import swap
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.swap import Scenes
from jcnn.device import Device, capacity, chunks, to_uint8, to_unit_range

BACKGROUND_BYTES = 256 * 2**20  # On a CPU.
SPOTS_AN_IMAGE, REMEMBERED_IMAGES = 1024, 20_000


class Loader:
    """Loads rows of a data set, with their masks, as tensors on a device."""

    def __init__(self, dataset: Dataset, evidence: Evidence, device: Device) -> None:
        self.dataset, self.evidence, self.device = dataset, evidence, device
        self.located = np.asarray(evidence.located().any(1))
        without = [dataset.classes.index(name) for name in evidence.summary.no_evidence]
        self.without_evidence = np.delete(dataset.targets, without, axis=1).sum(1) == 0
        """True for the images that hold no evidence at all."""
        self._resident: tuple[Tensor, Tensor] | None = None
        self._erased: dict[int, Tensor] = {}
        self._spots = lru_cache(REMEMBERED_IMAGES)(self._find_spots)

    def chunks(self, rows: np.ndarray) -> list[np.ndarray]:
        return chunks(rows, self.dataset.size, self.device.where)

    def keep_on_gpu(self) -> None:
        """Hold all rows in GPU memory if they take under a third of what is free."""
        count, channels = self.evidence.store.filled.shape
        height, width = self.dataset.size
        if self.device.where.type != "cuda":
            return
        if count * height * width * (3 + channels) > torch.cuda.mem_get_info()[0] / 3:
            return
        place = self.device.where
        pixels = torch.empty(count, height, width, 3, dtype=torch.uint8, device=place)
        masks = torch.empty(count, channels, height, width, dtype=torch.bool, device=place)
        for rows in self.chunks(np.arange(count)):
            part = slice(rows[0], rows[-1] + 1)
            pixels[part], masks[part] = self._upload(rows)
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
            fresh = dict(zip(new, to_uint8(swap.erase(self.scenes(np.array(new)))), strict=True))
        room = BACKGROUND_BYTES * capacity(self.device.where)
        if len(self._erased) * 3 * math.prod(self.dataset.size) < room:
            self._erased |= fresh
        painted = ChainMap(self._erased, fresh)
        return to_unit_range(torch.stack([painted[row] for row in rows.tolist()]))

    def tiles(
        self, rows: np.ndarray, side: int, rng: np.random.Generator, *, on_evidence: bool
    ) -> Scenes:
        """Cut a square from each image, around some of its evidence or anywhere."""
        size, upload = np.array(self.dataset.size), self.device.upload
        centres = rng.integers(size, size=(len(rows), 2))
        for place in np.flatnonzero(self.located[rows] & on_evidence):
            spot = np.unravel_index(rng.choice(self._spots(rows[place])), size)
            centres[place] = spot + rng.integers(-side // 3, side // 3, 2)
        corners = (centres - side // 2).clip(0, size - side).tolist()
        windows = [np.s_[top : top + side, left : left + side] for top, left in corners]
        if self._resident:
            (pixels, masks), places = self._resident, rows.tolist()
            images = torch.stack([pixels[at][w] for at, w in zip(places, windows, strict=True)])
            planes = torch.stack([masks[at][:, *w] for at, w in zip(places, windows, strict=True)])
            return _as_scenes(images, planes)
        whole = zip(self.dataset.images(rows), self.evidence.masks(rows), windows, strict=True)
        cuts = zip(*((image[w], mask[:, *w]) for image, mask, w in whole), strict=True)
        return _as_scenes(*(upload(np.stack(cut)) for cut in cuts))

    def _find_spots(self, row: int) -> np.ndarray:
        """Return evenly spread pixels of a row's evidence, by their flat index."""
        spots = np.flatnonzero(self.evidence.masks(np.array([row]))[0, :-1].any(0))
        return spots[:: -(-len(spots) // SPOTS_AN_IMAGE)].astype(np.int32)

    def _upload(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        upload = self.device.upload
        return upload(self.dataset.images(rows)), upload(self.evidence.masks(rows))


def _as_scenes(pixels: Tensor, masks: Tensor) -> Scenes:
    return Scenes(to_unit_range(pixels), masks[:, :-1], masks[:, -1:])
