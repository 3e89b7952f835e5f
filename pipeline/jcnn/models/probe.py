"""A linear probe that scores each patch of a frozen look."""

import torch
from torch import Tensor, nn

from jcnn.device import without_autocast

NOVELTY_WEIGHT = 2.0


class Probe(nn.Module):
    """Maps patches (..., channels) to logits (..., outputs).

    Args:
        whitened: Read patches relative to flawless ones: along the directions in which those
            vary least, and by how far they lie from them.
    """

    centre: Tensor
    whitening: Tensor

    def __init__(self, channels: int, outputs: int, *, whitened: bool) -> None:
        super().__init__()
        self.whitened = whitened
        self.linear = nn.Linear(channels + whitened, outputs).requires_grad_(False)
        if whitened:
            self.register_buffer("centre", torch.zeros(channels))
            self.register_buffer("whitening", torch.eye(channels))

    def forward(self, patches: Tensor) -> Tensor:
        described = self.describe(patches)
        with without_autocast(patches):
            return self.linear(described)

    def describe(self, patches: Tensor) -> Tensor:
        """Return what the linear layer reads."""
        if not self.whitened:
            return patches.float()
        white = ((patches - self.centre) @ self.whitening).float()
        return torch.cat([white, NOVELTY_WEIGHT * (white.norm(dim=-1, keepdim=True) - 1)], -1)

    def whiten_by(self, flawless: Tensor) -> None:
        """Scale so that these patches, (count, channels), have a mean length of 1."""
        self.centre = flawless.mean(0)
        centred = flawless - self.centre
        variances, directions = torch.linalg.eigh((centred.T @ centred / len(centred)).cpu())
        scaled = (directions / (variances + variances.mean() + 1e-12).sqrt()).to(centred)
        self.whitening = (scaled / (centred @ scaled).norm(dim=1).mean().clamp(1e-6)).contiguous()


def log_odds(logits: Tensor) -> Tensor:
    """Return each class's log-odds against all others. The last logit is the background's."""
    log_probabilities = logits.log_softmax(-1)[..., :-1]
    return log_probabilities - torch.log1p(-log_probabilities.exp().clamp(max=1 - 1e-6))
