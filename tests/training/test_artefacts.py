"""Marking the shortcut instead of the object."""

import json

import numpy as np
import pytest

import jcnn
from jcnn.errors import DataError
from tests import toy
from tests.folders import save

CLASSES = ("cross", "disc")


def photo(label, tagged, rng):
    """The class shows faintly in the whole picture's green. A red tag lies anywhere on it."""
    green = 110 + 22 * CLASSES.index(label) + rng.normal(0, 6)
    pixels = rng.normal(0, 12, (toy.SIDE, toy.SIDE, 3)) + np.array([100, green, 100])
    mark, (top, left) = np.zeros(pixels.shape[:2], bool), 4 * rng.integers(0, 6, 2)
    mark[top : top + 12, left : left + 12] = tagged
    pixels[mark] = 255, 0, 0
    return pixels.clip(0, 255).astype(np.uint8), mark


def write(folder, marks):
    """Every disc has a tag, and eight of the tags are marked."""
    rng = np.random.default_rng(0)
    for label, number in ((label, number) for label in CLASSES for number in range(100)):
        pixels, mark = photo(label, label == "disc", rng)
        save(folder / f"images/{label}/{label}{number}.png", pixels)
        if mark.any() and number < 8:
            save(folder / marks / f"{label}{number}.png", mark)
    places = {"data__annotations": [], "data__artefacts": [str(folder / marks)]}
    return places | {"data__near_copies": False}


@pytest.mark.parametrize("frozen_backbone", [True, False])
def test_a_marked_tag_is_found_everywhere_and_made_useless(tmp_path, frozen_backbone):
    changes = write(tmp_path, "tags") | {"train__epochs": 30}
    if frozen_backbone:
        changes["model__backbone"] = toy.transformer_folder(tmp_path / "vit")
    dataset, rng = toy.dataset(tmp_path, **changes), np.random.default_rng(1)
    evidence = toy.masks(dataset, **changes)
    assert np.mean(evidence.marked() == dataset.targets[:, 1]) > 0.95
    assert evidence.summary.sentences()[0].startswith("Artefacts are marked on")

    labels = list(CLASSES) * 50
    paths = [
        save(tmp_path / f"new/{number}.png", photo(label, label == "cross", rng)[0])
        for number, label in enumerate(labels)
    ]
    guided, plain = (
        np.mean(jcnn.predict(toy.train(dataset, masks, **changes), paths)["label"] == labels)
        for masks in (evidence, None)
    )
    assert plain < 0.3
    assert guided > 0.8


def test_marks_among_the_images_are_no_class_and_no_evidence(tmp_path):
    dataset = toy.dataset(tmp_path, **write(tmp_path, "images/tags"))
    assert dataset.classes == list(CLASSES)
    assert not dataset.masks(range(len(dataset))).any()
    assert dataset.of_artefacts().masks(range(len(dataset))).sum() == 8 * 12 * 12


def test_one_file_can_hold_the_objects_and_the_artefacts(tmp_path):
    write(tmp_path, "tags")
    coco = {
        "images": [{"id": 1, "file_name": "disc0.png", "height": 32, "width": 32}],
        "categories": [{"id": 1, "name": "disc"}, {"id": 2, "name": "ruler"}],
        "annotations": [
            {"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 20, 20]},
            {"id": 2, "image_id": 1, "category_id": 2, "bbox": [10, 10, 4, 4]},
        ],
    }
    (path := tmp_path / "coco.json").write_text(json.dumps(coco))
    changes = {"data__annotations": [str(path)], "data__artefacts": [str(path)]}
    dataset = toy.dataset(
        tmp_path, **changes, data__foreground="disc", data__artefact_foreground="ruler"
    )
    rows = range(len(dataset))
    assert (dataset.masks(rows).sum(), dataset.of_artefacts().masks(rows).sum()) == (400, 16)
    with pytest.raises(DataError, match=r"data\.artefact_foreground.*names rular.*ruler"):
        toy.dataset(tmp_path, **changes, data__artefact_foreground="rular")
