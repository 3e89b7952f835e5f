from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import jcnn
from jcnn import intervals
from jcnn.data.evidence import Evidence, Quality
from jcnn.data.loader import Loader
from jcnn.device import choose_device, to_unit_range
from jcnn.errors import DataError
from jcnn.intervals import Estimate
from jcnn.shortcuts.audit import run_audit
from jcnn.shortcuts.material import held_out_material, run_swaps
from jcnn.shortcuts.verdict import judge
from tests import toy


def scenes(shapes):
    rng = np.random.default_rng(0)
    images, masks = zip(*(toy.picture(shape, shape, rng) for shape in shapes), strict=True)
    labels = torch.tensor([int(shape == "disc") for shape in shapes])
    return to_unit_range(torch.tensor(np.stack(images))), torch.tensor(np.stack(masks)) > 0, labels


def logits(score):
    return torch.stack([-score, score], 1)


def reads_the_shape(images):
    return logits((images.amin(1) > 0.9).sum((1, 2)) - 220.0)  # A disc has more white than that.


def reads_the_tint(images):
    return logits((images[:, 0] - images[:, 1:].amax(1)).mean((1, 2)))


@pytest.mark.parametrize("other", ["cross", "ok"])
def test_it_tells_a_shortcut_from_evidence_though_both_score_perfectly(other):
    images, masks, labels = scenes(["disc"] * 30 + [other] * 90)
    audit = partial(jcnn.audit, no_evidence=[0] if other == "ok" else [])
    for model in (reads_the_shape, reads_the_tint):
        assert torch.equal(model(images).argmax(1), labels)
    honest = audit(reads_the_shape, images, masks, labels)
    assert (honest.uses_shortcut, honest.other_class.value) == (False, 1)
    assert honest.background_only.value == 0.5  # Balanced: always "not a disc" is chance.
    fooled = audit(reads_the_tint, images, masks, labels)
    assert (fooled.uses_shortcut, fooled.background_only.value) == (True, 1)
    assert fooled.other_class.value < 0.1
    assert fooled.flips


def test_a_model_that_pasting_upsets_is_neither_accused_nor_cleared():
    torch.manual_seed(0)
    result = jcnn.audit(lambda images: torch.randn(len(images), 2), *scenes(["disc", "cross"] * 60))
    assert result.uses_shortcut is None
    assert "not surely better than chance" in result.reason


def test_thin_evidence_gives_no_verdict():
    assert jcnn.audit(reads_the_shape, *scenes(["disc", "cross"] * 8)).uses_shortcut is None
    images, masks, labels = scenes(["disc", "cross"] * 40)
    full = jcnn.audit(reads_the_tint, images, torch.ones_like(masks), labels)
    assert (full.uses_shortcut, "too little to swap" in full.reason) == (None, True)
    none = jcnn.audit(reads_the_tint, images, torch.zeros_like(masks), labels, no_evidence=[0, 1])
    assert none.figures()["swapped_accuracy"] is None


def test_training_images_can_show_a_shortcut_but_not_clear_a_model(biased):
    def answers(model):
        return lambda images, _: nn.functional.one_hot(model(images).argmax(1), 2).bool()

    material = held_out_material(Loader(biased.dataset, biased.evidence, choose_device("cpu")))
    assert set(biased.dataset.manifest["split"].iloc[material.reserve]) == {"train"}
    thin = replace(material, subjects=material.subjects[[0, -1]])
    models = [answers(reads_the_tint), answers(reads_the_shape)]
    unaided = run_audit(models, replace(thin, reserve=thin.reserve[:0]))
    assert [audit.uses_shortcut for audit in unaided] == [None, None]
    fooled, honest = run_audit(models, thin)
    assert (fooled.uses_shortcut, honest.uses_shortcut) == (True, None)
    assert f"{len(thin.reserve)} training images" in fooled.reason
    assert (fooled.images, fooled.gap) == (2, unaided[0].gap)


def test_marked_artefacts_are_audited_where_no_object_is_masked(biased):
    rows = np.arange(len(biased.dataset))
    evidence = Evidence.empty(len(rows), 1, biased.dataset.size)
    marks = np.zeros((len(rows), 1, *biased.dataset.size), bool)
    marks[..., :1, :] = True
    evidence.add_shortcut_patches(rows, marks)
    evidence.summary.marks_found = len(rows)
    evidence.summary.marks_quality = Quality(masks=10, iou=1, found=1)
    answers = [
        lambda images, _, part=part: reads_the_tint(images[:, :, part]) > 0
        for part in (slice(0, 1), slice(-1, None))
    ]
    fooled, other = run_swaps(answers, Loader(biased.dataset, evidence, choose_device("cpu")))
    assert (fooled.uses_shortcut, other.uses_shortcut) == (True, False)
    assert "no use of the marked artefacts was found" in other.sentence("It")
    assert "background" in other.untested[0]


def test_poor_estimates_neither_accuse_nor_clear():
    def verdict(gap, quality):
        gap = Estimate(gap, gap - 0.04, gap + 0.04)
        return judge(gap, {"cat": gap}, Estimate(0.9, 0.85, 0.95), 0.5, 0.2, quality)[0]

    missing, bloated = Quality(masks=20, iou=0.3, found=0.4), Quality(masks=20, iou=0.1, found=1)
    assert [verdict(gap, None) for gap in (0, 0.2, 0.9)] == [False, True, True]
    assert [verdict(gap, missing) for gap in (0, 0.2, 0.9)] == [None, None, True]
    assert verdict(0, bloated) is None


