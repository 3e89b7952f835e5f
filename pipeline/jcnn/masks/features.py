"""A data set's patch features beside its masks, as the probes read them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn import plan
from jcnn.data.features import FeatureStore
from jcnn.data.source import Source
from jcnn.models.looks import WholeLook


class PatchFeatures:
    def __init__(self, spec: plan.WholeLook, source: Source) -> None:
        self.source, self.look = source, WholeLook(spec, pretrained=True)
        dataset = source.dataset
        self._store = FeatureStore(self.look, dataset.cache_dir, source.device)
        self._keys = self._store.add_rows(dataset, np.arange(len(dataset)))

    def tokens(self, rows: np.ndarray) -> Tensor:
        return self._store.load(self._keys[rows])

    def of(self, images: Tensor) -> Tensor:
        """As `patches`, for images that are not the data set's."""
        return self._store(images)[:, 1:]

    def patches(self, rows: np.ndarray) -> Tensor:
        """Return (rows, patches, channels), on the device."""
        return self.tokens(rows)[:, 1:]

    def mask_shares(self, rows: np.ndarray) -> Tensor:
        """Return the share of each patch that each mask covers, (rows, planes, patches)."""
        masks = torch.from_numpy(self.source.evidence.masks(rows)[:, :-1]).float()
        return functional.adaptive_avg_pool2d(masks, self.look.grid).flatten(2)
