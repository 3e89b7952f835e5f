"""Arrays kept by key in append-only shards, so that work is done once for each content."""

import json
import math
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from jcnn import files, progress
from jcnn.data.parallel import in_processes
from jcnn.errors import DataError

T = TypeVar("T")
SHARD_BYTES = 16 * 2**20
SHARD_ARRAYS = 4096
LAYOUT_BITS = 32
_Layout = tuple[str, tuple[int, ...], str]  # Shard, shape, type.
_DTYPES = {"BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "UIF" for size in (1, 2, 4, 8)
}


class ArrayCache:
    """A folder of safetensors files that several processes can share.

    A shard appears whole, under a name of its own, and never changes, so no lock is needed.
    A key must stand for its array's content: an array is never replaced. Arrays are read one by
    one, so only the keys are held in memory.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._places: dict[str, int] = {}  # An offset and a layout's number, as one small object.
        self._layouts: list[_Layout] = []
        self._shards: set[str] = set()
        self._pending: dict[str, np.ndarray] = {}
        self._pending_bytes = 0
        self.refresh()

    def refresh(self) -> None:
        """Take in the shards that others have written."""
        for path in sorted(set(map(str, self.folder.glob("*.safetensors"))) - self._shards):
            with suppress(SafetensorError):  # What a damaged shard held is computed again.
                self._index(path)

    def __contains__(self, key: str) -> bool:
        return key in self._places or key in self._pending

    def __getitem__(self, key: str) -> np.ndarray:
        if key in self._pending:
            return self._pending[key]
        offset, number = divmod(self._places[key], 2**LAYOUT_BITS)
        path, shape, dtype = self._layouts[number]
        array, shard = np.empty(math.prod(shape), dtype), os.open(path, os.O_RDONLY)
        try:
            os.preadv(shard, [array.data], offset)
        finally:
            os.close(shard)
        return array.reshape(shape)

    def put(self, key: str, array: np.ndarray) -> None:
        """Store an array. Others see it once its shard is full, or after `flush`."""
        if key not in self:
            self._pending[key] = np.asarray(array, order="C")
            self._pending_bytes += array.nbytes
        if self._pending_bytes >= SHARD_BYTES or len(self._pending) >= SHARD_ARRAYS:
            self.flush()

    def add(self, items: Iterable[tuple[str, np.ndarray]]) -> None:
        for key, array in items:
            self.put(key, array)
        self.flush()

    def flush(self) -> None:
        if self._pending:
            path = self.folder / f"{uuid.uuid4().hex}.safetensors"
            with files.atomic(path) as draft:
                save_file(self._pending, draft)
            self._index(str(path))
            self._pending, self._pending_bytes = {}, 0

    def _index(self, path: str) -> None:
        with safe_open(path, framework="numpy"), Path(path).open("rb") as shard:  # One checks it.
            header = json.loads(shard.read(int.from_bytes(shard.read(8), "little")))
            start = shard.tell()
        self._shards.add(path)
        numbers: dict[_Layout, int] = {}
        for key, entry in header.items():
            layout = path, tuple(entry["shape"]), _DTYPES[entry["dtype"]]
            if layout not in numbers:
                numbers[layout] = len(self._layouts)
                self._layouts.append(layout)
            self._places[key] = (start + entry["data_offsets"][0] << LAYOUT_BITS) + numbers[layout]


class Memo:
    """Results that JSON can hold, remembered by key. Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None) -> None:
        self._cache = ArrayCache(folder) if folder else None

    def map(
        self, compute: Callable[[T], Any], items: Mapping[str, T], doing: str
    ) -> Iterator[tuple[str, Any]]:
        """Yield each key with `compute(item)`, working on all cores on what is not yet known.

        A `DataError` stands in place of its result. It is not remembered, as it may pass.
        """

        def attempt(key: str) -> bytes | DataError:
            try:
                return json.dumps(compute(items[key])).encode()
            except DataError as error:
                return type(error)(str(error))  # Without the traceback, which holds pixels.

        cache, missing = self._cache, []
        for key in items:
            if cache and key in cache:
                yield key, json.loads(cache[key].tobytes())
            else:
                missing.append(key)
        results = progress.track(in_processes(attempt, missing), doing, len(missing))
        for key, result in zip(missing, results, strict=True):
            if cache and isinstance(result, bytes):
                cache.put(key, np.frombuffer(result, np.uint8))
            yield key, json.loads(result) if isinstance(result, bytes) else result
        if cache:
            cache.flush()
