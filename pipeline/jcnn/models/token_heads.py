"""Heads on a frozen look's tokens.

A map is the positive part of a linear score at each cell, and the logits read that score: the
map, less the evidence against. So the fit is convex, and starts from a logistic regression.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from jcnn.device import without_autocast
from jcnn.models.heads import Output

PEAKS = (1, 8, 40)  # A speck, a crack and a stain each show best in the mean of so many patches.
SHARPNESS = 8  # Of the softplus. Behind a ReLU, a map that the loss lowers would never return.
SHARED_MAPS = 16
MAPS_WEIGHT = 0.5  # Beside the summary's. A mean over patches is the noisier of the two.


class TokenHead(nn.Module):
    """The base of both heads.

    Args:
        maps: One a class for jCNN-C. jCNN-F has further ones, which all classes share.
    """

    def __init__(self, channels: int, maps: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.grid, self.project = grid, nn.Linear(channels, maps, bias=False)

    def forward(self, tokens: Tensor) -> Output:
        with without_autocast(tokens):
            tokens = tokens.float()
            scores = self.project(tokens[:, 1:]).mT.unflatten(2, self.grid)
            maps, against = (functional.softplus(s, SHARPNESS) for s in (scores, -scores))
            return Output(self.pool(tokens[:, 0], (maps - against).flatten(2)), maps)

    def pool(self, summary: Tensor, scores: Tensor) -> Tensor:
        """From the summary and the scores (batch, maps, cells) to logits."""
        raise NotImplementedError

    def describe(self, tokens: Tensor) -> Tensor:
        """Return the vector an image on which the logistic regression is fitted."""
        raise NotImplementedError

    def start_from(self, weight: Tensor, bias: Tensor) -> None:
        """Answer as that regression does. `weight` is (classes, length of the vector)."""
        raise NotImplementedError


class MeanHead(TokenHead):
    """Adds the mean of a class's score to a linear reading of the summary."""

    def __init__(self, channels: int, classes: int, grid: tuple[int, int], *, shared: bool) -> None:
        maps = max(classes, SHARED_MAPS) if shared else classes
        super().__init__(channels, maps, grid)
        self.summarise = nn.Linear(channels, classes)
        self.dense = nn.Linear(maps, classes, bias=False) if shared else None

    def pool(self, summary: Tensor, scores: Tensor) -> Tensor:
        means = scores.mean(2)
        return self.summarise(summary) + (means if self.dense is None else self.dense(means))

    def describe(self, tokens: Tensor) -> Tensor:
        return torch.cat([tokens[:, 0], MAPS_WEIGHT * tokens[:, 1:].mean(1)], 1)

    @torch.no_grad()
    def start_from(self, weight: Tensor, bias: Tensor) -> None:
        on_summary, on_mean = weight.chunk(2, 1)
        self.summarise.load_state_dict({"weight": on_summary, "bias": bias})
        self.project.weight[: len(weight)] = MAPS_WEIGHT * on_mean
        if self.dense is not None:
            nn.init.eye_(self.dense.weight)


class PeakHead(TokenHead):
    """Reads the strongest patches of every map. Its tokens are a probe's class scores."""

    SCALE = 0.25  # Brings the probe's log-odds to about unit variance.

    def __init__(self, classes: int, grid: tuple[int, int]) -> None:
        super().__init__(classes, classes, grid)
        nn.init.eye_(self.project.weight)
        self.dense = nn.Linear(classes * len(PEAKS), classes)

    def pool(self, summary: Tensor, scores: Tensor) -> Tensor:
        return self.dense(self._peaks(scores))

    def describe(self, tokens: Tensor) -> Tensor:
        return self._peaks(tokens[:, 1:].mT)

    def start_from(self, weight: Tensor, bias: Tensor) -> None:
        self.dense.load_state_dict({"weight": weight, "bias": bias})

    def _peaks(self, scores: Tensor) -> Tensor:
        best = scores.topk(min(max(PEAKS), scores.shape[2])).values
        return self.SCALE * torch.cat([best[..., :count].mean(2) for count in PEAKS], 1)
