"""Find the object with no mask at all, in the principal components of a ViT's patch features.

Photographers centre their subject. So of the few directions in which an image's patches differ
most from each other, those that rise toward the centre point at the object (Oquab et al. 2023).
"""

import numpy as np
import torch
from skimage.filters import threshold_otsu
from torch import Tensor
from torch.nn import functional

from jcnn import plan
from jcnn.data.dataset import Dataset
from jcnn.data.features import FeatureStore
from jcnn.data.images import window
from jcnn.device import Device, to_unit_range
from jcnn.models.looks import WholeLook, locate
from jcnn.models.probe import Probe

MOST_IMAGES = 200  # More add time and nothing else.
COMPONENTS = 4
RIM = 0.4  # Otsu's threshold takes in a rim of background, this many standard deviations wide.
STEEPNESS = 6  # Logits for each standard deviation.


class ObjectFinder:
    """Estimates where the object of a photo is. It knows nothing of lesions or defects.

    Example:
        >>> finder = ObjectFinder(masks_plan.look, dataset.at(masks_plan.size), device)
        >>> finder.fit(rows)
        >>> masks = finder.predict(rows[:16]) > 0.5
    """

    def __init__(self, spec: plan.WholeLook, dataset: Dataset, device: Device) -> None:
        self.dataset, self.look = dataset, WholeLook(spec, pretrained=True)
        self.probe = Probe(self.look.channels, 1, whitened=False)
        self._store = FeatureStore(self.look, dataset.cache_dir, device)
        self._keys = np.full(len(dataset), None, object)

    def describe(self, rows: np.ndarray) -> None:
        """Put these rows into the feature store, at once and with a progress bar."""
        if len(new := rows[[key is None for key in self._keys[rows]]]):
            self._keys[new] = self._store.add_rows(self.dataset, new)[new]

    def tokens(self, rows: np.ndarray) -> Tensor:
        """Return (rows, 1 + patches, channels), on the CPU."""
        self.describe(rows)
        return self._store.load(self._keys[rows]).cpu()

    def on_picture(self, rows: np.ndarray) -> Tensor:
        """Return (rows, patches), false for the patches that lie mostly on the padding."""
        return functional.adaptive_avg_pool2d(self._windows(rows), self.look.grid).flatten(1) > 0.5

    def fit(self, rows: np.ndarray) -> None:
        """Learn from the first of these rows, which should hold all classes. No label is read."""
        rows = rows[:MOST_IMAGES]
        fit_without_masks(
            self.probe, self.tokens(rows)[:, 1:], self.on_picture(rows), self.look.grid
        )

    def predict(self, rows: np.ndarray) -> Tensor:
        """Return the probability that a pixel shows the object, (rows, 1, H, W), on the CPU."""
        images = to_unit_range(torch.from_numpy(self.dataset.images(rows)))
        return locate(self.probe, self.tokens(rows), self.look.grid, images) * self._windows(rows)

    def _windows(self, rows: np.ndarray) -> Tensor:
        windows = torch.zeros(len(rows), 1, *self.dataset.size)
        for inside, own in zip(windows, self.dataset.own_sizes[rows], strict=True):
            inside[0][window(own, self.dataset.size)] = 1
        return windows


def fit_without_masks(probe: Probe, patches: Tensor, shown: Tensor, grid: plan.Size) -> None:
    """Point a probe at the object. `shown`, (images, patches), is false on the padding."""
    # Place and scene would otherwise take the first components for themselves.
    varying = patches - mean_of(patches, shown, 0)
    varying = (varying - mean_of(varying, shown, 1))[shown]
    directions = torch.linalg.eigh(varying.T @ varying).eigenvectors[:, -COMPONENTS:]
    components = (patches @ directions)[shown]
    spreads = components.std(0).clamp(min=1e-6)

    places = torch.cartesian_prod(*(torch.linspace(-1, 1, count) for count in grid))
    distances = places.norm(dim=1).expand_as(shown)[shown]
    mixture = (distances.mean() - distances) @ components / spreads**2 / len(distances)
    scores = components @ mixture
    spread = float(scores.std().clamp(min=1e-9))
    threshold = float(threshold_otsu(scores.numpy())) + RIM * spread
    probe.linear.weight[0] = directions @ mixture * STEEPNESS / spread
    probe.linear.bias[0] = -threshold * STEEPNESS / spread


def mean_of(patches: Tensor, chosen: Tensor, dim: int) -> Tensor:
    """Average the chosen ones of (images, patches, channels) along `dim`, which is kept."""
    weights = chosen[..., None].float()
    return (patches * weights).sum(dim, True) / weights.sum(dim, True).clamp(min=1)
