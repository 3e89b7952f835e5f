"""Frozen linear layers that multiply in 8-bit integers, at twice bf16's rate on a CPU with VNNI.

Each token and each output has a scale of its own. So nothing is calibrated, and an answer does not
depend on the other images of its batch. ONNX Runtime's dynamic mode has one scale for a whole
batch, which DINOv2's few huge activations ruin.
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from jcnn.device import int8_is_on

GELU_FLOOR = -0.17  # Just below GELU's least value.


class Int8Linear(nn.Linear):
    """Stores a layer's own weights, and uses them wherever int8 is off or a gradient is needed.

    Args:
        floor: A bound below the inputs. Without one, half the levels go to negative values.
    """

    def __init__(self, layer: nn.Linear, floor: float | None) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias, self.floor = layer.weight, layer.bias, floor

    def forward(self, tokens: Tensor) -> Tensor:
        if tokens.requires_grad or not int8_is_on():
            return super().forward(tokens)
        packed, scales, offsets, bias = self._packed
        rows = tokens.flatten(0, -2)
        if self.floor is None:
            gains = 126 / rows.abs().amax(1, keepdim=True).clamp_(min=1e-3)
            levels = (rows * gains).round_().add_(128)
        else:
            levels = rows - self.floor
            gains = 252 / levels.amax(1, keepdim=True).clamp_(min=1e-3)
            levels.mul_(gains).round_()
        sums = torch.ops.onednn.qlinear_pointwise(
            *(levels.byte(), 1.0, 0),
            *(packed, scales, torch.zeros_like(scales, dtype=torch.long), offsets),
            *(1.0, 0, rows.dtype, "none", [], ""),
        )
        return sums.mul_(1 / gains).add_(bias.to(sums)).unflatten(0, tokens.shape[:-1])

    @cached_property
    def _packed(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """oneDNN wants unsigned inputs. What shifting them adds is taken off again by a bias."""
        weight = self.weight.detach().float()
        scales = weight.abs().amax(1).clamp(min=1e-12) / 127
        levels = (weight / scales[:, None]).round_()
        totals = levels.sum(1) * scales
        bias = torch.zeros_like(totals) if self.bias is None else self.bias.detach().float()
        offsets = -128 * totals * (self.floor is None)
        packed = torch.ops.onednn.qlinear_prepack(levels.char(), None)
        return packed, scales, offsets, bias + (self.floor or 0) * totals

    def __getstate__(self) -> dict[str, Any]:
        """Packed weights cannot be copied or sent."""
        return {name: value for name, value in super().__getstate__().items() if name != "_packed"}


def allow_int8(blocks: nn.Module) -> None:
    """Replace the linear layers of a timm transformer's blocks."""
    for parent in list(blocks.modules()):
        parts = dict(parent.named_children())
        follows_gelu = "GELU" in type(parts.get("act")).__name__ and (
            type(parent).__name__ == "Mlp" and isinstance(parts["norm"], nn.Identity)
        )
        for name, layer in parts.items():
            if isinstance(layer, nn.Linear):
                floor = GELU_FLOOR if follows_gelu and name == "fc2" else None
                parent.register_module(name, Int8Linear(layer, floor))
