"""A frozen vision transformer that can be shown some of an image's patches and not the others."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from jcnn.device import autocast_precision, int8_is_on, without_autocast
from jcnn.models.backbones import create_timm_model, describe
from jcnn.models.int8 import allow_int8
from jcnn.plan import Encoder

STORED = torch.bfloat16  # Halves a model folder. Weights are rounded before any feature is taken.


class FrozenViT(nn.Module):
    """Maps (batch, 3, H, W) in [0, 1] to (batch, 1 + patches, channels), each of length 1.

    The first token is the class token. Without `pretrained`, the weights are yet to be assigned.

    Attributes:
        spec: Builds the same network again, with no folder.
        size: Of the input in pixels. Images of another size are resized to it.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, spec: Encoder, *, pretrained: bool) -> None:
        super().__init__()
        options = {"num_classes": 0, "dynamic_img_size": False, "weight_init": "skip"}
        architecture, model_args = describe(spec.backbone, spec.model_args)
        name = spec.backbone if pretrained else architecture  # A folder would give its weights.
        with torch.device("cpu" if pretrained else "meta"):
            network = create_timm_model(name, pretrained, model_args | options)
            patch = network.patch_embed.patch_size
            self.size = spec.grid[0] * patch[0], spec.grid[1] * patch[1]
            network.set_input_size(self.size)
        self._read = [max(1, round(depth * len(network.blocks))) for depth in spec.depths]
        network.blocks, network.attn_pool = network.blocks[: max(self._read)], None
        if spec.int8:
            allow_int8(network.blocks)
        self.network: Any = network.requires_grad_(False).to(STORED).eval()
        self.spec = spec.model_copy(update={"backbone": architecture, "model_args": model_args})
        self.channels = network.embed_dim * len(self._read)
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(network.pretrained_cfg[name]).view(3, 1, 1))

    def forward(self, images: Tensor, kept: Tensor | None = None) -> Tensor:
        """`kept`, (batch, count), numbers the patches that enter the first block."""
        if images.shape[2:] != self.size:
            images = _shrink(images, self.size)
        network, precision = self.network, self._follow_autocast(images)
        with without_autocast(images):
            tokens = network.patch_embed(((images - self.mean) / self.std).to(precision))
            tokens, prefix = network._pos_embed(tokens), network.num_prefix_tokens
            if kept is not None:
                index = kept[..., None].expand(-1, -1, tokens.shape[2])
                tokens = torch.cat([tokens[:, :prefix], tokens[:, prefix:].gather(1, index)], 1)
            tokens, parts = network.norm_pre(tokens), []
            for depth, block in enumerate(network.blocks, start=1):
                tokens = block(tokens)
                if depth in self._read:
                    normed = network.norm(tokens).float()
                    summary = normed[:, :1] if network.has_class_token else normed.mean(1, True)
                    parts += [torch.cat([summary, normed[:, prefix:]], 1)] * self._read.count(depth)
        unit = [functional.normalize(part, dim=2) for part in parts]
        return torch.cat(unit, 2) / len(unit) ** 0.5

    def train(self, mode: bool = True) -> "FrozenViT":
        return super().train(False)

    def stored_weights(self) -> Mapping[str, Tensor]:
        weights = self.network.state_dict()
        return {name: value.to("cpu", STORED).contiguous() for name, value in weights.items()}

    def _follow_autocast(self, images: Tensor) -> torch.dtype:
        """Convert the weights once. Autocast itself would convert them at every call."""
        precision = autocast_precision(images)
        if self.spec.int8:  # On such CPUs, plain bf16 products beat the fused kernel twofold.
            for block in self.network.blocks:
                getattr(block, "attn", block).fused_attn = not (
                    int8_is_on() and precision == torch.bfloat16
                )
        if self.network.patch_embed.proj.weight.dtype != precision:
            with torch.inference_mode(False):
                self.network.to(precision)
        return precision


def _shrink(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize without aliasing, by steps that ONNX has."""
    if (factor := min(images.shape[2] // size[0], images.shape[3] // size[1])) > 1:
        images = functional.avg_pool2d(images, factor)
    return functional.interpolate(images, size, mode="bilinear")
