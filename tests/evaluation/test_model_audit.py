import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import jcnn
from jcnn.cli.main import app
from jcnn.device import choose_device, to_unit_range
from jcnn.errors import JcnnError
from jcnn.intervals import proportion
from jcnn.shortcuts.material import answering
from jcnn.shortcuts.verdict import judge_cells
from tests import toy
from tests.foreign import colour_onnx

NASTY = "<img src=x onerror=alert(1)>"
SHAPES = ("cross", "disc")


def write(folder, backdrop, change=lambda pixels, shape: pixels, count=50):
    """Write shapes with all their masks. `backdrop` takes a shape and a number."""
    rng = np.random.default_rng(0)
    (folder / "masks").mkdir(parents=True)
    for shape in SHAPES:
        (folder / "images" / shape).mkdir(parents=True)
        for number in range(count):
            image, mask = toy.picture(shape, backdrop(shape, number), rng, inked=True)
            pixels = change(np.array(image), shape)
            Image.fromarray(pixels).save(folder / "images" / shape / f"{shape}{number}.png")
            mask.save(folder / "masks" / f"{shape}{number}.png")
    return folder


def reads_the_shape(images):
    return (images[:, 1] > 0.9).sum((1, 2)) - 220.0  # One logit, for a disc.


def reads_the_tint(images):
    return (images[:, 0] - images[:, 2])[:, :2].mean((1, 2))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Settings with a small transformer, so that nothing is downloaded."""
    return {"model.backbone": toy.transformer_folder(tmp_path_factory.mktemp("vit"))}


@pytest.fixture(scope="module")
def tinted(tmp_path_factory):
    return write(tmp_path_factory.mktemp("tinted"), lambda shape, _: shape)


@pytest.fixture
def command(tiny, tmp_path):
    def run(model, folder, *words):
        words = [model, "--images", folder / "images", "--json", tmp_path / "out.json", *words]
        words += [f"--set={key}={value}" for key, value in tiny.items()]
        done = CliRunner().invoke(app, ["audit", *map(str, words)], catch_exceptions=False)
        return done, json.loads((tmp_path / "out.json").read_text())

    return run


def test_an_onnx_file_is_audited_with_no_mask_and_no_option(tinted, command, tmp_path, browser):
    names = json.dumps(["Disc", NASTY, "Cross"])
    model = colour_onnx(tmp_path / "m.onnx", [[9, 0, -9], [0] * 3, [-9, 0, 9]], classes=names)
    done, found = command(model, tinted, "--check", "--report", tmp_path / "page.html")
    assert (done.exit_code, found["uses_shortcut"], found["accuracy"]) == (3, True, 1)
    assert found["accuracy_by_class"] == {"cross": 1, "disc": 1}
    assert found["findings"][0]["model_follows"]
    for words in ("On 100 images", "estimated from none", "RGB in [0, 1] (assumed"):
        assert words in done.output

    tab, requests = browser.new_page(), []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto((tmp_path / "page.html").as_uri())
    assert tab.inner_text("h1") == "The model uses a shortcut."
    assert NASTY in tab.inner_text("#model")
    assert [url for url in requests if not url.startswith("data:")] == [tab.url]
    assert min(tab.evaluate("[...document.images].map(image => image.naturalWidth)")) > 0


def test_a_shortcut_that_no_swap_reveals_is_found_by_intervention(tmp_path, tiny):
    """Discs are brighter all over, and one model reads the brightness of the shape itself."""
    folder = write(
        tmp_path,
        lambda *_: "ok",
        lambda pixels, shape: (pixels * (1 if shape == "disc" else 0.6)).astype(np.uint8),
    )

    def reads_the_light(images):
        return images[:, 1].amax((1, 2)) - 0.8

    fooled = jcnn.audit(reads_the_light, folder / "images", folder / "masks", settings=tiny)
    assert (fooled.swap.shortcut, fooled.uses_shortcut) == (False, True)
    assert fooled.findings[0].finding.kind in ("brightness", "contrast")
    assert fooled.findings[0].mean.value > 0.4


def test_a_sound_model_is_cleared_of_no_more_than_was_tested(tinted, tiny):
    def in_any_light(images):
        return reads_the_shape(images / images[:, 1:2].amax((2, 3), keepdim=True))

    result = jcnn.audit(in_any_light, tinted / "images", tinted / "masks", settings=tiny)
    assert (result.uses_shortcut, result.accuracy) == (False, 1)
    assert "no background shortcut was found" in result.sentence("It")
    assert any(one.finding.alarm and one.images for one in result.findings)


def test_a_shortcut_is_found_in_a_folder_that_does_not_share_it(tmp_path, tiny):
    folder = write(tmp_path, lambda _, number: SHAPES[number % 2])
    result = jcnn.audit(reads_the_tint, folder / "images", folder / "masks", settings=tiny)
    assert abs(result.gap.value) < 0.2
    assert result.uses_shortcut
    assert "images that it gets wrong" in result.reason


def test_classes_in_the_wrong_order_are_a_mismatch_with_its_fix(command, tmp_path):
    folder = write(tmp_path, lambda shape, _: shape, count=3)
    model = colour_onnx(tmp_path / "m.onnx", [[9, -9], [0, 0], [-9, 9]])
    done, found = command(model, folder, "--check")
    assert (done.exit_code, found["likely_mismatch"], found["accuracy"]) == (4, True, 0)
    assert "with --classes disc,cross it would be 100%" in done.output
    done, found = command(model, folder, "--classes=disc,cross")
    assert (done.exit_code, found["likely_mismatch"], found["accuracy"]) == (0, False, 1)
    with pytest.raises(JcnnError, match="classes that the model lacks: disc"):
        command(model, folder, "--classes=ring,cross")
    with pytest.raises(JcnnError, match="is read by the audit"):
        command(model, folder, "--report", model)


def test_a_class_that_fails_at_one_site_keeps_a_model_from_being_cleared(tmp_path, tiny):
    folder = write(tmp_path, lambda *_: "ok", count=60)
    rows = [(f"{s}{n}.png", s, "AB"[n < 10]) for s in SHAPES for n in range(60)]
    table = pd.DataFrame(rows, columns=["image", "label", "site"])
    table.loc[(table["site"] == "B") & (table["label"] == "cross"), "label"] = "disc"
    table.to_csv(folder / "labels.csv", index=False)
    for path in folder.glob("images/*/*.png"):
        shutil.move(path, folder / "images")
    paths = (folder / name for name in ("images", "masks", "labels.csv"))
    result = jcnn.audit(reads_the_shape, *paths, settings=tiny | {"data.columns.group": "site"})
    assert (result.swap.shortcut, result.uses_shortcut) == (False, None)
    assert "is not cleared" in result.sentence("It")
    assert result.figures()["accuracy_by_group"][0] == {
        "label": "disc",
        "group": "B",
        "accuracy": 0.5,
    }
    assert any("50% of disc in B" in check.reason for check in result.others)


def test_only_a_cell_that_is_surely_worse_speaks_against_a_model():
    def verdict(right, count):
        here, there = proportion(np.arange(count) < right), proportion(np.arange(200) < 190)
        return next(judge_cells({("cat", "A"): there, ("cat", "B"): here})).shortcut

    assert [verdict(43, 100), verdict(88, 100), verdict(6, 10)] == [None, False, None]


def test_tensors_without_most_masks_get_estimates(tiny):
    rng = np.random.default_rng(0)
    pictures = [toy.picture(shape, shape, rng, inked=True) for shape in SHAPES * 40]
    images, masks = (torch.tensor(np.stack(part)) for part in zip(*pictures, strict=True))
    masks[10:], labels = 0, torch.arange(80) % 2

    def normalised(batch):
        assert batch.min() >= -1.01
        return reads_the_tint((batch + 1) / 2)

    result = jcnn.audit(normalised, to_unit_range(images) * 2 - 1, masks, labels, settings=tiny)
    assert (result.uses_shortcut, result.accuracy) == (True, 1)
    assert result.images > 60
    assert result.notes[0].startswith("From 10 drawn masks")


def test_a_foreign_model_sees_a_black_frame_but_not_the_canvas(tmp_path):
    for shape in SHAPES:
        (tmp_path / "images" / shape).mkdir(parents=True)
        pixels = np.pad(np.full((8, 24), 200 + len(shape), np.uint8), 4)
        Image.fromarray(pixels).save(tmp_path / "images" / shape / "wide.png")
    (tmp_path / "masks").mkdir()
    dataset = toy.dataset(tmp_path, data__annotations=[])
    seen = []
    model = jcnn.open_model(
        lambda batch: seen.append(batch) or batch.mean((1, 2, 3)), classes=SHAPES
    )
    images = to_unit_range(torch.from_numpy(dataset.images([0])))
    answering(model, dataset, choose_device("cpu"))(images, np.array([0]))
    assert torch.equal(seen[-1], images[:, :, 8:24])
