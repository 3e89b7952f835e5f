"""Test images with each model's heatmap, and images whose answer flips with the background."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import maximum_filter
from skimage.segmentation import find_boundaries

from jcnn.data.dataset import Dataset
from jcnn.data.loader import Loader
from jcnn.data.selection import in_turns, split_rows, strata
from jcnn.device import to_pixels
from jcnn.evaluation.evaluate import Evaluation
from jcnn.explain.gradcam import input_heat
from jcnn.models.classifier import Classifier
from jcnn.report.heatmaps import overlay
from jcnn.shortcuts.audit import Flip

SHOWN = 6
SIDE = 256
OUTLINE = (0, 230, 255)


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
    loader, results = evaluation.loader, evaluation.results()
    places = np.flatnonzero((evaluation.guided.scores.right == 1) == right)
    # Take the classes in turn, each starting with images that the baseline model got wrong.
    places = places[np.argsort(evaluation.baseline.scores.right[places], kind="stable")]
    kinds = strata(loader.dataset.targets)[evaluation.rows[places]]
    cards = []
    for place in places[in_turns(kinds)][:SHOWN]:
        row = evaluation.rows[place]
        pixels, mask = pixels_and_mask(loader, row)
        truth = evaluation.guided.model.spec.name(loader.dataset.targets[row])
        pictures = [Picture(draw(pixels, mask), f"truth: {truth}")]
        for role, result in results.items():
            heat = input_heat(result.model, pixels, loader.device, result.answers[place])
            caption = f"{role}: {result.model.spec.name(result.answers[place])}"
            pictures.append(
                Picture(draw(pixels, mask, heat), caption, bool(result.scores.right[place] == 1))
            )
        cards.append(Card(loader.dataset.manifest["image"][row], pictures))
    return cards


def heatmap_strip(model: Classifier, loader: Loader) -> Image.Image:
    """Return the true class's heatmaps side by side, on test images that no model has chosen."""
    dataset = loader.dataset
    rows = split_rows(dataset, "test")
    rows = rows[in_turns(strata(dataset.targets)[rows])][:SHOWN]
    pictures = []
    for row in rows:
        pixels, mask = pixels_and_mask(loader, row)
        heat = input_heat(model, pixels, loader.device, dataset.targets[row])
        pictures.append(draw(pixels, mask, heat))
    return Image.fromarray(np.hstack([np.asarray(picture) for picture in pictures]))


def flip_cards(flips: Sequence[Flip], dataset: Dataset) -> list[Card]:
    def name(answer: np.ndarray) -> str:
        return ";".join(np.array(dataset.classes)[answer]) or "none of these"

    cards = []
    for flip in flips:
        on_own, on_other = map(draw, to_pixels(torch.stack([flip.on_own, flip.on_other])))
        pictures = [
            Picture(on_own, name(dataset.targets[flip.row]), right=True),
            Picture(on_other, name(flip.answer), right=False),
        ]
        cards.append(Card(dataset.manifest["image"][flip.row], pictures))
    return cards


def draw(
    pixels: np.ndarray,
    mask: np.ndarray | None = None,
    heat: np.ndarray | None = None,
    boldness: int = 1,
) -> Image.Image:
    """Draw an image (H, W, 3) at the gallery's size, with a mask's outline and a heatmap."""
    picture = Image.fromarray(pixels)
    scale = SIDE / (picture.width * picture.height) ** 0.5
    size = round(picture.width * scale), round(picture.height * scale)

    def resized(plane: np.ndarray) -> np.ndarray:
        layer = Image.fromarray(plane.astype(np.float32))
        return np.asarray(layer.resize(size, Image.Resampling.BILINEAR))

    picture = picture.resize(size, Image.Resampling.BICUBIC)
    shown = np.array(picture if heat is None else overlay(picture, resized(heat)))
    if mask is not None:
        shown[maximum_filter(find_boundaries(resized(mask) > 0.5), boldness)] = OUTLINE
    return Image.fromarray(shown)


def pixels_and_mask(loader: Loader, row: int) -> tuple[np.ndarray, np.ndarray]:
    scenes = loader.scenes(np.array([row]))
    return to_pixels(scenes.images)[0], scenes.any_evidence()[0, 0].cpu().numpy()
