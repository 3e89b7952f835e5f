"""Arrays kept by key in append-only shards, so that work is done once for each content."""

import json
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from jcnn import files, progress
from jcnn.data.threads import in_threads
from jcnn.errors import DataError

T = TypeVar("T")
SHARD_BYTES = 16 * 2**20
SHARD_ARRAYS = 4096
_Place = tuple[Path, int, tuple[int, ...], str]  # Shard, offset, shape, type.
_DTYPES = {"BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "UIF" for size in (1, 2, 4, 8)
}


class ArrayCache:
    """A folder of safetensors files that several processes can share.

    A shard appears whole, under a name of its own, and never changes, so no lock is needed.
    A key must stand for its array's content: an array is never replaced. Arrays are read one by
    one, so neither memory nor open files grow with the cache.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._places: dict[str, _Place] = {}
        self._shards: set[Path] = set()
        self.refresh()

    def refresh(self) -> None:
        """Take in the shards that others have written."""
        for path in sorted(set(self.folder.glob("*.safetensors")) - self._shards):
            with suppress(SafetensorError):  # What a damaged shard held is computed again.
                self._index(path)

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __getitem__(self, key: str) -> np.ndarray:
        path, offset, shape, dtype = self._places[key]
        array = np.empty(shape, dtype)
        with path.open("rb", buffering=0) as shard:
            shard.seek(offset)
            shard.readinto(array.data)
        return array

    def add(self, items: Iterable[tuple[str, np.ndarray]]) -> None:
        """Store the arrays, holding no more than one shard of them in memory."""
        pending: dict[str, np.ndarray] = {}
        size = 0
        for key, array in items:
            if key not in self:
                pending[key] = np.asarray(array, order="C")
                size += array.nbytes
            if size >= SHARD_BYTES or len(pending) >= SHARD_ARRAYS:
                self._write(pending)
                pending, size = {}, 0
        if pending:
            self._write(pending)

    def _write(self, arrays: dict[str, np.ndarray]) -> None:
        path = self.folder / f"{uuid.uuid4().hex}.safetensors"
        with files.atomic(path) as draft:
            save_file(arrays, draft)
        self._index(path)

    def _index(self, path: Path) -> None:
        with safe_open(path, framework="numpy"), path.open("rb") as shard:  # The first checks it.
            header = json.loads(shard.read(int.from_bytes(shard.read(8), "little")))
            start = shard.tell()
        self._shards.add(path)
        for key, entry in header.items():
            offset = start + entry["data_offsets"][0]
            self._places[key] = path, offset, tuple(entry["shape"]), _DTYPES[entry["dtype"]]


class Memo:
    """Results that JSON can hold, remembered by key. Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None) -> None:
        self._cache = ArrayCache(folder) if folder else None

    def map(
        self, compute: Callable[[T], Any], items: Mapping[str, T], doing: str
    ) -> dict[str, Any]:
        """Return `compute(item)` by key, working in threads on what is not yet known.

        A `DataError` is returned in place of its result. It is not remembered, as it may pass.
        """

        def attempt(key: str) -> bytes | DataError:
            try:
                return json.dumps(compute(items[key])).encode()
            except DataError as error:
                return type(error)(str(error))  # Without the traceback, which holds pixels.

        cache = self._cache
        known = {key: cache[key].tobytes() for key in items if cache and key in cache}
        missing = [key for key in items if key not in known]
        results = progress.track(in_threads(attempt, missing), doing, len(missing))
        new = dict(zip(missing, results, strict=True))
        if cache:
            cache.add(
                (k, np.frombuffer(v, np.uint8)) for k, v in new.items() if isinstance(v, bytes)
            )
        return {k: json.loads(v) if isinstance(v, bytes) else v for k, v in (known | new).items()}
