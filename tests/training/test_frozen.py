"""The recipes that freeze the backbone: on a tiny transformer, and by default on real photos."""

import base64
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import jcnn
from jcnn.data.features import FeatureStore
from jcnn.device import choose_device, to_unit_range
from jcnn.errors import DataError, SettingsError
from jcnn.evaluation.evaluate import evaluate
from jcnn.explain import METHODS
from jcnn.models.vit import FrozenViT
from jcnn.service.batcher import Batcher
from jcnn.service.export import export_onnx
from jcnn.service.serving import answer
from tests import toy
from tests.folders import save
from tests.training.test_train import accuracy_when_misled


def batch(frozen, rows=(0, 200)):
    return to_unit_range(torch.from_numpy(frozen.dataset.at((32, 32)).images(rows)))


def test_the_second_look_removes_the_shortcut_that_fools_the_baseline(frozen):
    assert accuracy_when_misled(frozen.plain, inked=True) < 0.3
    assert accuracy_when_misled(frozen.guided, inked=True) > 0.9


def test_the_report_says_so_too(frozen):
    settings = toy.settings(frozen.folder, **frozen.changes)
    plan, models = toy.plan(frozen.dataset, **frozen.changes), (frozen.guided, frozen.plain)
    result = evaluate(settings, plan, frozen.dataset, frozen.evidence, *models)
    for model in models:
        model.store = None
    assert result.guided.in_mask_share > result.baseline.in_mask_share + 0.2
    html = toy.report(result)
    assert "baseline model uses a shortcut; no background shortcut was found in the guided" in html
    assert "Recipe: two-looks" in html


@pytest.mark.parametrize("propagate", [True, False])
def test_alpha_draws_the_maps_into_the_masks(frozen, propagate):
    rows = np.flatnonzero(frozen.evidence.drawn)
    masks, labels = frozen.dataset.masks(rows), frozen.dataset.targets[rows]

    def loss(alpha):
        changes = frozen.changes | {"alpha": alpha, "guidance__propagate": propagate}
        maps = toy.train(frozen.dataset, frozen.evidence, **changes)(batch(frozen, rows)).maps
        return jcnn.jcnn_c_loss(maps, torch.tensor(masks), torch.tensor(labels))

    assert loss(alpha=3) < 0.95 * loss(alpha=0)


@pytest.mark.parametrize("method", ["jcnn-f", "gain"])
def test_the_other_methods_work_on_cached_tokens(frozen, method):
    model = toy.train(frozen.dataset, frozen.evidence, **frozen.changes, method=method)
    assert model.spec.history[-1].mask_loss > 0
    assert accuracy_when_misled(model, inked=True) > 0.8


def test_a_saved_model_answers_alike_without_its_backbones_folder(frozen, tmp_path):
    for model in (frozen.plain, frozen.guided):
        model.save(tmp_path / "model")
        assert frozen.changes["model__backbone"] not in (tmp_path / "model/model.json").read_text()
        loaded = jcnn.load_model(tmp_path / "model")
        assert torch.equal(loaded(batch(frozen)).logits, model(batch(frozen)).logits)
        assert loaded.backbone.identity == model.backbone.identity
    (tmp_path / "model/backbone.safetensors").unlink()
    with pytest.raises(DataError, match=r"backbone\.safetensors is missing"):
        jcnn.load_model(tmp_path / "model")


def test_a_new_alpha_or_new_images_show_the_backbone_nothing_twice(frozen, tmp_path, monkeypatch):
    for name in ("images", "masks", "cache"):
        shutil.copytree(frozen.folder / name, tmp_path / name)
    shutil.copy(frozen.folder / "splits.csv", tmp_path)
    rng = np.random.default_rng(5)
    for number in range(5):
        save(tmp_path / f"images/cross/a{number}.png", toy.picture("cross", "cross", rng)[0])
    seen, forward = [], FrozenViT.forward
    monkeypatch.setattr(FrozenViT, "forward", lambda *a: seen.append(len(a[1])) or forward(*a))
    toy.train(frozen.dataset, frozen.evidence, **frozen.changes, alpha=2)
    assert not seen
    dataset = toy.dataset(tmp_path)
    toy.train(dataset, toy.masks(dataset, **frozen.changes), **frozen.changes)
    assert 5 <= sum(seen) <= 30  # Two looks at each, and at the few swaps that they change.


