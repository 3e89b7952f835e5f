"""Classify image files, read exactly as training read them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from jcnn.device import choose_device, images_a_batch, to_unit_range
from jcnn.errors import DataError
from jcnn.intake.photos import read_fitted
from jcnn.models.classifier import Classifier


def predict(
    model: Classifier,
    paths: Sequence[str | Path],
    *,
    on_unreadable: Callable[[DataError], None] | None = None,
) -> pd.DataFrame:
    """Return a row an image, with the columns `image`, `label` and `p_<class>`.

    The model is moved to the best device. A multi-label answer is joined with semicolons.

    Args:
        paths: Image files, or folders of them.
        on_unreadable: Takes the error of each file that cannot be read, in place of raising it.
    """
    device, spec = choose_device(), model.spec
    device.place(model.eval())

    def readable() -> Iterator[tuple[str, np.ndarray]]:
        for name, pixels in read_fitted([Path(path) for path in paths], spec.size, spec.grey_scale):
            if not isinstance(pixels, DataError):
                yield name, pixels
            elif on_unreadable:
                on_unreadable(pixels)
            else:
                raise pixels

    classes, stream = model.spec.classes, readable()
    names: list[str] = []
    parts = [torch.empty(0, len(classes))]
    while batch := list(islice(stream, images_a_batch(model.spec.size))):
        images = to_unit_range(device.upload(np.stack([pixels for _, pixels in batch])))
        parts.append(model.probabilities(model.infer(images, device).logits).cpu())
        names += [name for name, _ in batch]
    probabilities = torch.cat(parts)
    labels = [model.spec.name(answer) for answer in model.decide(probabilities).numpy()]
    columns = {
        f"p_{name}": scores for name, scores in zip(classes, probabilities.T.numpy(), strict=True)
    }
    return pd.DataFrame({"image": names, "label": labels, **columns})
