import shutil

import numpy as np
import pytest
from PIL import Image

from jcnn import versions
from jcnn.errors import SettingsError
from jcnn.plan import Plan
from jcnn.planning import origin
from jcnn.planning.fine_tuning import fine_tuning_defaults
from tests import toy
from tests.folders import block, save

PRETRAINED = {"model__pretrained": True, "train__epochs": "auto"}


def keys(plan):
    return {part: getattr(plan, part).key for part in ("masks", "baseline", "guided")}


def spots(folder, classes, side=3, *, drawn=None, grey=False):
    """Return a data set whose masks are squares of this side, in images of 32."""
    rng = np.random.default_rng(0)
    for label in classes:
        for number in range(12):
            pixels = rng.integers(0, 256, (32, 32) if grey else (32, 32, 3), np.uint8)
            save(folder / f"images/{label}/{label}{number}.png", Image.fromarray(pixels))
            if label in (drawn or classes) and number < 3:
                save(folder / f"masks/{label}{number}.png", block((32, 32), 0, 0, side, side))
    return toy.dataset(folder)


def test_a_plan_has_no_auto_left_gives_its_reasons_and_survives_saving(biased, tmp_path):
    plan = toy.plan(biased.dataset, **PRETRAINED)
    assert '"auto"' not in plan.model_dump_json()
    assert str(plan.choices[0]).startswith("Recipe: two-looks. These are objects")
    plan.save(tmp_path / "plan")
    assert Plan.load(tmp_path / "plan") == plan


@pytest.mark.parametrize(
    ("change", "changed"),
    [
        ({"train__recall": 0.9}, set()),
        ({"tracking__model": "other"}, set()),
        ({"data__size": 32}, set()),  # What `auto` gives.
        ({"alpha": 2}, {"guided"}),
        ({"data__mask_count": 4}, {"masks", "guided"}),
        ({"train__epochs": 3}, {"baseline", "guided"}),
        ({"seed": 1}, {"masks", "baseline", "guided"}),
    ],
)
def test_a_setting_changes_only_the_parts_that_read_it(biased, change, changed):
    before, after = keys(toy.plan(biased.dataset)), keys(toy.plan(biased.dataset, **change))
    assert {part for part in before if before[part] != after[part]} == changed


def test_a_moved_folder_changes_no_part(biased, tmp_path):
    for name in ("images", "masks"):
        shutil.copytree(biased.folder / name, tmp_path / name)
    assert keys(toy.plan(toy.dataset(tmp_path))) == keys(toy.plan(biased.dataset))


@pytest.mark.parametrize("library", ["torch", "timm"])
def test_a_new_library_changes_every_part(biased, monkeypatch, library):
    before = keys(toy.plan(biased.dataset))
    monkeypatch.setitem(versions.library_versions(), library, "99.0")
    assert not set(before.values()) & set(keys(toy.plan(biased.dataset)).values())


@pytest.mark.parametrize(
    ("file", "old", "new", "matters"),
    [
        ("cli/main.py", "Classify images.", "Label images.", False),
        ("report/findings.py", "IMBALANCE = 3", "IMBALANCE = 4", False),
        ("models/losses.py", "Return Eq. 2", "Compute Eq. 2", False),
        ("models/losses.py", "# Makes an", "# Lets an", False),
        ("models/losses.py", "1e-10", "1e-9", True),
        ("data/swap.py", "DISTANCE_GRID = 40", "DISTANCE_GRID = 41", True),
    ],
)
def test_only_code_that_training_runs_counts(tmp_path, monkeypatch, file, old, new, matters):
    before = origin.code_hash("jcnn.training.train")
    path = shutil.copytree(origin.PACKAGE, tmp_path / "jcnn") / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    monkeypatch.setattr(origin, "PACKAGE", tmp_path / "jcnn")
    monkeypatch.setattr(origin, "_read", origin._read.__wrapped__)
    assert (origin.code_hash("jcnn.training.train") != before) == matters


@pytest.mark.parametrize(
    ("classes", "side", "grey", "recipe"),
    [
        (["a", "b"], 16, True, "two-looks"),
        (["a", "b"], 6, False, "two-looks"),  # Small birds are still objects.
        (["a", "b"], 6, True, "fine-tune"),
        (["a", "b", "No_Defect"], 4, True, "patches"),
        (["a", "b", "ok"], 1, True, "fine-tune"),
    ],
)
def test_the_evidence_chooses_the_recipe(tmp_path, classes, side, grey, recipe):
    dataset = spots(tmp_path, classes, side, drawn=["a", "b"], grey=grey)
    assert toy.plan(dataset, **PRETRAINED).guided.recipe == recipe


