import copy

import numpy as np
import pytest

from jcnn.evaluation.comparison import compare
from jcnn.evaluation.promotion import Comparison, closeness, decide
from jcnn.models.classifier import Classifier
from jcnn.models.spec import Spec
from tests import toy

MARGIN = 0.15


def comparison(old, new, count=40, *, old_swapped=None, classes="ab", known=None, units=None):
    """`old` and `new` are each class's accuracy. Both models miss the same images first."""

    def scores(accuracies):
        return np.concatenate([np.arange(count) < round(count * own) for own in accuracies])

    return Comparison(
        classes=list(classes),
        champion_classes=list(known or classes),
        targets=np.eye(len(classes), dtype=bool).repeat(count, 0),
        units=np.arange(count * len(classes)) if units is None else units,
        unchanged=np.array([scores(old), scores(new)], float)[..., None],
        swapped=np.array([scores(old_swapped or old), scores(new)], float)[..., None],
        kept=0.2,
    )


def verdict(found, shortfall=None, figures=None):
    return decide(found, MARGIN, shortfall or {}, figures or {})


def test_giving_up_a_shortcut_wins_though_plain_accuracy_falls():
    assert verdict(comparison((1, 1), (0.8, 0.8), 15, old_swapped=(0, 0))).promote


def test_a_drop_in_one_class_is_not_bought_with_a_gain_in_another():
    decision = verdict(comparison((1, 0.5), (0.8, 1)))
    assert not decision.promote
    assert "a drops by 20.0 points" in decision.reason


def test_an_equal_model_needs_enough_independent_images():
    assert verdict(comparison((1, 1), (1, 1), 20)).promote
    three_scans_a_class = np.arange(6).repeat(20)
    for found in (
        comparison((1, 1), (1, 1), 5),
        comparison((1, 1), (1, 1), 60, units=three_scans_a_class),
    ):
        decision = verdict(found)
        assert (decision.promote, "too little evidence" in decision.reason) == (False, True)


@pytest.mark.parametrize(("nightly", "floor"), [((-0.002, -0.002), 0.99), ((-0.02, 0.02), 0.83)])
def test_small_nightly_losses_do_not_add_up(nightly, floor):
    champion, shortfall = np.array([1, 0.4]), {}
    for _ in range(25):
        challenger = champion + nightly
        decision = verdict(comparison(tuple(champion), tuple(challenger), 500), shortfall)
        if decision.promote:
            champion, shortfall = challenger, decision.shortfall
    assert floor < champion[0] < 1
    assert "lost earlier" in decision.reason


def test_a_new_class_wins_if_the_old_ones_hold_and_a_lost_one_never():
    decision = verdict(comparison((1, 1, 0), (1, 1, 0.9), classes="abc", known="ab"))
    assert (decision.promote, "it adds c" in decision.reason) == (True, True)
    assert not verdict(comparison((1, 1, 0), (1, 0.7, 1), classes="abc", known="ab")).promote
    assert "lacks classes" in verdict(comparison((1, 1), (1, 1), known="abc")).reason


def test_masks_that_vanish_or_turn_on_a_cleared_champion_promote_nothing():
    cleared = {"swapped_accuracy": 1.0, "uses_shortcut": 0.0}
    inverted = comparison((1, 1), (1, 1), old_swapped=(0.3, 0.3))
    assert "wrong region" in verdict(inverted, figures=cleared).reason
    equal = comparison((1, 1), (1, 1))
    full = Comparison(**vars(equal) | {"kept": 0.99})
    none = Comparison(**vars(equal) | {"kept": None, "swapped": equal.swapped * np.nan})
    assert [verdict(found, figures=cleared).promote for found in (full, none)] == [False, False]
    assert verdict(none).promote


def test_each_label_of_several_is_judged_present_and_absent():
    targets = np.array([[True, True], [True, False]]).repeat(40, 0)
    scores = np.ones((2, 80, 2))
    equal = vars(comparison((1, 1), (1, 1))) | {"targets": targets}
    assert verdict(Comparison(**equal | {"unchanged": scores, "swapped": scores})).promote
    scores[1, 40:50, 1] = 0
    decision = verdict(Comparison(**equal | {"unchanged": scores, "swapped": scores}))
    assert "no b drops by 25.0" in decision.reason


def test_a_far_better_model_wins_though_one_class_only_holds_its_own():
    assert verdict(comparison((1, 0.1), (1, 0.9), 20)).promote
    assert verdict(comparison((1, 0), (1, 1), 6)).promote


def test_one_unlucky_class_among_many_is_no_veto_and_a_ruined_one_is():
    names, old = "abcdefghijklmnopqrstuvwxyz", [0.9] * 26
    assert verdict(comparison(old, [0.7, 1, 1, *old[3:]], 20, classes=names)).promote
    assert "a drops" in verdict(comparison(old, [0.45, *[1] * 25], 20, classes=names)).reason


def test_a_sure_model_scores_its_accuracy_and_a_hedging_one_lies_between():
    said = np.array([[1, 0], [0, 1], [0.5, 0.5], [0, 0]])
    scores = closeness(said, np.array([True, False]), multilabel=False)
    assert scores.ravel().tolist() == [1, 0, 0.75, 0]


def test_real_twins_are_told_apart_whatever_the_champions_input_size(biased, trained):
    def judge(champion, challenger):
        settings = toy.settings(biased.folder)
        found = compare(champion, challenger, settings, biased.dataset, biased.evidence)
        assert found.unchanged.mean() > 0.85
        return verdict(found).promote

    larger = copy.deepcopy(trained.plain)
    larger.spec.size = (36, 36)
    assert judge(larger, trained.guided)
    assert not judge(trained.guided, trained.plain)


def test_a_threshold_that_ruins_the_answers_loses_though_the_weights_are_the_same(biased, trained):
    (eager := copy.deepcopy(trained.guided)).spec.thresholds = {"disc": 0.0}
    settings = toy.settings(biased.folder)
    found = compare(trained.guided, eager, settings, biased.dataset, biased.evidence)
    assert "cross drops" in verdict(found).reason


def test_a_champion_is_scored_by_class_name_and_is_wrong_on_a_new_class(biased, trained):
    only_discs = Classifier(Spec(backbone="small", classes=["disc"], size=biased.dataset.size))
    settings = toy.settings(biased.folder)
    found = compare(only_discs, trained.guided, settings, biased.dataset, biased.evidence)
    for scores in (found.unchanged, found.swapped):
        assert {name: own[0].mean() for name, own in found.by_class(scores)} == {
            "cross": 0,
            "disc": 1,
        }
