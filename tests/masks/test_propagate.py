import numpy as np
import pytest
from PIL import Image

from jcnn import config
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.loader import Loader
from jcnn.device import choose_device
from jcnn.intake.convert import convert
from jcnn.masks.propagate import propagate
from jcnn.masks.shortcut_patches import mark_shortcut_patches
from jcnn.planning.make import make_plan
from tests import toy


def overlap(first, second):
    return np.mean((first & second).sum((1, 2)) / (first | second).sum((1, 2)))


def test_test_images_get_good_masks_and_the_reported_quality_is_true(biased):
    rows = selection.split_rows(biased.dataset, "test")
    iou = overlap(biased.evidence.masks(rows)[:, 0], biased.dataset.images(rows).min(3) == 255)
    assert iou > 0.7
    assert biased.evidence.summary.quality.iou == pytest.approx(iou, abs=0.15)


def test_drawn_masks_win_and_survive_saving(biased, tmp_path):
    biased.evidence.save(tmp_path / "masks")
    rows = np.flatnonzero(selection.has_drawn_mask(biased.dataset))
    assert len(rows) == 8
    loaded = Evidence.load(tmp_path / "masks")
    assert np.array_equal(loaded.masks(rows)[:, :1], biased.dataset.masks(rows))


def test_held_out_and_unselected_masks_teach_nothing(biased, tmp_path):
    """Wrong masks on every held-out image, and none of them changes an estimate."""
    toy.write(tmp_path)
    before = toy.dataset(tmp_path)
    held_out = before.manifest["split"] != "train"
    for name in before.manifest["image"][held_out]:
        wrong = np.tri(toy.SIDE, dtype=np.uint8) * 255
        Image.fromarray(wrong).save(tmp_path / "masks" / name.split("/")[1])
    evidence = toy.masks(toy.dataset(tmp_path))
    assert evidence.drawn[held_out].all()
    assert np.array_equal(
        *(one.masks(np.flatnonzero(~held_out)) for one in (evidence, biased.evidence))
    )

    none = toy.masks(toy.dataset(tmp_path), data__mask_count=0)
    assert not none.located()[~held_out].any()


def test_only_a_class_that_the_plan_calls_empty_gets_no_estimates(tmp_path):
    toy.write(tmp_path, ("cross", "disc", "ok"), count=30)
    for mask in (tmp_path / "masks").glob("cross*"):
        mask.unlink()
    dataset = toy.dataset(tmp_path, data__no_evidence=["ok"])
    evidence = toy.masks(dataset, data__no_evidence=["ok"])
    assert (evidence.summary.no_evidence, evidence.summary.undrawn_classes) == (["ok"], ["cross"])
    assert np.array_equal(evidence.located()[:, 0], ~dataset.targets[:, 2])


def test_a_class_whose_masks_were_set_aside_still_has_evidence(biased):
    summary = toy.masks(biased.dataset, data__mask_count=1).summary
    assert (summary.no_evidence, len(summary.undrawn_classes), summary.quality) == ([], 1, None)


def test_a_mark_is_a_shortcut_patch_and_the_plain_context_is_not(tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "masks").mkdir()
    for label, colour in (("a", (255, 0, 0)), ("b", (0, 0, 255))):
        (tmp_path / "images" / label).mkdir(parents=True)
        for number in range(150):
            pixels = rng.integers(80, 160, (64, 64, 3), np.uint8)
            pixels[6:12, 6:12] = colour
            Image.fromarray(pixels).save(tmp_path / "images" / label / f"{label}{number}.png")
    dataset = toy.dataset(tmp_path, data__annotations=[]).at((64, 64))
    evidence = Evidence.empty(len(dataset), 1, dataset.size)
    loader = Loader(dataset, evidence, choose_device("cpu"))
    mark_shortcut_patches(loader, selection.split_rows(dataset, "train"), seed=0)
    marks = evidence.masks(selection.split_rows(dataset, "test"))[:, -1]
    assert marks[:, 6:12, 6:12].mean() > 0.95
    assert marks[:, 32:].mean() < 0.1


def test_ten_real_trimaps_outline_other_pets(shared, tmp_path):
    pets = shared / "data/pets_original"
    names = sorted(path.name for path in (pets / "images").glob("*.jpg"))
    labels = [f"{name},{'cat' if name[0].isupper() else 'dog'}" for name in names]
    (tmp_path / "labels.csv").write_text("\n".join(["image,label", *labels]))
    settings = config.load(
        overrides={
            "data.images": str(pets / "images"),
            "data.annotations": [str(pets / "annotations/trimaps")],
            "data.labels": str(tmp_path / "labels.csv"),
            "data.foreground": "1,3",
            "data.mask_count": 10,
            "model.pretrained": True,
        }
    )
    convert(settings, tmp_path / "dataset", tmp_path / "cache", tmp_path / "splits.csv")
    dataset = Dataset(tmp_path / "dataset", tmp_path / "cache")
    evidence = propagate(make_plan(settings, dataset).masks, dataset)
    rows = np.flatnonzero(selection.has_drawn_mask(dataset) & ~evidence.drawn)
    assert len(rows) > 10
    assert overlap(evidence.masks(rows)[:, 0], dataset.at(evidence.size).masks(rows)[:, 0]) > 0.75