@pytest.mark.parametrize(
    ("changes", "recipe", "backbone"),
    [
        ({"model__recipe": "fine-tune"}, "fine-tune", "resnet50.a1_in1k"),
        ({"model__recipe": "patches"}, "patches", "vit_small_patch14_dinov2.lvd142m"),
        ({"model__backbone": "convnext_tiny"}, "fine-tune", "convnext_tiny"),
        ({"model__backbone": "vit_tiny_patch16_224"}, "two-looks", "vit_tiny_patch16_224"),
        ({"model__backbone": "paper-pets"}, "fine-tune", "paper-pets"),
    ],
)
def test_the_user_can_overrule_it(biased, changes, recipe, backbone):
    plan = toy.plan(biased.dataset, **PRETRAINED, **changes).guided
    assert (plan.recipe, plan.backbone) == (recipe, backbone)


def test_a_recipe_that_cannot_work_is_refused_with_the_cause(biased):
    with pytest.raises(SettingsError, match="no pretrained weights"):
        toy.plan(biased.dataset, model__recipe="two-looks")
    with pytest.raises(SettingsError, match=r"model\.backbone is not a plain vision transformer"):
        toy.plan(biased.dataset, **PRETRAINED, model__recipe="patches", model__backbone="resnet18")


def test_a_tumour_class_without_masks_is_asked_about_and_not_declared_empty(tmp_path):
    dataset = spots(tmp_path, ["glioma", "meningioma", "pituitary"], drawn=["glioma", "meningioma"])
    with pytest.raises(
        SettingsError, match=r"no_evidence: \['pituitary'\](?s:.*)no_evidence: \[\]"
    ):
        toy.plan(dataset)
    assert toy.plan(dataset, data__no_evidence=[]).masks.no_evidence == []


def test_a_healthy_object_is_not_taken_for_an_empty_image(tmp_path):
    dataset = spots(tmp_path, ["healthy", "rust"], side=20, drawn=["rust"])
    assert toy.plan(dataset).masks.no_evidence == []


def test_masks_that_vanish_at_the_input_size_are_named(tmp_path):
    (choice,) = (
        c for c in toy.plan(spots(tmp_path, "ab", 1), data__size=16).choices if "16x" in str(c)
    )
    assert "6 masks, such as a/a0.png's, is then smaller than a pixel" in choice.reason


def test_a_preset_brings_the_papers_budget_and_settings_override_it(biased):
    def chosen(**changes):
        paper = {"model__backbone": "paper-brain", "data__train_size": 64}
        return toy.plan(biased.dataset, **paper, **changes).baseline

    plan = chosen(train__epochs="auto")
    assert (plan.steps, plan.learning_rate, plan.fine_tuning.schedule) == (300, 1e-5, "paper")
    assert chosen(train__epochs=3, train__batch_size=16).steps == 12


def test_given_steps_are_of_full_batches_and_a_lower_rate_slows_the_head(biased):
    def chosen(**changes):
        return toy.plan(biased.dataset, **PRETRAINED, model__recipe="fine-tune", **changes).baseline

    pace = chosen().fine_tuning.head_pace
    assert (chosen().batch_size, chosen(train__steps=10).batch_size) == (8, 32)
    assert chosen(train__learning_rate=2.5e-5).fine_tuning.head_pace == pytest.approx(pace / 10)
    assert chosen(train__learning_rate=1e-2).fine_tuning.head_pace == pace


@pytest.mark.parametrize(("images", "batch_size"), [(100, 8), (1600, 16), (50_000, 32)])
def test_batches_grow_with_the_data_and_leave_enough_steps(biased, images, batch_size):
    settings = toy.settings(biased.folder, **PRETRAINED)
    chosen = fine_tuning_defaults(settings, None, (224, 224), images)
    assert chosen.batch_size == batch_size
    assert chosen.samples / batch_size >= 300


@pytest.mark.parametrize(
    ("backbone", "stages"), [("auto", 2), ("resnet34", 2), ("convnext_tiny", 1)]
)
def test_only_resnets_are_read_at_two_stages(tmp_path, backbone, stages):
    plan = toy.plan(spots(tmp_path, "ab", 4), **PRETRAINED, model__backbone=backbone)
    assert len(plan.baseline.fine_tuning.stages) == stages