def test_the_store_gives_what_the_look_does_and_tells_weights_apart(frozen, tmp_path):
    device, images = choose_device("cpu"), batch(frozen)
    for look in (frozen.guided.backbone, frozen.plain.backbone):
        with torch.no_grad(), device.autocast():
            expected = look(images)
        stored = FeatureStore(look, tmp_path, device)(images)
        torch.testing.assert_close(stored[:, 0], expected[:, 0], atol=0.02, rtol=0)
    assert len(list((tmp_path / "features").iterdir())) == 3


@pytest.mark.parametrize("shade", [0.0, 1.0])
def test_a_blank_image_gets_an_answer(frozen, shade):
    assert frozen.guided(torch.full((1, 3, 32, 32), shade)).logits.isfinite().all()


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"fixations"}))
def test_every_explanation_finds_the_object(frozen, method):
    image = batch(frozen)[1]
    heat = np.abs(jcnn.attribute(frozen.guided, image, method, regions="grid:16"))
    inside = (image[:2].amin(0) == 1).numpy()
    assert heat[inside].mean() > heat[~inside].mean()


def test_fixations_says_that_it_needs_a_convolutional_network(frozen):
    with pytest.raises(SettingsError, match="Choose another method"):
        jcnn.attribute(frozen.guided, batch(frozen)[0], "fixations")


def test_it_is_served_with_a_heatmap(frozen):
    table = answer(
        Batcher(lambda: frozen.guided, choose_device("cpu")),
        [(frozen.folder / "images/disc/disc9.png").read_bytes()],
        heatmap=True,
    )
    assert table["label"].tolist() == ["disc"]
    assert base64.b64decode(table["heatmap"][0]).startswith(b"\x89PNG")


def test_the_patches_recipe_finds_defects_on_a_ground_that_gives_them_away(shared, tmp_path):
    """It needs real features, so it runs where the tests have real data."""

    def plate(defect, ground, rng):
        pixels = (rng.uniform(0.9, 1.1, (32, 32, 1)) * toy.TINTS[ground]).astype(np.uint8)
        mask, (top, left) = np.zeros((32, 32), bool), rng.integers(2, 26, 2)
        mask[top : top + 4, left : left + 4] = defect != "ok"
        pixels[mask] = 255 if defect == "bright" else (255, 0, 255)
        return pixels, mask

    rng, grounds = np.random.default_rng(0), {"bright": "disc", "pink": "cross", "ok": "ok"}
    for label, ground in grounds.items():
        for number in range(40):
            pixels, mask = plate(label, ground, rng)
            save(tmp_path / f"images/{label}/{label}{number}.png", pixels)
            if mask.any() and number < 8:
                save(tmp_path / f"masks/{label}{number}.png", mask)
    dataset = toy.dataset(tmp_path)
    changes = {"model__pretrained": True, "train__epochs": "auto", "data__size": 112}
    model = toy.train(dataset, toy.masks(dataset, **changes), **changes)
    assert model.spec.look.kind == "scored"
    cases = [(label, ground) for label in grounds for ground in grounds.values()] * 5
    paths = [save(tmp_path / f"new/{n}.png", plate(*case, rng)[0]) for n, case in enumerate(cases)]
    assert np.mean(jcnn.predict(model, paths)["label"] == [label for label, _ in cases]) > 0.9
    assert export_onnx(model, tmp_path / "model.onnx") < 1e-3


def test_the_default_recipe_tells_real_birds_apart_on_misleading_backgrounds(shared, tmp_path):
    """In training every bird is on its class's background, and six have a mask."""
    birds = shared / "data/waterbirds"
    rows = pd.read_csv(birds / "labels.csv").query("split == 'train'")
    rows["mask"] = [birds / "masks" / f"{name[:-4]}.png" for name in rows["image"]]
    agrees = rows["label"] == rows["background"] + "bird"
    training = rows[agrees & rows["mask"].map(lambda path: path.exists())].groupby("label").head(45)
    for place, row in enumerate(training.sort_values("label").itertuples()):
        save(
            tmp_path / "images" / row.label / row.image, (birds / "images" / row.image).read_bytes()
        )
        if place % 45 < 3:
            save(tmp_path / "masks" / row.mask.name, row.mask.read_bytes())
    dataset, defaults = toy.dataset(tmp_path), {"model__pretrained": True, "train__epochs": "auto"}
    model = toy.train(dataset, toy.masks(dataset, **defaults), **defaults)
    misleading = rows[~agrees]
    said = jcnn.predict(model, [birds / "images" / name for name in misleading["image"]])["label"]
    assert np.mean(said.to_numpy() == misleading["label"].to_numpy()) > 0.88
