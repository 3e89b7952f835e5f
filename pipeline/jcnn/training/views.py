"""Images as cached tokens: as they are, and with other backgrounds or artefacts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import Tensor

from jcnn.data import selection
from jcnn.data.batches import Batch, Batches
from jcnn.data.features import FeatureStore
from jcnn.data.pairing import Pairing


@dataclass(kw_only=True)
class View(Batches):
    """Batches whose `images` are cached tokens. Keys are the store's, by row."""

    store: FeatureStore
    keys: np.ndarray
    pooled: bool = False  # Its rows need no keys then, and serve only to fit a linear head.

    def compose(self, rows: np.ndarray) -> Batch:
        loader, upload = self.loader, self.loader.device.upload
        targets, masks = loader.dataset.targets[rows], loader.evidence.masks(rows)[:, :-1, ::2, ::2]
        return Batch(self.store.load(self.keys[rows]), upload(targets), upload(masks))

    def tokens(self) -> Iterator[Tensor]:
        """Yield the rows' tokens in order, a batch at a time."""
        if self.pooled:
            return self.store.pooled(self.loader.dataset, self.rows)
        return self.store.batches(self.keys[self.rows])

    def on_other_backgrounds(self, sources: np.ndarray, most: int) -> list[Self]:
        """Return a view of some rows on other classes' backgrounds, if any can be swapped."""
        located = self.loader.located
        pairing = Pairing.of(self.loader, sources[located[sources]])
        return self._pasted(pairing, self.rows[located[self.rows]], [False], most)

    def with_exchanged_artefacts(self, sources: np.ndarray, most: int) -> list[Self]:
        """Return two views of some rows: with their class's artefacts, and with others'."""
        pairing = Pairing.of_artefacts(self.loader, sources)
        return self._pasted(pairing, self.rows, [True, False], most)

    def _pasted(
        self, pairing: Pairing, rows: np.ndarray, same_class: list[bool], most: int
    ) -> list[Self]:
        rows = selection.shuffled(self.loader.dataset, pairing.swappable(rows))[:most]
        views = [replace(self, rows=rows, keys=self.keys.copy()) for _ in same_class]
        for batch, _, _, pasted in pairing.swaps(rows, same_class, self.seed):
            for view, images in zip(views, pasted, strict=True):
                view.keys[batch] = self.store.add(images)
        return views if len(rows) else []
