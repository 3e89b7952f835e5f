"""A data set's patch features beside its masks, as the probes read them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn import plan
from jcnn.data.features import FeatureStore
from jcnn.data.loader import Loader
from jcnn.models.looks import WholeLook


class PatchFeatures:
    """Keeps the tokens of `rows`. Those of any others are computed whenever they are needed."""

    def __init__(self, spec: plan.WholeLook, loader: Loader, rows: np.ndarray) -> None:
        self.loader, self.look = loader, WholeLook(spec, pretrained=True)
        self._store = FeatureStore(self.look, loader.dataset.cache_dir, loader.device)
        self._keys = self._store.add_rows(loader.dataset, rows)

    def tokens(self, rows: np.ndarray) -> Tensor:
        if all(self._keys[rows]):
            return self._store.load(self._keys[rows])
        with torch.no_grad(), self.loader.device.autocast():
            return torch.cat(
                [self.look(self.loader.scenes(b).images) for b in self.loader.chunks(rows)]
            )

    def of(self, images: Tensor) -> Tensor:
        """As `patches`, for images that are not the data set's."""
        return self._store(images)[:, 1:]

    def patches(self, rows: np.ndarray) -> Tensor:
        """Return (rows, patches, channels), on the device."""
        return self.tokens(rows)[:, 1:]

    def mask_shares(self, rows: np.ndarray) -> Tensor:
        """Return the share of each patch that each mask covers, (rows, planes, patches)."""
        masks = torch.from_numpy(self.loader.evidence.masks(rows)[:, :-1]).float()
        return functional.adaptive_avg_pool2d(masks, self.look.grid).flatten(2)
