"""The report in a real browser: its first screen, a phone, the dark, print, and many classes."""

import copy
import re
from dataclasses import replace

import numpy as np
import pytest
import torch

from jcnn.evaluation.evaluate import evaluate
from jcnn.models.classifier import Classifier
from jcnn.report import decision
from jcnn.shortcuts.scan.sources import scan_dataset
from tests import toy

OVERFLOW = "document.documentElement.scrollWidth - innerWidth"


@pytest.fixture(scope="module")
def evaluation(biased, trained, calibrated):
    settings = toy.settings(biased.folder, card__credit="Drawn by <script>")
    made = settings, toy.plan(biased.dataset), biased.dataset, biased.evidence
    return evaluate(*made, calibrated, trained.plain)


@pytest.fixture
def show(browser):
    def show(html, width=1200, height=800, **options):
        tab = browser.new_page(viewport={"width": width, "height": height}, **options)
        tab.set_content(html)
        return tab

    return show


def guessing(evaluation, classes):
    """Return the evaluation of an untrained model, on labels that are dealt out at random."""
    dataset = copy.copy(evaluation.loader.dataset)
    dataset.classes = [f"a rather long name {number}" for number in range(classes)]
    labels = np.random.default_rng(0).integers(classes, size=len(dataset))
    dataset.targets = np.eye(classes, dtype=bool)[labels]
    evidence = copy.copy(evaluation.loader.evidence)
    evidence.summary = evidence.summary.model_copy()
    evidence.summary.undrawn_classes = dataset.classes[2:]
    torch.manual_seed(0)
    spec = evaluation.guided.model.spec.model_copy(update={"classes": dataset.classes})
    model = Classifier(spec).eval()
    return evaluate(evaluation.settings, evaluation.plan, dataset, evidence, model, model)


def test_the_first_screen_answers_three_questions(evaluation, show):
    tab = show(toy.report(evaluation))
    trust, shortcut, step = (tab.locator(f"#{name}") for name in ("trust", "shortcut", "next"))
    assert all(
        sum(part.bounding_box()[key] for key in ("y", "height")) < 800 for part in (trust, step)
    )
    assert "no background shortcut was found" in trust.inner_text()
    assert (shortcut.locator("img").count(), "flatters it" in shortcut.inner_text()) == (2, True)
    assert {"build/guided", "jcnn retrain"} <= set(step.locator("code").all_inner_texts())
    assert re.search(r"this project\. Made \d{4}-", tab.locator("#owner").inner_text())
    assert "Drawn by <script>" in tab.locator("#card").inner_text()
    assert tab.locator("#unsure img").count() == 12


def test_a_model_with_a_shortcut_is_not_recommended(evaluation, show):
    tab = show(toy.report(replace(evaluation, guided=evaluation.baseline)))
    assert "No: it uses a shortcut" in tab.locator("#trust").inner_text()
    assert "jcnn annotate" in tab.locator("#next").inner_text()
    assert "retrain" not in tab.locator("#next").inner_text()


def test_a_model_that_fails_on_another_site_is_not_recommended(evaluation):
    site = {"site-b": guessing(evaluation, 2).guided}
    guided, plain = (replace(one, external=site) for one in evaluation.results().values())
    failed = replace(evaluation, guided=guided, baseline=plain)
    assert "much worse on site-b" in decision.trust(failed)[1][0]
    assert "like those of site-b" in decision.next_steps(failed)[0]


def test_the_gap_has_one_value_in_the_sentence_the_table_and_the_metrics(evaluation, show):
    gap = f"{100 * evaluation.metrics()['baseline']['background_gap']:.1f} points"
    assert show(toy.report(evaluation)).locator("body").inner_text().count(gap) == 2


def test_the_dark_page_is_dark_and_prints_light_with_its_folds_open(evaluation, biased, show):
    scan = scan_dataset(evaluation.settings, biased.dataset)
    tab = show(toy.report(evaluation, scan=scan), 390, color_scheme="dark")
    paper = "getComputedStyle(document.body).backgroundColor"
    setting = tab.get_by_text("train.mirror", exact=True)
    assert (tab.evaluate(paper), tab.evaluate(OVERFLOW)) == ("rgb(22, 25, 28)", 0)
    assert not setting.evaluate("cell => cell.checkVisibility()")
    tab.emulate_media(media="print")
    assert tab.evaluate(paper) == "rgb(255, 255, 255)"
    assert setting.evaluate("cell => cell.checkVisibility()")


@pytest.mark.parametrize("classes", [12, 1000])
def test_many_classes_fit_a_phone_and_paper_and_all_errors_are_named(evaluation, show, classes):
    result = guessing(evaluation, classes)
    tab, wrong = show(toy.report(result), 390), result.rows[result.guided.scores.right == 0]
    assert "not surely better than chance" in tab.locator("#trust").inner_text()
    assert tab.locator(".classes tbody tr:visible").count() == 12
    assert len(tab.locator("#card").inner_text()) < 2000
    names = tab.locator("#errors figure small").all_text_contents()
    assert sorted(names) == sorted(result.loader.dataset.manifest["image"][wrong])
    assert f"wrong on {len(wrong)} of" in tab.locator("#errors").inner_text()
    assert tab.evaluate(OVERFLOW) == 0
    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": 720, "height": 1000})
    assert tab.evaluate(OVERFLOW) == 0
