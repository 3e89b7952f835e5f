"""How far an image lies from those that a model was trained on.

The training images' embeddings are summarised by a Gaussian with a few principal directions and one
variance for all others (probabilistic PCA). So a model folder holds no single image's features.
"""

from typing import Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional

from jcnn.device import without_autocast

MOST_DIRECTIONS = 128
# Another device or precision moves an embedding of length 1 by less than this.
ROUNDING, INT8_ROUNDING = 0.05, 0.1


class Familiar(BaseModel):
    """The Gaussian's shape, and what its novelty is on images that it was not fitted to.

    Attributes:
        usual: Nine in ten of them stay below this.
        limit: An image above this is unfamiliar.
    """

    length: int
    directions: int
    usual: float
    limit: float


class Familiarity(nn.Module):
    """Maps embeddings (batch, length) to their novelty: a Mahalanobis distance of about 1."""

    centre: Tensor
    basis: Tensor
    variances: Tensor  # Along each direction, and last along any other.

    def __init__(self, length: int, directions: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(length))
        self.register_buffer("basis", torch.zeros(length, directions))
        self.register_buffer("variances", torch.ones(directions + 1))

    @classmethod
    def fit(cls, embeddings: Tensor, rounding: float = ROUNDING) -> Self:
        count, length = embeddings.shape
        fitted = cls(length, max(1, min(MOST_DIRECTIONS, count // 4, length // 2)))
        unit, directions = functional.normalize(embeddings.double()), fitted.basis.shape[1]
        centred = unit - unit.mean(0)
        # There are fewer images than dimensions, so their Gram matrix is the smaller problem.
        energies, mixtures = torch.linalg.eigh(centred @ centred.T)
        basis = functional.normalize(centred.T @ mixtures[:, -directions:], dim=0)
        rest = energies[:-directions].sum(0, keepdim=True) / (length - directions)
        variances = torch.cat([energies[-directions:], rest]) / count + rounding**2 / length
        fitted.load_state_dict({"centre": unit.mean(0), "basis": basis, "variances": variances})
        return fitted

    def forward(self, embeddings: Tensor) -> Tensor:
        with without_autocast(embeddings):
            centred = functional.normalize(embeddings.float()) - self.centre
            along = centred @ self.basis
            rest = (centred - along @ self.basis.T).square().sum(1, keepdim=True)
            squares = torch.cat([along.square(), rest], 1) / self.variances
            return (squares.sum(1) / len(self.centre)).sqrt()
