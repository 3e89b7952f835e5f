"""Test images with each model's heatmap, and images whose answer flips with the background."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from skimage.segmentation import find_boundaries
from torch import Tensor

from jcnn.data.batches import Source
from jcnn.data.selection import split_rows, strata
from jcnn.device import Device, to_pixels
from jcnn.evaluation.causal_share import in_turns
from jcnn.evaluation.evaluate import Evaluation, Result
from jcnn.explain.gradcam import grad_cam
from jcnn.models.classifier import Classifier
from jcnn.report.heatmaps import overlay

SHOWN = 6
SIDE = 256


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    caption: str
    right: bool | None = None


@dataclass(frozen=True)
class Card:
    name: str
    pictures: list[Picture]


def heatmap_cards(evaluation: Evaluation, *, right: bool) -> list[Card]:
    """Return cards for images that the guided model answered rightly, or wrongly."""
    source, results = evaluation.source, evaluation.results()
    places = np.flatnonzero((evaluation.guided.scores.right == 1) == right)
    # Take the classes in turn, each starting with images that the plain model got wrong.
    places = places[np.argsort(evaluation.baseline.scores.right[places], kind="stable")]
    kinds = strata(source.dataset.targets)[evaluation.rows[places]]
    cards = []
    for place in places[in_turns(kinds)][:SHOWN]:
        row = evaluation.rows[place]
        scenes = source.scenes(np.array([row]))
        image, mask = scenes.images[0], scenes.any_evidence()[0, 0]
        truth = evaluation.guided.model.spec.name(source.dataset.targets[row])
        pictures = [Picture(draw(image, mask), f"truth: {truth}")]
        for role, result in results.items():
            heat = _heat(result.model, scenes.images, result.answers[place], source.device)
            caption = f"{role}: {result.model.spec.name(result.answers[place])}"
            pictures.append(
                Picture(draw(image, mask, heat), caption, bool(result.scores.right[place] == 1))
            )
        cards.append(Card(source.dataset.manifest["image"][row], pictures))
    return cards


def heatmap_strip(model: Classifier, source: Source) -> Image.Image:
    """Return the true class's heatmaps side by side, on test images that no model has chosen."""
    dataset = source.dataset
    rows = split_rows(dataset, "test")
    rows = rows[in_turns(strata(dataset.targets)[rows])][:SHOWN]
    pictures = []
    for row in rows:
        scenes = source.scenes(np.array([row]))
        heat = _heat(model, scenes.images, dataset.targets[row], source.device)
        pictures.append(draw(scenes.images[0], scenes.any_evidence()[0, 0], heat))
    return Image.fromarray(np.hstack([np.asarray(picture) for picture in pictures]))


def flip_cards(evaluation: Evaluation, result: Result) -> list[Card]:
    dataset, name = evaluation.source.dataset, result.model.spec.name
    return [
        Card(
            dataset.manifest["image"][flip.row],
            [
                Picture(draw(flip.on_own), name(dataset.targets[flip.row]), right=True),
                Picture(draw(flip.on_other), name(flip.answer), right=False),
            ],
        )
        for flip in result.audit.flips
    ]


def draw(image: Tensor, mask: Tensor | None = None, heat: Tensor | None = None) -> Image.Image:
    """Draw an image (3, H, W) with a mask's outline and a heatmap in [0, 1] of any size."""
    picture = Image.fromarray(to_pixels(image[None])[0])
    scale = SIDE / (picture.width * picture.height) ** 0.5
    size = round(picture.width * scale), round(picture.height * scale)

    def resized(plane: Tensor) -> np.ndarray:
        layer = Image.fromarray(plane.float().cpu().numpy())
        return np.asarray(layer.resize(size, Image.Resampling.BILINEAR))

    picture = picture.resize(size, Image.Resampling.BICUBIC)
    pixels = np.array(picture if heat is None else overlay(picture, resized(heat)))
    if mask is not None:
        pixels[find_boundaries(resized(mask) > 0.5)] = (0, 230, 255)
    return Image.fromarray(pixels)


def _heat(model: Classifier, images: Tensor, answer: np.ndarray, device: Device) -> Tensor:
    with device.autocast():
        with torch.no_grad():
            features = model.backbone(images)[-1]
        output = model.head(features)
    return grad_cam(output, device.upload(answer[None])).detach()[0, 0]
