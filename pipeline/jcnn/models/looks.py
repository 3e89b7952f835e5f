"""The frozen part of a model: from an image to tokens that can be cached.

Every look returns (batch, 1 + cells, channels): a summary of the image, then the cells of a grid
that lies over the whole image, row by row.
"""

import hashlib
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

from jcnn import files, plan
from jcnn.device import without_autocast
from jcnn.models.edges import sharpen
from jcnn.models.probe import Probe, log_odds
from jcnn.models.vit import STORED, FrozenViT
from jcnn.versions import library_versions

VERSION = 1  # Raise it when the same weights would give other tokens.
STRAY_SHARE = 0.005  # Of a mask, at each side. A speck far away must not shrink the object.
OUTLINE_ROOM = 1.25  # The patches that an object touches, for each that it would fill.


class Look(nn.Module):
    """The base of all looks.

    Attributes:
        first: The look whose tokens this one starts from. `forward` takes them if they are known.
    """

    spec: plan.Look
    first: "WholeLook | None"
    grid: tuple[int, int]
    channels: int

    @property
    def encoder(self) -> plan.Encoder:
        """The last transformer that sees the image."""
        return [part for part in self.modules() if isinstance(part, FrozenViT)][-1].spec

    @cached_property
    def identity(self) -> str:
        """A hash of all that decides the tokens."""
        digest = hashlib.sha256()
        for name, value in self.state_dict().items():
            stored = value.to(STORED) if ".network." in f".{name}" else value
            digest.update(stored.cpu().flatten().view(torch.uint8).numpy())
        facts = [VERSION, self.spec.model_dump(mode="json"), library_versions()]
        return files.hash_value([*facts, digest.hexdigest()])


class WholeLook(Look):
    def __init__(self, spec: plan.WholeLook, *, pretrained: bool) -> None:
        super().__init__()
        self.first, self.vit = None, FrozenViT(spec.encoder, pretrained=pretrained)
        self.spec: plan.WholeLook = spec.model_copy(update={"encoder": self.vit.spec})
        self.grid = spec.encoder.grid[0] // spec.merge, spec.encoder.grid[1] // spec.merge
        self.channels = self.vit.channels

    def forward(self, images: Tensor, first: None = None) -> Tensor:
        tokens, merge = self.vit(images), self.spec.merge
        summary, patches = tokens[:, :1], tokens[:, 1:]
        if self.spec.summary == "peak":
            summary = patches.amax(1, keepdim=True)
        squares = patches.unflatten(1, (self.grid[0], merge, self.grid[1], merge))
        return torch.cat([summary, squares.mean((2, 4)).flatten(1, 2)], 1)


class ScoredLook(Look):
    """Its channels are each class's log-odds at a patch."""

    first: WholeLook

    def __init__(self, spec: plan.ScoredLook, classes: int, *, pretrained: bool) -> None:
        super().__init__()
        self.first = WholeLook(spec.first, pretrained=pretrained)
        self.probe = Probe(self.first.channels, classes + 1, whitened=True)
        self.spec = spec.model_copy(update={"first": self.first.spec})
        self.grid, self.channels = self.first.grid, classes

    def forward(self, images: Tensor, first: Tensor | None = None) -> Tensor:
        return log_odds(self.probe(self.first(images) if first is None else first))


