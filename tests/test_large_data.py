"""What a large data set does differently, on a toy set for which the limits are lowered."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from jcnn.data import packing, selection
from jcnn.data.features import use_store
from jcnn.device import choose_device
from jcnn.errors import DataError
from jcnn.evaluation import every_image as every
from jcnn.evaluation.evaluate import evaluate
from jcnn.models.vit import FrozenViT
from jcnn.planning import recipes
from jcnn.training.outputs import outputs
from tests import toy
from tests.folders import Project, photo, save
from tests.training.test_train import accuracy_when_misled


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(packing, "LARGE", 100)
    monkeypatch.setattr(packing, "MOST_PIXEL_BYTES", 0)
    monkeypatch.setattr(selection, "DETAILED", {"train": 40, "val": 10, "test": 30})
    monkeypatch.setattr(every, "MOST_TAUGHT", 100)
    for name in ("FEWEST_FITTED", "MOST_FITTED"):
        monkeypatch.setattr(recipes, name, 120)


def run(folder, changes):
    dataset = toy.dataset(folder)
    plan, evidence = toy.plan(dataset, **changes), toy.masks(dataset, **changes)
    guided, baseline = (toy.train(dataset, masks, **changes) for masks in (evidence, None))
    return evaluate(toy.settings(folder, **changes), plan, dataset, evidence, guided, baseline)


def test_a_sample_is_kept_in_full_and_every_image_is_answered(frozen, tmp_path, monkeypatch):
    result = run(toy.write(tmp_path, inked=True), frozen.changes)
    table = every.every_image(result)
    assert len(table) == 240
    assert np.mean(table["answer"] == table["label"]) > 0.95
    assert (result.baseline.audit.uses_shortcut, result.guided.audit.uses_shortcut) == (True, False)
    assert result.loader.located.sum() == 80
    assert "Training images: 120 of 180" in toy.report(result)
    assert not list(tmp_path.glob("cache/decoded*/images-*/*"))

    rng = np.random.default_rng(5)
    for number in range(4):
        save(tmp_path / f"images/cross/a{number}.png", toy.picture("cross", "cross", rng)[0])
    seen, forward = [], FrozenViT.forward
    monkeypatch.setattr(FrozenViT, "forward", lambda *a: seen.append(len(a[1])) or forward(*a))
    assert len(every.every_image(run(tmp_path, frozen.changes))) == 244
    assert 4 <= sum(seen) < 120  # A first run takes over a thousand.


def test_pooled_tokens_give_the_answers_that_whole_ones_do(frozen, tmp_path):
    dataset, device = frozen.dataset.at(frozen.evidence.size), choose_device("cpu")
    frozen.guided.save(tmp_path / "model")
    model, rows = type(frozen.guided).load(tmp_path / "model"), np.arange(0, 240, 7)
    whole = outputs(model, dataset, rows, device)
    use_store(model, tmp_path, device)
    torch.testing.assert_close(outputs(model, dataset, rows, device), whole, atol=0.1, rtol=0.05)


def test_fine_tuning_learns_from_all_images_as_it_decodes_them(tmp_path):
    dataset = toy.dataset(toy.write(tmp_path))
    evidence = toy.masks(dataset)
    assert evidence.located()[selection.split_rows(dataset, "train")].all()
    assert accuracy_when_misled(toy.train(dataset, evidence)) > 0.9
    save(tmp_path / "images/cross/cross0.png", np.zeros((32, 32), np.uint8))
    with pytest.raises(DataError, match=r"cross0\.png is missing or has changed"):
        dataset.images([0])


def test_copies_are_found_without_cached_previews(tmp_path):
    project = Project(tmp_path).add_classes(cat=60, dog=60)
    shutil.copy(project.images / "cat/cat0.png", project.images / "cat/same.png")
    save(project.images / "cat/again.jpg", photo("cat/cat1.png"), quality=95, subsampling=0)
    save(project.images / "cat/mirrored.png", photo("cat/cat2.png")[:, ::-1])
    assert project.convert().manifest["unit"].nunique() == 120


@pytest.mark.parametrize("even", [True, False])
def test_a_sample_has_every_label_among_blank_images_and_many_groups(even):
    rng = np.random.default_rng(0)
    targets = rng.random((20_000, 30)) < np.geomspace(0.001, 0.3, 30)
    targets[::2] = False
    table = pd.DataFrame({"group": rng.integers(3_000, size=20_000), "annotation": "none"})
    lots = rng.permutation(20_000)
    dataset = SimpleNamespace(targets=targets, manifest=table, lots=lambda: lots)
    counts = targets[selection.sample(dataset, np.arange(20_000), 1_000, even=even)].sum(0)
    assert counts.min() >= (targets.sum(0).min() if even else 1)
    assert even or counts[-1] == pytest.approx(150, abs=30)


def test_a_sample_keeps_a_rare_class_and_its_members_when_images_are_added(biased):
    dataset = biased.dataset
    rows = np.flatnonzero(dataset.targets[:, 0] | (np.arange(240) % 20 == 0))
    chosen = selection.sample(dataset, rows, 30)
    assert dataset.targets[chosen].sum(0).tolist() == [24, 6]
    assert len(np.setdiff1d(selection.sample(dataset, rows[10:], 30), chosen)) <= 10
