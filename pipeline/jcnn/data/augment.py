"""Random changes to a whole batch, on its device. Images and masks move together."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    degrees: float = 0.0
    zoom: float = 0.0  # The view is 1 ± this times the image's side.
    shift: float = 0.0  # As a share of the side.
    light: float = 0.0  # Brightness and contrast are multiplied by 1 ± this.
    mirror: bool = False

    def __call__(self, images: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """Change float images (batch, 3, H, W), and boolean masks (batch, K, H, W) with them."""
        if self == Augmentation():
            return images, masks
        count, _, height, width = images.shape
        turn, zoom, across, down, side, brightness, contrast = (
            torch.rand(7, count, device=images.device) * 2 - 1
        )
        angle, view = turn * math.radians(self.degrees), 1 + zoom * self.zoom
        cos, sin = view * angle.cos(), view * angle.sin()
        flip = torch.where(side < 0, -1, 1) if self.mirror else 1
        aspect = width / height  # Grid units differ by axis; without this a turn would shear.
        x_row = torch.stack([cos * flip, -sin / aspect, 2 * self.shift * across], 1)
        y_row = torch.stack([sin * flip * aspect, cos, 2 * self.shift * down], 1)
        grid = functional.affine_grid(
            torch.stack([x_row, y_row], 1), list(images.shape), align_corners=False
        )
        for axis, length in enumerate((width, height)):  # MPS lacks padding_mode="border".
            grid[..., axis].clamp_(1 / length - 1, 1 - 1 / length)
        moved = functional.grid_sample(torch.cat([images, masks], 1), grid, align_corners=False)
        images, masks = moved[:, :3], moved[:, 3:] >= 0.5
        if self.light:
            gain = 1 + self.light * brightness.view(-1, 1, 1, 1)
            slope = 1 + self.light * contrast.view(-1, 1, 1, 1)
            offset = images.mean((1, 2, 3), keepdim=True) * (gain - slope)
            images = torch.addcmul(offset, images, slope).clamp_(0, 1)
        return images, masks
