"""Slide templates over whole pictures, by way of the Fourier transform."""

import numpy as np
import torch
from torch import Tensor

from jcnn.progress import track
from jcnn.shortcuts.scan import patterns
from jcnn.shortcuts.scan.views import OneScale

SIZE_STEP = 32  # So that a few sizes of transform serve all pictures.


def match(view: OneScale, templates: list[Tensor], rows: np.ndarray) -> np.ndarray:
    """Return each template's best match in each picture, (rows, templates, 5).

    A match is its score, and then its top, left, bottom and right in the view's pixels.
    """
    extents = np.array([template.shape[1:] for template in templates])
    padded = -(-np.maximum(view.sizes[rows], extents.max(0)) // SIZE_STEP) * SIZE_STEP
    found = np.zeros((len(rows), len(templates), 5))
    size, spectra = [0, 0], []
    for at in track(np.lexsort(padded.T), "Looking for marks", len(rows)):
        if padded[at].tolist() != size:
            size = padded[at].tolist()
            spectra = [torch.fft.rfft2(template, size).conj_physical() for template in templates]
        spectrum = torch.fft.rfft2(patterns.describe(view.picture(rows[at])), size)
        maps = np.stack(
            [torch.fft.irfft2((spectrum * one).sum(0), size).ravel() for one in spectra]
        )
        starts = np.column_stack(np.divmod(maps.argmax(1), size[1]))
        # The transform wraps round, so a window that starts before the picture comes last.
        starts -= size * (starts + extents / 2 > size)
        found[at] = np.column_stack([maps.max(1), starts, starts + extents])
    return found
