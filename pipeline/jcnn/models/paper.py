"""The networks of Bhosale and Das (2022)."""

import torch
from torch import Tensor, nn

from jcnn.networks import PaperNetwork


class ByteDropout(nn.Module):
    """Dropout at the nearest rate in 256ths, so that one random draw serves eight activations.

    On a CPU, `nn.Dropout` spends about as long drawing numbers as the convolutions take.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped = round(rate * 256)

    def forward(self, features: Tensor) -> Tensor:
        if not self.training or not self.dropped:
            return features
        if features.device.type != "cpu":
            return nn.functional.dropout(features, self.dropped / 256)
        count = features.numel()
        words = torch.empty(-(-count // 8), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.uint8)[:count].as_strided(features.shape, features.stride())
        kept = draws.to(features.dtype).ge_(self.dropped)  # Booleans would convert slowly.
        return features * kept.mul_(256 / (256 - self.dropped))


def paper_network(paper: PaperNetwork) -> nn.Sequential:
    """Blocks of 5×5 convolution, ReLU, batch norm and dropout, with no pooling."""
    layers: list[nn.Module] = []
    for before, after in zip((3, *paper.filters), paper.filters, strict=False):
        layers += [
            nn.Conv2d(before, after, 5, padding=2),
            nn.ReLU(inplace=True),
            nn.BatchNorm2d(after, eps=1e-3, momentum=0.01),  # Keras's defaults.
            ByteDropout(paper.dropout),
        ]
    return nn.Sequential(*layers)


def initialise_like_keras(module: nn.Module) -> None:
    if isinstance(module, nn.Conv2d | nn.Linear):
        nn.init.xavier_uniform_(module.weight)
        if module.bias is not None:
            nn.init.zeros_(module.bias)
