import numpy as np
import pandas as pd
import pytest
from PIL import Image

import jcnn
from jcnn.data.evidence import Evidence
from jcnn.errors import DataError
from jcnn.evaluation.causal_share import causal_share, sample_rows
from jcnn.evaluation.evaluate import evaluate
from jcnn.evaluation.metrics import score
from jcnn.report import findings
from jcnn.shortcuts.scan.sources import scan_dataset
from tests import toy


@pytest.fixture(scope="module")
def evaluation(biased, trained):
    settings = toy.settings(biased.folder)
    return evaluate(
        settings,
        toy.plan(biased.dataset),
        biased.dataset,
        biased.evidence,
        trained.guided,
        trained.plain,
    )


def test_scores_match_values_worked_out_on_paper():
    truth, said = np.eye(3, dtype=bool)[[0, 0, 0, 1]], np.eye(3, dtype=bool)[[0, 0, 1, 1]]
    probabilities = np.array([[0.9, 0.1, 0], [0.8, 0.2, 0], [0.3, 0.7, 0], [0.4, 0.6, 0]])
    groups = pd.Series(["x", None, "y", "y"])
    scores = score(said, probabilities, truth, list("abc"), groups, np.arange(4), multilabel=False)
    assert (scores.accuracy.value, scores.auroc) == pytest.approx((0.75, 2 / 3))
    assert scores.f1_macro == pytest.approx((0.8 + 2 / 3) / 2)
    assert (scores.recall[2], scores.precision[1].value) == (None, 0.5)
    assert scores.confusion[0].tolist() == [2, 1, 0]
    cells = [(*cell, found.value) for cell, found in scores.cells.items()]
    assert cells == [("a", "y", 0), ("a", "x", 1), ("b", "y", 1)]


def test_only_the_audit_can_tell_the_twins_apart(evaluation):
    guided, plain = (evaluation.metrics()[role] for role in ("guided", "baseline"))
    assert min(guided["accuracy"], plain["accuracy"]) > 0.95
    assert (guided["uses_shortcut"], plain["uses_shortcut"]) == (False, True)
    assert guided["in_mask_share"] > plain["in_mask_share"] + 0.2


def test_the_scan_accuses_no_model_of_reading_its_evidence_or_of_a_tint_on_it(biased, trained):
    settings, plan = toy.settings(biased.folder), toy.plan(biased.dataset)
    scan = scan_dataset(settings, biased.dataset)
    assert "colour" in {finding.kind for finding in scan.alarms}
    models = trained.guided, trained.plain
    result = evaluate(settings, plan, biased.dataset, biased.evidence, *models, scan)
    assert [one.audit.uses_shortcut for one in result.results().values()] == [False, True]

    in_files = scan.alarms[0].model_copy(update={"kind": "camera", "intervention": None})
    scan = scan.model_copy(update={"findings": [in_files]})
    result = evaluate(settings, plan, biased.dataset, biased.evidence, *models, scan)
    assert result.metrics()["guided"]["uses_shortcut"] is None
    assert findings.verdict(result)[0].endswith("the guided model is not cleared.")


def test_the_causal_effect_lies_inside_the_masks_for_the_guided_model_alone(evaluation):
    guided, plain = evaluation.guided.causal_share, evaluation.baseline.causal_share
    assert guided.low > 0.5 > plain.high
    rows = sample_rows(evaluation.loader, evaluation.rows)
    assert causal_share(evaluation.guided.model, evaluation.loader, rows) == guided


def test_without_masks_figures_are_null_and_the_report_says_why(biased, trained):
    bare = Evidence.empty(len(biased.dataset), 1, biased.dataset.size)
    settings, plan = toy.settings(biased.folder), toy.plan(biased.dataset)
    result = evaluate(settings, plan, biased.dataset, bare, trained.plain, trained.plain)
    figures = result.metrics()["guided"]
    assert figures == result.metrics()["baseline"]
    for name in (
        "in_mask_share",
        "causal_share",
        "combined_loss",
        "swapped_accuracy",
        "uses_shortcut",
    ):
        assert figures[name] is None
    assert "cannot be judged; it was trained without guidance" in toy.report(result)


def test_predict_gives_what_evaluation_saw(biased, trained, evaluation):
    names = biased.dataset.manifest["image"][evaluation.rows]
    table = jcnn.predict(trained.guided, [biased.folder / "images" / name for name in names])
    assert list(table) == ["image", "label", "p_cross", "p_disc", "confidence", "unfamiliar"]
    seen = evaluation.guided.said.probabilities.numpy()
    assert table.filter(like="p_").to_numpy() == pytest.approx(seen, abs=0.02)


def test_predict_names_an_unreadable_file_and_can_go_on(tmp_path, trained):
    (tmp_path / "a.png").write_text("no image")
    Image.new("L", (90, 20)).save(tmp_path / "b.png")
    with pytest.raises(DataError, match=r"a\.png"):
        jcnn.predict(trained.guided, [tmp_path])
    faults = []
    assert len(jcnn.predict(trained.guided, [tmp_path], on_unreadable=faults.append)) == 1
    assert len(faults) == 1


def test_the_report_is_self_contained_and_keeps_text_as_text(evaluation, browser, tmp_path):
    nasty = "<img src=x onerror=alert(1)>"
    html = toy.report(evaluation, [{"cause": nasty, "fix": nasty, "files": [nasty]}])
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    tab, requests = browser.new_page(), []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto((tmp_path / "report.html").as_uri())
    assert tab.inner_text("h1").startswith("The baseline model uses a shortcut; no background")
    assert nasty in tab.inner_text("body")
    assert "rest on estimated masks" in tab.inner_text("body")
    shown = tab.inner_text("tr:has-text('Share of causal effect')")
    assert all(f"{one.causal_share.value:.1%}" in shown for one in evaluation.results().values())
    assert [url for url in requests if not url.startswith("data:")] == [tab.url]
    widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) > 20
    assert min(widths) > 0


def test_multilabel_data_trains_and_beats_always_present(tmp_path):
    rng, rows = np.random.default_rng(0), ["image,label"]
    for folder in ("images", "masks/red", "masks/blue"):
        (tmp_path / folder).mkdir(parents=True)
    for number in range(150):
        pixels = rng.integers(60, 120, (32, 32, 3), np.uint8)
        present = [["red"], ["blue"], ["red", "blue"]][number % 3]
        for name in present:
            mask, (top, left) = np.zeros((32, 32), bool), rng.integers(0, 22, 2)
            mask[top : top + 10, left : left + 10] = True
            pixels[mask, 0 if name == "red" else 2] = 255
            Image.fromarray(mask).save(tmp_path / "masks" / name / f"{number}.png")
        Image.fromarray(pixels).save(tmp_path / "images" / f"{number}.png")
        rows.append(f"{number}.png,{';'.join(present)}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    changes = {
        "data__labels": str(tmp_path / "labels.csv"),
        "train__recall": 0.9,
        "train__epochs": 30,
    }
    settings, dataset = toy.settings(tmp_path, **changes), toy.dataset(tmp_path, **changes)
    plan, evidence = toy.plan(dataset, **changes), toy.masks(dataset, **changes)
    model = toy.calibrated(toy.train(dataset, evidence, **changes), dataset, tmp_path, **changes)
    assert not jcnn.load_model(tmp_path / "trained").spec.thresholds
    result = evaluate(settings, plan, dataset, evidence, model, model)
    assert set(model.spec.thresholds) == {"red", "blue"}
    assert result.guided.scores.accuracy.value > 0.9 > result.constant.accuracy.value
    assert "Always “present”" in toy.report(result)
