"""A converted data set, read by row."""

import copy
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
from jcnn.data.scans import GreyScale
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
        self.manifest: pd.DataFrame = table.drop_columns(
            ["masks", "artefacts", "left_out"]
        ).to_pandas()
        self.manifest["group"] = pd.Series(table["group"].to_pylist(), dtype=object)
        self.classes = facts.classes
        self.multilabel = facts.multilabel
        self.no_evidence = facts.no_evidence
        self.size = size
        column = {name: place for place, name in enumerate(self.classes)}
        self.targets = np.zeros((len(table), len(self.classes)), bool)
        for row, labels in enumerate(table["labels"].to_pylist()):
            self.targets[row, [column[label] for label in labels]] = True
        self._table = table
        self._grey_scale: GreyScale = "robust"
        self._keys: list[str] = table["key"].to_pylist()
        self._runs: list[list[str] | None] = table["masks"].to_pylist()
        self.folder = Path(facts.images)
        self.cache_dir = cache_dir

    def __len__(self) -> int:
        return len(self._keys)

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
        other._runs = [runs and [runs] for runs in marks]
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
        return [files.hash_value(row) for row in self._table.select(columns).to_pylist()]

    @cached_property
    def own_sizes(self) -> np.ndarray:
        """The height and width of each upright image in its file, (images, 2)."""
        return self.manifest[["height", "width"]].to_numpy(int)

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
        cache = packing.image_cache(self.cache_dir, self.size, self._grey_scale)
        missing = self.manifest[[key not in cache for key in self._keys]]
        paths = {
            file_hash: self.folder / name
            for file_hash, name in zip(missing["file_hash"], missing["file"], strict=True)
        }
        for file_hash, path in paths.items():
            if not path.is_file() or files.hash_file(path) != file_hash:
                raise DataError(f"{path} is missing or has changed. Run `dvc repro`.")
        packing.pack_all(paths, self.size, cache, self._grey_scale)
        return cache