def test_one_classs_shortcut_is_not_averaged_away_among_twenty():
    labels = torch.arange(20).repeat(15)
    images, masks = torch.zeros(300, 3, 32, 32), torch.zeros(300, 32, 32, dtype=torch.bool)
    masks[:, 12:20, 12:20] = True
    images[:, 0] = masks * labels[:, None, None] / 20
    images[labels == 0, 1, :3, :3] = 1

    def reads_class_0_from_a_tag(batch):
        seen = (20 * batch[:, 0, 16, 16]).round().long()
        unsure = (seen == 0) & (batch[:, 1, 0, 0] < 0.5)
        return nn.functional.one_hot(seen + unsure, 20).float()

    result = jcnn.audit(reads_class_0_from_a_tag, images, masks, labels)
    assert (result.uses_shortcut, result.gap.value) == (True, pytest.approx(0.05))
    assert "on class 0" in result.reason


def test_the_model_is_left_as_it_was_found():
    model = nn.Sequential(nn.BatchNorm2d(3), nn.Dropout().eval(), nn.Flatten(), nn.LazyLinear(2))
    jcnn.audit(model, *scenes(["disc", "cross"] * 4))
    assert [layer.training for layer in model] == [True, False, True, True]
    assert model[0].num_batches_tracked == 0


def test_mismatched_shapes_are_explained():
    images, masks, labels = scenes(["disc", "cross"])
    with pytest.raises(DataError, match=r"masks \(n, H, W\)"):
        jcnn.audit(reads_the_shape, images, masks[:, :8], labels)


def test_like_slices_of_few_patients_count_once_a_patient():
    """Six patients of 50 slices, each of whom is answered rightly or wrongly as a whole."""
    rng, units, truth = np.random.default_rng(0), np.arange(6).repeat(50), 0.7
    draws = [(rng.random(6) < truth)[units].astype(float) for _ in range(500)]
    for interval in (
        lambda scores: intervals.proportion(scores, units),
        lambda scores: intervals.balanced_proportion(scores, units % 2, units),
        lambda scores: intervals.balanced_difference(scores, units % 2, units),
    ):
        assert np.mean([found.low <= truth <= found.high for found in map(interval, draws)]) > 0.93


def test_a_few_patients_cannot_clear_a_model_however_many_their_slices():
    images, masks, labels = scenes(["disc", "cross"] * 60)
    assert jcnn.audit(reads_the_shape, images, masks, labels).uses_shortcut is False
    patients = np.arange(120) % 4
    assert jcnn.audit(reads_the_shape, images, masks, labels, patients).uses_shortcut is None


def test_the_gap_is_that_of_real_backgrounds_though_objects_and_bars_hide_much_of_them():
    """The model needs most of a striped background to be fooled, and paint has no stripes."""
    labels, (y, x) = torch.arange(120) % 2, torch.meshgrid(*[torch.arange(48)] * 2, indexing="ij")
    corners = np.random.default_rng(0).integers(0, 20, (120, 2))
    masks = torch.stack([(y - a - 14).abs().maximum((x - b - 14).abs()) < 12 for a, b in corners])
    images = (0.2 + 0.3 * torch.where(labels[:, None, None] == 1, x % 2, y % 2))[:, None]
    images = torch.where(masks[:, None], 0.8 + 0.2 * labels.view(-1, 1, 1, 1), images)
    images[::3, :, :, :6] = 0
    images = images.expand(-1, 3, -1, -1)

    def reads_stripes_first(batch):
        across, down = ((batch.diff(dim=d).abs() - 0.3).abs() < 0.01 for d in (3, 2))
        stripes = across.float().mean((1, 2, 3)) - down.float().mean((1, 2, 3))
        return logits(torch.where(stripes.abs() > 0.52, stripes, batch.amax((1, 2, 3)) - 0.9))

    assert jcnn.audit(reads_stripes_first, images, masks, labels).gap.value > 0.9


def test_a_settled_audit_stops_after_one_round_and_an_open_one_goes_on():
    def images_seen(count):
        seen = []
        model = lambda batch: seen.append(len(batch)) or reads_the_shape(batch)  # noqa: E731
        jcnn.audit(model, *scenes(["disc", "cross"] * (count // 2)))
        return (sum(seen) - 1) / count  # One call finds out the number of classes.

    assert (images_seen(200), images_seen(16)) == (3, 5)


def test_wilsons_interval_matches_the_textbook():
    assert intervals.proportion(np.arange(10) < 8) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert intervals.proportion(np.array([])) is None


@pytest.mark.parametrize("gap", [0.02, 0.3])
def test_the_gaps_interval_covers_the_truth_with_a_rare_class(gap):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], [15, 100])
    estimates = [
        intervals.balanced_difference(rng.random(115) < gap, groups, np.arange(115))
        for _ in range(400)
    ]
    assert np.mean([found.low <= gap <= found.high for found in estimates]) > 0.92