class SecondLook(Look):
    """Finds the object, enlarges it to a fixed number of patches, and drops all the others."""

    first: WholeLook

    def __init__(self, spec: plan.SecondLook, planes: int, *, pretrained: bool) -> None:
        super().__init__()
        self.first = WholeLook(spec.first, pretrained=pretrained)
        self.probe = Probe(self.first.channels, planes, whitened=False)
        self.vit = FrozenViT(spec.encoder, pretrained=pretrained)
        self.spec: plan.SecondLook = spec.model_copy(
            update={"first": self.first.spec, "encoder": self.vit.spec}
        )
        self.grid = self.first.grid[0] // 2, self.first.grid[1] // 2
        self.channels = self.vit.channels

    def forward(self, images: Tensor, first: Tensor | None = None) -> Tensor:
        with torch.no_grad():
            tokens = self.first(images) if first is None else first
        with without_autocast(images):
            with torch.no_grad():
                found = locate(self.probe, tokens, self.first.grid, images).amax(1, keepdim=True)
                mask = (found >= found.amax((2, 3), keepdim=True) / 2).float()
                centre, extent = self._window(mask)
            crop, inside = self._enlarge(images, mask, centre, extent)
            shares, kept = self._fullest_patches(inside)
        tokens = self.vit(crop, kept)
        with without_autocast(images):
            cells = self._spread(kept, shares, centre, extent) @ tokens[:, 1:]
        return torch.cat([tokens[:, :1], cells], 1)

    def _window(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return a square's centre and extent, each (batch, 2), as shares of height and width."""
        area = mask.sum((1, 2, 3))[:, None]
        totals = [mask.sum((1, across)).cumsum(1) / area for across in (3, 2)]
        start = torch.stack([(total < STRAY_SHARE).sum(1) for total in totals], 1)
        end = torch.stack([(total < 1 - STRAY_SHARE).sum(1) + 1 for total in totals], 1)
        patch = (area * OUTLINE_ROOM / self.spec.patches).sqrt()
        longest = (end - start).amax(1, keepdim=True) * 1.05
        side = torch.maximum(longest, self.spec.encoder.grid[0] * patch)
        size = mask.new_tensor(mask.shape[2:])
        return (start + end) / 2 / size, side / size

    def _enlarge(
        self, images: Tensor, mask: Tensor, centre: Tensor, extent: Tensor
    ) -> tuple[Tensor, Tensor]:
        steps = [(torch.arange(n, device=mask.device) + 0.5) / n - 0.5 for n in self.vit.size]
        y, x = (2 * (centre[:, [i]] + extent[:, [i]] * steps[i]) - 1 for i in (0, 1))
        places = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), 3)
        # A slightly wider, soft edge spares thin parts, such as a beak.
        soft = functional.avg_pool2d(functional.max_pool2d(mask, 5, 1, 2), 5, 1, 2)
        sampled = functional.grid_sample(torch.cat([images, soft], 1), places, align_corners=False)
        crop, inside = sampled[:, :3], sampled[:, 3:].detach()
        return (torch.lerp(self.vit.mean, crop, inside) if self.spec.blank else crop), inside

    def _fullest_patches(self, inside: Tensor) -> tuple[Tensor, Tensor]:
        """Return the object's share of the patches to keep, and their numbers."""
        grid = self.spec.encoder.grid
        shares = functional.avg_pool2d(
            inside, (inside.shape[2] // grid[0], inside.shape[3] // grid[1])
        )
        # Spare places go to the object's neighbours. The last term leaves no tie to a runtime.
        nearby = functional.avg_pool2d(shares, 3, 1, 1) + functional.avg_pool2d(shares, 7, 1, 3) / 8
        order = torch.linspace(1e-3, 0, grid[0] * grid[1], device=inside.device)
        kept = ((shares + nearby / 8).flatten(1) + order).topk(self.spec.patches).indices
        return shares.flatten(1).gather(1, kept), kept

    def _spread(self, kept: Tensor, shares: Tensor, centre: Tensor, extent: Tensor) -> Tensor:
        """Return each patch's weight in each cell that it overlaps, (batch, cells, patches)."""
        side, overlaps = self.spec.encoder.grid[0], []
        for axis, place in enumerate((kept // side, kept % side)):
            length = extent[:, [axis]] / side
            start = (centre[:, [axis]] + length * (place - side / 2))[:, None]
            edges = torch.linspace(0, 1, self.grid[axis] + 1, device=kept.device)[:, None]
            low, high = (
                torch.maximum(start, edges[:-1]),
                torch.minimum(start + length[:, None], edges[1:]),
            )
            overlaps.append((high - low).clamp(min=0))
        weights = (overlaps[0][:, :, None] * overlaps[1][:, None]).flatten(1, 2) * shares[:, None]
        # The mean over the cells is then the mean over the object.
        return weights * (weights.shape[1] / weights.sum((1, 2), keepdim=True).clamp(min=1e-12))


def locate(probe: Probe, tokens: Tensor, grid: tuple[int, int], images: Tensor) -> Tensor:
    """Return the probability that a pixel shows the object, (batch, planes, H, W)."""
    return sharpen(probe(tokens[:, 1:]).mT.unflatten(2, grid).sigmoid(), images)


def create_look(spec: plan.Look, classes: int, *, multilabel: bool, pretrained: bool) -> Look:
    match spec:
        case plan.WholeLook():
            return WholeLook(spec, pretrained=pretrained)
        case plan.ScoredLook():
            return ScoredLook(spec, classes, pretrained=pretrained)
        case plan.SecondLook():
            return SecondLook(spec, classes if multilabel else 1, pretrained=pretrained)
