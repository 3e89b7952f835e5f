import shutil
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from jcnn import files, layout
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.errors import DataError, SettingsError
from jcnn.intake.convert import convert
from jcnn.intake.splits import SPLITS
from jcnn.studies import stage
from jcnn.studies.cell import run_cell
from jcnn.studies.cells import _scaled, list_cells
from jcnn.studies.definition import available, load_study
from tests import toy

SHIPPED = layout.template() / "studies"


@pytest.fixture(autouse=True)
def project(biased, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SHIPPED, "studies", ignore=shutil.ignore_patterns("results"))
    shutil.copytree(biased.folder / "dataset", layout.DATASET)
    files.write_json(layout.PARAMS, toy.settings(biased.folder).model_dump(mode="json"))


def test_every_shipped_study_loads_and_the_paper_preset_wins():
    presets = ["pets", "brain", "idrid", "aeroplane-cow", "authors", "quick"]
    for name in available():
        assert load_study(name).definition.question.endswith("?")
    for preset in presets:
        settings = load_study("methods", [preset, "paper"]).settings()
        switches = settings.guidance.propagate, settings.guidance.swap, settings.train.balance
        assert not any((*switches, settings.model.has_weights))
    assert load_study("grid", ["paper", "brain"]).settings().model.backbone == "paper-brain"
    assert load_study("grid", ["quick", "paper"]).name == "grid-paper-quick"


def test_a_studys_epochs_win_over_the_projects_steps(biased):
    settings = toy.settings(biased.folder, train__steps=5)
    files.write_json(layout.PARAMS, settings.model_dump(mode="json"))
    assert load_study("grid").settings().train.steps == 5
    assert load_study("grid", ["train.epochs=3"]).settings().train.steps == "auto"


def test_the_shipped_stage_is_the_one_that_the_command_would_write():
    shipped = yaml.safe_load(stage.PIPELINE.read_text())["stages"]["grid"]
    assert shipped == stage.stage_of(load_study("grid"))


def test_the_grid_fits_small_data_with_nested_stratified_subsets(biased):
    cells, data = list_cells(load_study("grid")), biased.dataset
    assert len({cell.folder for cell in cells}) == 28
    assert [cell.guided for cell in cells] == [False, True, True, True] * 7
    images = [set(selection.training_rows(data, cell.settings)) for cell in cells[::4]]
    assert images[-1] == set(selection.split_rows(data, "train"))
    assert all(small < large for small, large in pairwise(images))
    assert all(abs(data.targets[list(rows), 0].mean() - 0.5) < 0.03 for rows in images)
    masks = [set(selection.mask_rows(data, cell.settings)) for cell in cells]
    assert masks[0] < masks[1] < masks[2] < masks[3]
    assert masks == masks[:4] * 7


@pytest.mark.parametrize(
    ("most", "expected"),
    [(5000, [200, 600, 1000]), (500, [100, 300, 500]), (12, [4, 7, 12]), (4, [2, 3, 4])],
)
def test_counts_shrink_only_when_they_must(most, expected):
    assert _scaled([0, 200, 600, 1000], most, fewest=4) == [0, *expected]


def test_cells_that_would_do_the_same_work_share_it():
    def folders(name, *words):
        return [cell.folder for cell in list_cells(load_study(name, words))]

    assert set(folders("heatmaps")) < set(folders("methods")) == set(folders("robustness"))
    same = zip(folders("heatmaps"), folders("heatmaps", "alpha=3"), strict=True)
    assert [first == second for first, second in same] == [True, False, False, False]
    assert not set(folders("heatmaps")) & set(folders("heatmaps", "train.epochs=3"))
    assert folders("heatmaps") == folders("heatmaps", "study.workers=3", "tracking.model=other")


def test_a_new_recall_judges_a_cell_again_but_keeps_its_model():
    (before,), (after,) = (
        list_cells(load_study("curves", ["method=jcnn-c", *words]))
        for words in ([], ["train.recall=0.9"])
    )
    assert before.folder != after.folder
    assert before.plan.guided.key == after.plan.guided.key


def test_each_stands_for_the_classes():
    *cells, baseline = list_cells(load_study("one-class", ["seeds=0"]))
    assert [cell.varied["data.mask_classes"] for cell in cells] == [["cross"], ["disc"], None]
    assert (baseline.variant, baseline.guided) == ("baseline", False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("varry: {alpha: [1]}", "Did you mean vary"),
        ("vary: {alpah: [1]}", "Did you mean alpha"),
        ("vary: {alpha: [1, -1]}", "alpha is -1"),
        ("vary: {alpha: []}", "vary.alpha"),
        ("seeds: [one]", "seeds"),
        ("- alpha", "holds no settings"),
    ],
)
def test_a_wrong_study_is_refused_by_name(text, message):
    Path("studies/mine.yaml").write_text(text)
    with pytest.raises(SettingsError, match=f"mine.yaml.*{message}"):
        load_study("mine")


def test_guidance_is_not_compared_where_nothing_would_guide():
    with pytest.raises(DataError, match="every cell would be a plain CNN"):
        list_cells(load_study("grid", ["method=cnn"]))


def test_a_cell_whose_chosen_class_has_no_masks_trains_the_plain_model(tmp_path, monkeypatch):
    monkeypatch.setattr("jcnn.device.keep_freed_memory", lambda: None)  # It would outlast the test.
    folder = toy.write(tmp_path / "toy", classes=("disc", "ok"), count=12)
    settings = toy.settings(folder, train__steps=2, data__mask_classes=["ok"])
    files.write_json(layout.PARAMS, settings.model_dump(mode="json"))
    convert(settings, layout.DATASET, layout.cache(), layout.splits_record())
    Path("studies/mine.yaml").write_text(
        "vary: {data.mask_classes: [[ok], [disc]], method: [cnn, jcnn-c]}"
    )
    baseline, other, _, guided = list_cells(load_study("mine"))
    assert (other.folder, other.guided, guided.guided) == (baseline.folder, False, True)
    run_cell(other)
    assert other.finished


def test_a_study_with_splits_of_its_own_leaves_the_projects_alone(biased):
    names = sorted(biased.dataset.manifest["image"])
    rows = (f"{name},{name.split('/')[0]},{SPLITS[at % 3]}" for at, name in enumerate(names))
    Path("fold.csv").write_text("\n".join(["image,label,split", *rows]))
    files.write_json(layout.STAMP, {})
    (cell,) = list_cells(load_study("curves", ["method=cnn", "data.labels=fold.csv"]))
    assert len(selection.split_rows(Dataset(cell.data, layout.cache()), "test")) == 80
    assert not layout.splits_record().exists()
