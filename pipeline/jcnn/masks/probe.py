"""Estimate objects' masks with a linear probe on a frozen ViT's patch features."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn import files
from jcnn.data.cache import ArrayCache
from jcnn.data.source import Source, chunks
from jcnn.masks.edges import sharpen
from jcnn.models.backbones import Backbone, create_backbone
from jcnn.progress import track

DINO = "vit_small_patch14_dinov2.lvd142m"
PATCH = 14
PATCHES_A_SIDE = 14
MOST_MASKS = 200  # More add time and nothing else.


class Probe:
    name = "a linear probe on ViT features"
    folds = 5

    def __init__(self, source: Source, backbone: str, cache: Path) -> None:
        self.source, self._backbone = source, backbone
        height, width = source.dataset.size
        scale = PATCHES_A_SIDE / (height * width) ** 0.5
        self._grid = round(height * scale), round(width * scale)
        folder = Path(backbone).expanduser()
        weights = files.hash_folder(folder) if folder.is_dir() else backbone
        recipe = files.hash_value([weights, source.dataset.size, self._grid])
        self._cache = ArrayCache(cache / "features" / recipe)
        self._keys = source.dataset.manifest["key"].to_numpy()
        missing = np.flatnonzero([key not in self._cache for key in self._keys])
        batches = chunks(missing, source.dataset.size)
        self._cache.add(
            pair
            for rows in track(batches, "Describing images", len(batches))
            for pair in zip(self._keys[rows], self._describe(rows), strict=True)
        )

    def fit(self, rows: np.ndarray) -> None:
        from sklearn.linear_model import LogisticRegression  # Slow, and only the probe needs it.

        rows = rows[:MOST_MASKS]
        features = self._features(rows).permute(0, 2, 3, 1)
        masks = torch.from_numpy(self.source.evidence.masks(rows)[:, :-1]).float()
        shares = functional.adaptive_avg_pool2d(masks, (features.shape[1], features.shape[2]))
        self._weights = torch.zeros(masks.shape[1], features.shape[3], 1, 1)
        self._biases = torch.zeros(masks.shape[1])
        for channel, share in enumerate(shares.unbind(1)):
            drawn = share.amax((1, 2)) > 0
            inside = (share[drawn] > 0.5).flatten()
            if inside.any() and not inside.all():
                line = LogisticRegression(C=10, max_iter=300)
                line.fit(features[drawn].flatten(0, 2).numpy(), inside.numpy())
                self._weights[channel, :, 0, 0] = torch.from_numpy(line.coef_[0])
                self._biases[channel] = float(line.intercept_[0])

    def predict(self, rows: np.ndarray) -> Tensor:
        coarse = functional.conv2d(self._features(rows), self._weights, self._biases).sigmoid()
        return sharpen(coarse, self.source.scenes(rows).images.cpu())

    def _features(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(np.stack([self._cache[key] for key in self._keys[rows]])).float()

    @cached_property
    def _network(self) -> Backbone:
        network = create_backbone(self._backbone, pretrained=True).eval()
        self.source.device.place(network)
        return network

    @torch.no_grad()
    def _describe(self, rows: np.ndarray) -> np.ndarray:
        size = [PATCH * patches for patches in self._grid]
        images = self.source.scenes(rows).images
        images = functional.interpolate(images, size, mode="bilinear", antialias=True)
        network = self._network
        with self.source.device.autocast():
            features = network(images)[-1]
        return functional.normalize(features.float(), dim=1).half().contiguous().cpu().numpy()
