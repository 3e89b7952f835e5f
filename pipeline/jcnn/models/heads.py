"""Heads that turn a backbone's features into logits and the maps that the jCNN loss guides."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from jcnn.plan import Pooling

POWER = 4


class Output(NamedTuple):
    logits: Tensor
    """(batch, classes)."""
    maps: Tensor
    """(batch, maps, height, width), non-negative: the paper's Â."""


class ClassMapHead(nn.Module):
    """jCNN-C's head: one map a class, pooled to that class's logit.

    Args:
        pooling: "mean" is the paper's. "power", a generalised mean, keeps small evidence from
            fading, and "max" does so for tiny evidence.
        relu: The paper's activation. The default, softplus, cannot lose its gradient.
        bias: Lets logits fall below zero, as a multi-label head needs to answer "absent".
        no_evidence: Classes with nothing to show. Their map is zero and their logit is the bias.
    """

    has_evidence: Tensor

    def __init__(
        self,
        channels: int,
        classes: int,
        *,
        pooling: Pooling = "mean",
        relu: bool = False,
        bias: bool = False,
        no_evidence: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.project = nn.Conv2d(channels, classes, 1)
        self.activate = nn.ReLU() if relu else nn.Softplus()
        self.pooling = pooling
        has_evidence = torch.tensor([float(index not in no_evidence) for index in range(classes)])
        self.register_buffer("has_evidence", has_evidence.view(-1, 1, 1), persistent=False)
        # Start "absent" ahead of an idle map: a short run cannot move a bias that far.
        start = 3 * (1 - has_evidence) if no_evidence else torch.full((classes,), -3.0)
        self.bias = nn.Parameter(start) if bias or no_evidence else None

    def forward(self, features: Tensor) -> Output:
        maps = self.activate(self.project(features).float()) * self.has_evidence
        logits = _pool(maps, self.pooling)
        return Output(logits if self.bias is None else logits + self.bias, maps)


class FeatureMapHead(nn.Module):
    """jCNN-F's head: maps that all classes share, then a dense layer.

    Args:
        grid: The features' height and width, to flatten the maps as the paper does. Without it
            they are pooled, and the input may have any size.
        relu: As in `ClassMapHead`.
    """

    def __init__(
        self,
        channels: int,
        classes: int,
        *,
        maps: int = 16,
        grid: tuple[int, int] | None = None,
        pooling: Pooling = "mean",
        relu: bool = False,
    ) -> None:
        super().__init__()
        self.project = nn.Conv2d(channels, maps, 1)
        self.activate = nn.ReLU() if relu else nn.Softplus()
        self.grid, self.pooling = grid, pooling
        self.dense = nn.Linear(maps * (grid[0] * grid[1] if grid else 1), classes)

    def forward(self, features: Tensor) -> Output:
        maps = self.activate(self.project(features).float())
        summary = maps.flatten(1) if self.grid else _pool(maps, self.pooling)
        return Output(self.dense(summary).float(), maps)


def _pool(maps: Tensor, pooling: Pooling) -> Tensor:
    if pooling == "power":
        return (maps.pow(POWER).mean((2, 3)) + 1e-12).pow(1 / POWER)
    return maps.mean((2, 3)) if pooling == "mean" else maps.amax((2, 3))
