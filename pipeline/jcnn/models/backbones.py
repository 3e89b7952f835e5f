"""From a name to a network that turns RGB in [0, 1] into feature maps."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from jcnn import files
from jcnn.errors import JcnnError, SettingsError, suggest
from jcnn.models.paper import paper_network
from jcnn.networks import PAPER_NETWORKS, SMALL


class Backbone(nn.Module):
    """Maps (batch, 3, height, width) in [0, 1] to one feature map a stage, finest first.

    Attributes:
        architecture, model_args: Build the same network again, with no weights or folder.
        channels: Of each map that `forward` returns.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, architecture: str, network: nn.Module, channels: list[int]) -> None:
        super().__init__()
        self.architecture, self.network, self.channels = architecture, network, channels
        self.model_args: dict[str, Any] = {}
        facts = getattr(network, "pretrained_cfg", {})
        for name, default in (("mean", 0.0), ("std", 1.0)):
            self.register_buffer(name, torch.tensor(facts.get(name, [default] * 3)).view(3, 1, 1))
        self._frozen_norms = False

    def forward(self, images: Tensor) -> list[Tensor]:
        images = ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        return self.network(images)

    def freeze(self, share: float, *, norms: bool) -> None:
        """Stop training the first `share` of the layers and, with `norms`, batch statistics."""
        layers = [layer for layer in self.network.modules() if list(layer.parameters(False))]
        for layer in layers[: round(share * len(layers))]:
            layer.requires_grad_(False)
        self._frozen_norms = norms

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        if self._frozen_norms:
            self.network.eval()
        return self


class Stages(nn.ModuleList):
    """Runs its members in turn, and returns the outputs of the chosen ones."""

    def __init__(self, stages: list[nn.Module], returned: tuple[int, ...]) -> None:
        super().__init__(stages)
        self.returned = returned

    def forward(self, features: Tensor) -> list[Tensor]:
        outputs = []
        for stage in self:
            features = stage(features)
            outputs.append(features)
        return [outputs[index] for index in self.returned]


def create_backbone(
    name: str,
    *,
    pretrained: bool,
    stages: tuple[int, ...] = (-1,),
    model_args: dict[str, Any] | None = None,
    final_norm: bool = True,
) -> Backbone:
    """Build `small`, a paper network, a timm model by name, or one from a timm model folder.

    Args:
        pretrained: Fetch a named timm model's weights. A folder's are always read.
        stages: Which stages' maps to return. The last has stride 8 in `small`, 32 in a ResNet.
        model_args: timm's, for a model that once came from a folder.
        final_norm: Read a transformer after its last norm. Models of formats 1 and 2 lack it.
    """
    if name in PAPER_NETWORKS:
        paper = PAPER_NETWORKS[name]
        return Backbone(name, Stages([paper_network(paper)], (0,)), [paper.filters[-1]])
    if name == SMALL:
        widths = (16, 32, 64)
        blocks = [
            convolution(3, 16, stride=2),
            nn.Sequential(convolution(16, 32, stride=2), convolution(32, 32)),
            nn.Sequential(convolution(32, 64, stride=2), convolution(64, 64), convolution(64, 64)),
        ]
        return Backbone(name, Stages(list(blocks), stages), [widths[index] for index in stages])
    architecture, model_args = describe(name, model_args or {})
    network = _feature_network(name, pretrained, stages, model_args, final_norm)
    backbone = Backbone(architecture, network, network.feature_info.channels())
    backbone.model_args = model_args
    return backbone


def convolution(before: int, after: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(before, after, 3, stride, padding=1, bias=False),
        nn.BatchNorm2d(after),
        nn.ReLU(inplace=True),
    )


def architecture_of(name: str) -> str:
    """Return the architecture that a name or folder stands for, without loading any weights."""
    if name == SMALL or name in PAPER_NETWORKS:
        return name
    if (config := Path(name, "config.json").expanduser()).is_file():
        return files.read_json(config).get("architecture", "")
    import timm  # Takes seconds, which the demo and the paper's networks need not spend.

    known = [*timm.list_models(), *timm.list_pretrained()]
    if name.removeprefix("timm/") not in known:
        raise SettingsError(
            f"The backbone {name} is neither a timm model nor a folder with config.json and "
            f"model.safetensors.{suggest(name, [*known, *PAPER_NETWORKS, SMALL])}"
        )
    return name.removeprefix("timm/")


def describe(name: str, model_args: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the timm name and arguments that build a folder's network without the folder."""
    if (config := Path(name, "config.json").expanduser()).is_file():
        model_args = files.read_json(config).get("model_args", {})
    return architecture_of(name), model_args


def create_timm_model(name: str, pretrained: bool, options: dict[str, Any]) -> Any:
    """A folder's weights are always read."""
    import timm

    source = architecture_of(name)
    if (folder := Path(name).expanduser()).is_dir():
        source, pretrained = f"local-dir:{folder}", True
    try:
        return timm.create_model(source, pretrained=pretrained, **options)
    except Exception as error:  # The hub's client, its transport and timm each have their own.
        raise JcnnError(
            f"The network {name} could not be loaded: {error}\nWithout access to huggingface.co, "
            "point model.backbone (or mask_backbone) at a folder, or set model.pretrained to false."
        ) from error


def _feature_network(
    name: str, pretrained: bool, stages: tuple[int, ...], options: dict[str, Any], final_norm: bool
) -> Any:
    import timm
    from timm.models._features import FeatureGetterNet

    facts = timm.get_pretrained_cfg(architecture_of(name))
    if facts is not None and facts.fixed_input_size:
        options = options | {"dynamic_img_size": True, "dynamic_img_pad": True}
    reading = {"features_only": True, "out_indices": stages}
    network = create_timm_model(name, pretrained, options | reading)
    if isinstance(network, FeatureGetterNet):
        if final_norm:  # timm has pruned it by now, and takes no option to keep it.
            whole = create_timm_model(name, pretrained, options)
            network = FeatureGetterNet(whole, stages, norm=True)
            network.pretrained_cfg = whole.pretrained_cfg
        network.norm = True
    with torch.no_grad():
        channels = _channels_of(network.eval())
    if channels != network.feature_info.channels():
        raise SettingsError(
            f"The backbone {name} gives no channel-first maps at any input size. "
            "Choose a convolutional network or a plain ViT."
        )
    return network.train()


def _channels_of(network: nn.Module) -> list[int] | None:
    try:
        return [maps.shape[1] for maps in network(torch.zeros(1, 3, 96, 64))]
    except (AssertionError, RuntimeError):
        return None
