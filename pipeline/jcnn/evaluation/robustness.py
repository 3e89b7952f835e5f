"""Accuracy and maps on backgrounds and in light that training never saw (the paper's §4.7)."""

from collections.abc import Iterator

import numpy as np
import skimage.data
import torch
from PIL import Image, ImageOps
from torch import Tensor

from jcnn.data import selection, swap
from jcnn.data.loader import Loader
from jcnn.data.swap import Scenes
from jcnn.device import to_unit_range
from jcnn.intervals import rounded
from jcnn.models.classifier import Classifier, is_right

BACKGROUNDS = ("gravel", "coffee", "rocket", "hubble_deep_field", "page")  # Ship with skimage.
BRIGHTNESS = (0.5, 1.5)
MOST_IMAGES = 300


def measure_robustness(model: Classifier, loader: Loader) -> dict[str, float | None]:
    """Return the accuracy and the in-mask share of test images, unchanged and changed."""
    dataset, device = loader.dataset, loader.device
    device.place(model)
    rows = selection.split_rows(dataset, "test")
    rows = np.random.default_rng(0).permutation(rows[loader.located[rows]])[:MOST_IMAGES]
    pictures = (Image.fromarray(getattr(skimage.data, name)()) for name in BACKGROUNDS)
    fitted = [ImageOps.fit(picture.convert("RGB"), dataset.size[::-1]) for picture in pictures]
    backgrounds = to_unit_range(device.upload(np.array(fitted)))
    margin = float(np.mean(loader.evidence.summary.margins))

    def views(scenes: Scenes) -> Iterator[tuple[str, Tensor]]:
        kept = swap.kept_region(scenes, margin)
        yield "unchanged", scenes.images
        yield from (("new_background", swap.paste(scenes.images, kept, b)) for b in backgrounds)
        yield from (("brightness", (scenes.images * gain).clamp(max=1)) for gain in BRIGHTNESS)

    found: dict[str, list[Tensor]] = {
        f"{view}_{figure}": []
        for view in ("unchanged", "new_background", "brightness")
        for figure in ("accuracy", "in_mask_share")
    }
    for batch in loader.chunks(rows):
        scenes, targets = loader.scenes(batch), device.upload(dataset.targets[batch])
        for view, images in views(scenes):
            output = model.infer(images, device)
            answers = model.decide(model.probabilities(output.logits))
            found[f"{view}_accuracy"].append(
                is_right(answers, targets, multilabel=dataset.multilabel)
            )
            share = 1 - model.mask_loss(output.maps, scenes.evidence, targets)
            found[f"{view}_in_mask_share"].append(share.expand(len(batch)))
    return {k: rounded(float(torch.cat(v).mean()) if v else None) for k, v in found.items()}
