"""The feature store: what a frozen look makes of an image is computed once, and kept by content."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from jcnn import cluster
from jcnn.data.cache import ArrayCache
from jcnn.data.dataset import Dataset
from jcnn.device import Device, chunks, to_pixels, to_unit_range
from jcnn.progress import track

POOLED_A_BATCH = 256
Pixels = tuple[np.ndarray, np.ndarray | None]
"""A batch, and its tokens from the first look if those are known."""


class FeatureStore:
    """Stands in for a look of `jcnn.models.looks`, on images that need no gradient.

    An image's tokens take hundreds of kilobytes. Its pooled tokens, the summary and the mean of the
    cells, are all that a linear head needs, and all that is kept of most of a large data set.
    """

    def __init__(self, look: Any, cache: Path, device: Device) -> None:
        self.look, self._device = look, device
        arithmetic = "int8" if device.int8 and look.encoder.int8 else device.precision
        self._cache = ArrayCache(cache / "features" / f"{look.identity}-{arithmetic}")
        self.first = FeatureStore(look.first, cache, device) if look.first else None
        device.place(look)

    def __call__(self, images: Tensor) -> Tensor:
        return self.load(self.add(images))

    def add_rows(self, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        """Store these rows' tokens. Return each row's key, indexed as the data set is."""
        keys = np.full(len(dataset), None, object)
        for batch in chunks(rows, dataset.size):
            keys[batch] = _keys(dataset.images(batch))
        new = chunks(rows[self._missing(keys[rows])], dataset.size, self._device.where)
        self._keep(
            [keys[batch] for batch in new],
            map(dataset.images, track(new, "Describing images", len(new))),
        )
        self._pooled.add(
            (name, _pool(self._cache[keys[row]]))
            for row, name in zip(rows, dataset.pixel_keys(rows), strict=True)
            if name not in self._pooled
        )
        return keys

    def add(self, images: Tensor) -> list[str]:
        """Store these images' tokens, and return their keys."""
        keys = _keys(pixels := to_pixels(images))
        if new := self._missing(keys):
            self._keep([[keys[at] for at in new]], [pixels[new]])
        return keys

    def load(self, keys: Sequence[str] | np.ndarray) -> Tensor:
        """Return (keys, tokens, channels), on the device."""
        return self._upload(self._cache, keys)

    def batches(self, keys: np.ndarray, size: int = 32) -> Iterator[Tensor]:
        return (self.load(keys[start : start + size]) for start in range(0, len(keys), size))

    def add_pooled(self, dataset: Dataset, rows: np.ndarray) -> None:
        """Store these rows' pooled tokens. An image that is known is not even read."""
        self._pooled.refresh()
        new = rows[[name not in self._pooled for name in dataset.pixel_keys(rows)]]
        if dataset.is_large:
            batches = chunks(new, dataset.size, self._device.where)
            pixels = map(dataset.images, track(batches, "Describing images", len(batches)))
            pooled = cluster.run(_describe_pooled, self.look, self._device, pixels)
            names = dataset.pixel_keys(new)
            self._pooled.add(zip(names, (one for part in pooled for one in part), strict=True))
        elif len(new):
            self.add_rows(dataset, new)

    def pooled(self, dataset: Dataset, rows: np.ndarray) -> Iterator[Tensor]:
        """Yield (rows, 2, channels), a batch at a time."""
        self.add_pooled(dataset, rows)
        for start in range(0, len(rows), POOLED_A_BATCH):
            names = dataset.pixel_keys(rows[start : start + POOLED_A_BATCH])
            yield self._upload(self._pooled, names)

    @cached_property
    def _pooled(self) -> ArrayCache:
        return ArrayCache(self._cache.folder / "pooled")

    def _upload(self, cache: ArrayCache, keys: Iterable[str]) -> Tensor:
        return self._device.upload(np.stack([cache[key] for key in keys])).float()

    def _missing(self, keys: Sequence[str] | np.ndarray) -> list[int]:
        if any(key not in self._cache for key in keys):
            self._cache.refresh()  # Another model or process may have this look too.
        return [place for place, key in enumerate(keys) if key not in self._cache]

    def _keep(self, keys: Sequence[Any], batches: Iterable[np.ndarray]) -> None:
        """Compute and store batches of images, with their keys given batch by batch."""
        first = self.first

        def with_first(own: Sequence[str], pixels: np.ndarray) -> Pixels:
            if first is None or first._missing(own):
                return pixels, None
            return pixels, np.stack([first._cache[key] for key in own])

        jobs = (with_first(*pair) for pair in zip(keys, batches, strict=True))
        described = cluster.run(_describe, self.look, self._device, jobs)
        stores = [self, first] if first else [self]
        for own, results in zip(keys, described, strict=True):
            for store, tokens in zip(stores, results, strict=False):
                for key, one in zip(own, tokens, strict=True):
                    store._cache.put(key, one)
        for store in stores:
            store._cache.flush()


def _describe(look: Any, device: Device, batch: Pixels) -> list[np.ndarray]:
    """Return the look's tokens, and then its first look's if those had to be computed."""
    pixels, known = batch
    images = to_unit_range(device.upload(pixels))
    if look.first is None:
        return [look(images).half().cpu().numpy()]
    first = look.first(images).half() if known is None else device.upload(known)
    tokens = look(images, first.float()).half()
    return [part.cpu().numpy() for part in ((tokens, first) if known is None else (tokens,))]


def _describe_pooled(look: Any, device: Device, pixels: np.ndarray) -> list[np.ndarray]:
    return list(map(_pool, _describe(look, device, (pixels, None))[0]))


def _pool(tokens: np.ndarray) -> np.ndarray:
    return np.stack([tokens[0], tokens[1:].mean(0, np.float32).astype(tokens.dtype)])


def _keys(pixels: np.ndarray) -> list[str]:
    shape = "x".join(map(str, pixels.shape[1:3]))
    return [f"{shape}-{hashlib.sha256(image).hexdigest()[:32]}" for image in pixels]


def use_store(model: Any, cache: Path, device: Device) -> None:
    """Move a classifier to the device for inference, and let a frozen one use the store."""
    device.place(model.eval())
    if model.spec.look:
        model.store = FeatureStore(model.backbone, cache, device)
