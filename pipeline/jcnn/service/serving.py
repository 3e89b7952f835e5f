"""Answer a request that holds image files' bytes, exactly as `jcnn predict` answers the files."""

import base64
import binascii
import io
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from jcnn.data import images
from jcnn.device import Device
from jcnn.errors import DataError
from jcnn.evaluation.predict import classify
from jcnn.explain.gradcam import input_heat
from jcnn.intake.frames import read_header
from jcnn.intake.photos import read_fitted
from jcnn.models.classifier import Classifier
from jcnn.service.batcher import Batcher

MOST_IMAGES = 1000


def answer(batcher: Batcher, contents: list[bytes], *, heatmap: bool) -> pd.DataFrame:
    """Return a row an image, with the columns of `predict` and, on request, `heatmap`."""
    if len(contents) > MOST_IMAGES:
        raise DataError(f"A request may hold {MOST_IMAGES} images. Send the others in another.")
    model, device = batcher.model, batcher.device
    with tempfile.TemporaryDirectory() as folder:
        # Without a suffix, a file is read as what its content is.
        paths = [Path(folder, f"image {number}") for number in range(1, len(contents) + 1)]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(_decoded(content or b""))
        try:
            table = classify(model, device, paths, assess=batcher.assess).table()
        except DataError as error:
            raise DataError(str(error).replace(folder + os.sep, "")) from None
        if len(table) != len(paths):
            raise DataError("A file holds several slices. Send each slice as an image of its own.")
        if heatmap:
            table["heatmap"] = list(batcher.thread.map(partial(_heatmap, model, device), paths))
    del table["image"]
    return table


def _decoded(content: bytes) -> bytes:
    """MLflow leaves base64 as it is in its `inputs` and `instances` forms. No image looks so."""
    try:
        return base64.b64decode(content, validate=True)
    except binascii.Error:
        return content


def _heatmap(model: Classifier, device: Device, path: Path) -> str:
    """Return the answer's Grad-CAM as a grey PNG in base64, in the image's own proportions."""
    size = model.spec.size
    ((_, pixels),) = read_fitted(path, size, model.spec.grey_scale)
    heat = input_heat(model, np.asarray(pixels), device)
    grey = (255 * heat[images.window(read_header(path).size, size)]).round().astype(np.uint8)
    Image.fromarray(grey).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()
