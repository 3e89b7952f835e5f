"""Images for a person to look through: errors, probable wrong labels and unsure masks."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from jcnn.data import selection
from jcnn.data.images import window
from jcnn.evaluation.evaluate import Evaluation
from jcnn.report import gallery

MOST_PICTURED, MOST_LISTED = 300, 5000  # predictions.csv has the rest.
DOUBTFUL, MOST_DOUBTS, MOST_MASKS = 0.5, 24, 12
SIDE = 112


class Item(NamedTuple):
    name: str
    caption: str
    picture: Image.Image | None


class Listing(NamedTuple):
    total: int
    items: list[Item]


def errors(evaluation: Evaluation, images: pd.DataFrame) -> Listing:
    """Return the guided model's wrong answers to test images, the most confident first."""
    wrong = images.iloc[evaluation.rows[evaluation.guided.scores.right < 1]]
    ranked = wrong.sort_values("confidence", ascending=False, kind="stable")
    captions = [
        f"{one.label or 'no label'}, answered {one.answer or 'none'} at {one.confidence:.0%}"
        for one in ranked.itertuples()
    ]
    return _listing(evaluation, ranked.index.to_numpy(), captions, MOST_LISTED)


def doubts(evaluation: Evaluation, images: pd.DataFrame) -> Listing:
    own = images.iloc[: len(evaluation.loader.dataset)]
    doubtful = own[(own["label_doubt"] > DOUBTFUL) & (own["suggested_label"] != own["label"])]
    ranked = doubtful.sort_values("label_doubt", ascending=False, kind="stable")
    captions = [
        f"{one.label or 'no label'}, looks like {one.suggested_label or 'none'}"
        for one in ranked.itertuples()
    ]
    return _listing(evaluation, ranked.index.to_numpy(), captions, MOST_DOUBTS)


def unsure_masks(evaluation: Evaluation) -> list[Item]:
    """Return the training images whose estimated masks are least sure, with their outlines."""
    loader, dataset = evaluation.loader, evaluation.loader.dataset
    rows = selection.split_rows(dataset, "train")
    rows = rows[(loader.located & ~loader.evidence.drawn)[rows]]
    return [
        Item(
            dataset.manifest["image"][row],
            evaluation.guided.model.spec.name(dataset.targets[row]),
            gallery.draw(*gallery.pixels_and_mask(loader, row)),
        )
        for row in rows[np.argsort(loader.evidence.confidence[rows], kind="stable")][:MOST_MASKS]
    ]


def _listing(evaluation: Evaluation, rows: np.ndarray, captions: list[str], most: int) -> Listing:
    dataset = evaluation.loader.dataset

    def thumbnail(row: int) -> Image.Image:
        pixels = dataset.images([row])[0][window(dataset.own_sizes[row].tolist(), dataset.size)]
        (picture := Image.fromarray(pixels)).thumbnail((SIDE, SIDE))
        return picture

    items = [
        Item(dataset.manifest["image"][row], text, thumbnail(row) if at < MOST_PICTURED else None)
        for at, (row, text) in enumerate(zip(rows[:most], captions, strict=False))
    ]
    return Listing(len(rows), items)
