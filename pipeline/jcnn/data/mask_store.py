"""Masks for any number of images: compressed, and on disk once they outgrow a few megabytes."""

import hashlib
import shutil
import threading
import weakref
import zlib
from collections.abc import Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Self

import numpy as np

MOST_BYTES_IN_MEMORY = 32 * 2**20
CONTENT, INDEX = "masks.zlib", "index.npz"


class MaskStore:
    """Is read and written by rows, like a boolean array (rows, planes, height, width).

    Attributes:
        filled: (rows, planes), true where a mask is not empty. Only those are stored.
    """

    def __init__(self, rows: int, planes: int, size: tuple[int, int]) -> None:
        self.size, self.filled = size, np.zeros((rows, planes), bool)
        self._starts, self._lengths = np.zeros((2, rows), np.int64)
        self._file = SpooledTemporaryFile(MOST_BYTES_IN_MEMORY)  # noqa: SIM115 - closed below.
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        masks = np.zeros((len(rows), self.filled.shape[1], *self.size), bool)
        for place in np.flatnonzero(self._lengths[rows]):
            bits = np.frombuffer(zlib.decompress(self._read(rows[place])), np.uint8)
            planes = np.unpackbits(bits.reshape(-1, self.size[0], -(-self.size[1] // 8)), axis=2)
            masks[place, self.filled[rows[place]]] = planes[..., : self.size[1]].view(bool)
        return masks

    def __setitem__(self, rows: np.ndarray, masks: np.ndarray) -> None:
        for row, bits in zip(rows, np.packbits(masks, axis=3), strict=True):
            filled = self.filled[row] = bits.any((1, 2))
            content = zlib.compress(bits[filled].tobytes(), 1) if filled.any() else b""
            with self._lock:
                self._starts[row], self._lengths[row] = self._file.seek(0, 2), len(content)
                self._file.write(content)

    def digest(self) -> str:
        digest = hashlib.sha256(self.filled.tobytes())
        for content in self._contents():
            digest.update(content)
        return digest.hexdigest()

    def save(self, folder: Path) -> None:
        """Write each row's zlib stream in turn, and an index of their planes and lengths."""
        with (folder / CONTENT).open("wb") as file:
            file.writelines(self._contents())
        np.savez_compressed(
            folder / INDEX, size=self.size, filled=self.filled, lengths=self._lengths
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / INDEX) as index, (folder / CONTENT).open("rb") as file:
            (height, width), filled = index["size"].tolist(), index["filled"]
            store = cls(len(filled), filled.shape[1], (height, width))
            store.filled, store._lengths = filled, index["lengths"]
            store._starts = store._lengths.cumsum() - store._lengths
            shutil.copyfileobj(file, store._file)
        return store

    def _contents(self) -> Iterator[bytes]:
        return map(self._read, np.flatnonzero(self._lengths).tolist())

    def _read(self, row: int) -> bytes:
        with self._lock:
            self._file.seek(self._starts[row])
            return self._file.read(self._lengths[row])
