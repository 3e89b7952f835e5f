"""A converted data set, read by row."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from jcnn import files
from jcnn.annotations import rle
from jcnn.annotations.reading import parsing
from jcnn.annotations.shapes import Size
from jcnn.data import images, manifest, packing
from jcnn.data.cache import ArrayCache
from jcnn.data.parallel import in_threads
from jcnn.data.scans import GreyScale
from jcnn.errors import DataError
from jcnn.progress import track

Rows = Sequence[int] | np.ndarray


class Dataset:
    """The usable images of a folder that `convert` wrote. Pixels are read on demand.

    Attributes:
        manifest: A row an image, with `image`, `key`, `labels`, `split`, `group`, `unit`, and
            `annotation`, which is "none" (not drawn), "pixels", "box" or "empty".
        targets: (images, classes), bool; one-hot unless `multilabel`.
        size: The height and width to which images and masks are fitted.
        no_evidence: The classes that have nothing to draw.
    """

    def __init__(self, folder: Path, cache_dir: Path, size: Size = packing.PREVIEW) -> None:
        table, facts = manifest.read(folder)
        table = table.filter(table["left_out"].is_null())
        self.manifest: pd.DataFrame = table.drop_columns(
            ["masks", "artefacts", "left_out"]
        ).to_pandas()
        self.manifest["group"] = pd.Series(table["group"].to_pylist(), dtype=object)
        self.classes = facts.classes
        self.multilabel = facts.multilabel
        self.no_evidence = facts.no_evidence
        self.size = size
        self.targets = np.zeros((len(table), len(self.classes)), bool)
        labels = table["labels"].combine_chunks()
        columns = compute.index_in(labels.flatten(), pa.array(self.classes, pa.string()))
        self.targets[labels.value_parent_indices().to_numpy(), columns.to_numpy()] = True
        self._table = table
        self._grey_scale: GreyScale = "robust"
        self._runs = table["masks"]
        self._lots: dict[int, np.ndarray] = {}
        self.folder = Path(facts.images)
        self.cache_dir = cache_dir

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def is_large(self) -> bool:
        return len(self) > packing.LARGE

    def at(self, size: Size, grey_scale: GreyScale = "robust") -> "Dataset":
        """Return the same rows as a model reads them, decoded from the files anew."""
        if (size, grey_scale) == (self.size, self._grey_scale):
            return self
        other = copy.copy(self)
        other.size, other._grey_scale = size, grey_scale
        other.__dict__.pop("_pixels", None)
        return other

    def of_artefacts(self) -> "Dataset":
        """Return the same images as one class, whose masks are the marked artefacts."""
        other, marks = copy.copy(self), self._table["artefacts"].to_pylist()
        other._runs = pa.array([runs and [runs] for runs in marks], self._runs.type)
        other.manifest = self.manifest.assign(annotation=["pixels" if m else "none" for m in marks])
        other.classes, other.multilabel, other.no_evidence = ["artefact"], False, []
        other.targets = np.ones((len(self), 1), bool)
        return other

    @cached_property
    def data_hash(self) -> str:
        """A hash of the images, labels, masks and splits. Renaming files does not change it."""
        return files.hash_value(sorted(self._row_hashes))

    @cached_property
    def rows_hash(self) -> str:
        """As `data_hash`, but it changes with the rows' order, by which results are stored."""
        return files.hash_value(self._row_hashes)

    @cached_property
    def _row_hashes(self) -> list[str]:
        columns = ["key", "labels", "split", "group", "annotation", "masks", "artefacts"]
        batches = self._table.select(columns).to_batches(manifest.ROWS_AT_ONCE)
        return [files.hash_value(row) for batch in batches for row in batch.to_pylist()]

    def lots(self, seed: int = 0) -> np.ndarray:
        """Return a random sort key for each row, which no other image's coming or going changes."""
        if seed not in self._lots:
            drawn = (int(files.hash_value([seed, key])[:16], 16) for key in self.manifest["key"])
            self._lots[seed] = np.fromiter(drawn, np.uint64)
        return self._lots[seed]

    @cached_property
    def own_sizes(self) -> np.ndarray:
        """The height and width of each upright image in its file, (images, 2)."""
        return self.manifest[["height", "width"]].to_numpy(int)

    def images(self, rows: Rows) -> np.ndarray:
        """Return (rows, height, width, 3), uint8."""
        batch, cache = np.empty((len(rows), *self.size, 3), np.uint8), self._pixels

        def decode(place: int) -> None:
            (batch[place],) = self._decode(rows[place]).values()

        unread = []
        for place, row in enumerate(rows):
            if (key := self._cell("key", row)) in cache:
                batch[place] = cache[key]
            else:
                unread.append(place)
        list(in_threads(decode, unread))
        return batch

    def pixel_keys(self, rows: np.ndarray) -> Iterator[str]:
        """Name each row's pixels without reading them."""
        reading = files.hash_value([packing.DECODER_VERSION, self.size, self._grey_scale])[:8]
        return (self._cell("key", row) + reading for row in rows)

    def masks(self, rows: Rows) -> np.ndarray:
        """Return (rows, 1 or classes, height, width), bool; all false where nothing is drawn."""
        batch = np.zeros((len(rows), len(self.classes) if self.multilabel else 1, *self.size), bool)
        for place, row in enumerate(rows):
            for plane, runs in enumerate(self._runs[int(row)].as_py() or ()):
                if runs:
                    own = self.manifest.at[row, "height"], self.manifest.at[row, "width"]
                    batch[place, plane] = images.fit_mask(rle.decode(runs, own), self.size)
        return batch

    @cached_property
    def _pixels(self) -> ArrayCache:
        """The cache, filled from the user's files with whatever it keeps and still lacks."""
        cache, rows = (
            packing.image_cache(self.cache_dir, self.size, self._grey_scale),
            self.manifest,
        )
        if not packing.keeps_pixels(len(self), self.size):
            rows = rows[rows["key"] != rows["file_hash"]]  # A slice costs its volume's decoding.
        missing = rows[[key not in cache for key in rows["key"]]] if len(rows) else rows
        firsts = missing.drop_duplicates("file_hash").index.tolist()
        decoded = track(in_threads(self._decode, firsts), "Decoding images", len(firsts))
        cache.add(pair for slices in decoded for pair in slices.items())
        return cache

    def _decode(self, row: int) -> dict[str, np.ndarray]:
        path, file_hash = self.folder / self._cell("file", row), self._cell("file_hash", row)
        if not path.is_file() or files.hash_file(path) != file_hash:
            raise DataError(f"{path} is missing or has changed. Run `dvc repro`.")
        with parsing(path):
            return packing.decode_by_key(path, file_hash, self.size, self._grey_scale)

    def _cell(self, column: str, row: int) -> str:
        return str(self._table[column][int(row)].as_py())
