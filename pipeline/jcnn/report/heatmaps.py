"""Pictures of attributions: a map over its image, and the ACE curves of regions."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from jcnn.errors import SettingsError
from jcnn.explain.causal import Effects
from jcnn.report.charts import tidy

AGAINST = (40, 150, 255)
STRONGEST = 5


def overlay(picture: Image.Image, heat: np.ndarray) -> Image.Image:
    """Lay a map over a picture of its size: positive values glow, and negative ones are blue."""
    # A few extreme pixels would leave the rest of a gradient map dark.
    top = np.quantile(np.abs(heat), 0.998) or np.abs(heat).max() or 1
    scaled = (heat / top).clip(-1, 1)
    glow = Image.fromarray(colormaps["inferno"](scaled.clip(0), bytes=True)[..., :3])
    glow.paste(AGAINST, mask=Image.fromarray((-255 * scaled.clip(max=0)).astype(np.uint8)))
    return Image.blend(picture.convert("L").convert("RGB"), glow, 0.6)


def plot_curves(effects: Effects, image: Tensor, regions: Sequence[int] | None = None) -> Figure:
    """Draw the ACE curves of regions, beside an image (channels, H, W) that shows where they are.

    Args:
        regions: Numbers from `effects.regions`. By default, the five with the largest A-ACE.
    """
    count = len(effects.expectations)
    chosen = np.argsort(-effects.a_ace)[:STRONGEST].tolist() if regions is None else regions
    if any(not 0 <= region < count for region in chosen):
        raise SettingsError(f"The regions are numbered from 0 to {count - 1}, not {list(chosen)}.")
    figure = Figure(figsize=(9, 3.4), dpi=120, layout="constrained")
    where, curves = figure.subplots(1, 2, width_ratios=(2, 3))
    where.imshow(image.detach().float().mean(0).cpu().numpy(), cmap="grey")
    where.axis("off")
    coloured = effects.levels.ndim == 2
    places = np.arange(len(effects.levels)) if coloured else effects.levels
    for region in chosen:
        label = f"{region}: A-ACE {effects.a_ace[region]:.2g}"
        (line,) = curves.plot(places, effects.curves[region], ".-", label=label)
        members = np.pad(effects.regions == region, 1)
        x, y = (np.arange(length) - 1 for length in members.shape[::-1])
        where.contour(x, y, members, [0.5], colors=line.get_color())
    curves.axhline(0, color="grey", linewidth=0.5)
    tidy(curves).set(xlabel="What the region is set to", ylabel="ACE")
    if coloured:
        swatches = curves.set_xticks(places, ["■"] * len(places), fontsize=20)
        for swatch, colour in zip(swatches, effects.levels, strict=True):
            swatch.label1.set_color(np.interp(colour, effects.span, (0, 1)))
    curves.legend(title="Region", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
