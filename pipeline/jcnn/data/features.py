"""The feature store: what a frozen look makes of an image is computed once, and kept by content."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from jcnn.data.cache import ArrayCache
from jcnn.data.dataset import Dataset
from jcnn.data.source import chunks
from jcnn.device import Device, to_pixels, to_unit_range
from jcnn.progress import track


class FeatureStore:
    """Stands in for a look of `jcnn.models.looks`, on images that need no gradient."""

    def __init__(self, look: Any, cache: Path, device: Device) -> None:
        self.look, self._device = look, device
        self._cache = ArrayCache(cache / "features" / f"{look.identity}-{device.precision}")
        self.first = FeatureStore(look.first, cache, device) if look.first else None
        device.place(look)

    def __call__(self, images: Tensor) -> Tensor:
        return self.load(self.add(images))

    def add_rows(self, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        """Store these rows' tokens. Return each row's key, indexed as the data set is."""
        keys = np.full(len(dataset), None, object)
        for batch in chunks(rows, dataset.size):
            keys[batch] = _keys(dataset.images(batch))
        new = chunks(rows[[key not in self._cache for key in keys[rows]]], dataset.size)
        self._cache.add(
            pair
            for batch in track(new, "Describing images", len(new))
            for pair in zip(keys[batch], self._compute(dataset.images(batch)), strict=True)
        )
        return keys

    def add(self, images: Tensor) -> list[str]:
        """Store these images' tokens, and return their keys."""
        return self._add(to_pixels(images))

    def load(self, keys: Sequence[str] | np.ndarray) -> Tensor:
        """Return (keys, tokens, channels), on the device."""
        return self._device.upload(np.stack([self._cache[key] for key in keys])).float()

    def batches(self, keys: np.ndarray, size: int = 32) -> Iterator[Tensor]:
        return (self.load(keys[start : start + size]) for start in range(0, len(keys), size))

    def _add(self, pixels: np.ndarray) -> list[str]:
        keys = _keys(pixels)
        if any(key not in self._cache for key in keys):
            self._cache.refresh()  # Another model or process may have this look too.
        if new := [place for place, key in enumerate(keys) if key not in self._cache]:
            self._cache.add(zip([keys[at] for at in new], self._compute(pixels[new]), strict=True))
        return keys

    @torch.no_grad()
    def _compute(self, pixels: np.ndarray) -> np.ndarray:
        first = self.first.load(self.first._add(pixels)) if self.first else None
        with self._device.autocast():
            tokens = self.look(to_unit_range(self._device.upload(pixels)), first)
        return tokens.half().cpu().numpy()


def _keys(pixels: np.ndarray) -> list[str]:
    shape = "x".join(map(str, pixels.shape[1:3]))
    return [f"{shape}-{hashlib.sha256(image).hexdigest()[:32]}" for image in pixels]


def use_store(model: Any, cache: Path, device: Device) -> None:
    """Move a classifier to the device for inference, and let a frozen one use the store."""
    device.place(model.eval())
    if model.spec.look:
        model.store = FeatureStore(model.backbone, cache, device)
