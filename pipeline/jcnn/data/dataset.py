"""A converted data set, read by row."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from jcnn import files
from jcnn.annotations import rle
from jcnn.annotations.shapes import Size
from jcnn.data import images, manifest, packing
from jcnn.data.cache import ArrayCache
from jcnn.data.evidence import typical_span
from jcnn.errors import DataError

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
        self.manifest: pd.DataFrame = table.drop_columns(["masks", "left_out"]).to_pandas()
        self.manifest["group"] = pd.Series(table["group"].to_pylist(), dtype=object)
        self.classes = facts.classes
        self.multilabel = facts.multilabel
        self.no_evidence = facts.no_evidence
        self.size = size
        column = {name: place for place, name in enumerate(self.classes)}
        self.targets = np.zeros((len(table), len(self.classes)), bool)
        for row, labels in enumerate(table["labels"].to_pylist()):
            self.targets[row, [column[label] for label in labels]] = True
        self._converted, self._table = folder, table
        self._keys: list[str] = table["key"].to_pylist()
        self._runs: list[list[str] | None] = table["masks"].to_pylist()
        self._folder = Path(facts.images)
        self.cache_dir = cache_dir

    def __len__(self) -> int:
        return len(self._keys)

    def at(self, size: Size) -> "Dataset":
        """Return the same rows at another size, decoded from the files and not from these pixels."""
        return self if size == self.size else Dataset(self._converted, self.cache_dir, size)

    @cached_property
    def data_hash(self) -> str:
        """A hash of the images, labels, masks and splits. Renaming files does not change it."""
        columns = self._table.select(["key", "labels", "split", "group", "annotation", "masks"])
        return files.hash_value(sorted(map(files.hash_value, columns.to_pylist())))

    @cached_property
    def evidence_span(self) -> float | None:
        """The median, over training masks, of the root of the mask's share of its image."""
        shares = self.manifest.query("split == 'train' and mask_share > 0")["mask_share"]
        return typical_span(np.sqrt(shares).tolist())

    def images(self, rows: Rows) -> np.ndarray:
        """Return (rows, height, width, 3), uint8."""
        batch = np.empty((len(rows), *self.size, 3), np.uint8)
        for place, row in enumerate(rows):
            batch[place] = self._pixels[self._keys[row]]
        return batch

    def masks(self, rows: Rows) -> np.ndarray:
        """Return (rows, 1 or classes, height, width), bool; all false where nothing is drawn."""
        batch = np.zeros((len(rows), len(self.classes) if self.multilabel else 1, *self.size), bool)
        for place, row in enumerate(rows):
            for plane, runs in enumerate(self._runs[row] or ()):
                if runs:
                    own = self.manifest.at[row, "height"], self.manifest.at[row, "width"]
                    batch[place, plane] = images.fit_mask(rle.decode(runs, own), self.size)
        return batch

    @cached_property
    def _pixels(self) -> ArrayCache:
        """The cache, filled from the user's files with whatever it lacks at this size."""
        cache = packing.image_cache(self.cache_dir, self.size)
        missing = self.manifest[[key not in cache for key in self._keys]]
        paths = {
            file_hash: self._folder / name
            for file_hash, name in zip(missing["file_hash"], missing["file"], strict=True)
        }
        for file_hash, path in paths.items():
            if not path.is_file() or files.hash_file(path) != file_hash:
                raise DataError(f"{path} is missing or has changed. Run `dvc repro`.")
        packing.pack_all(paths, self.size, cache)
        return cache
