"""The product as users meet it: installed from a wheel, with real DVC, MLflow and a browser."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import yaml
from PIL import Image

from jcnn import files, load_model
from tests import toy
from tests.projects import Project, free_port
from tests.training.test_train import accuracy_when_misled

CHECKOUT = Path(__file__).parents[2]
ALWAYS_RUN = ["stamp", "inventory", "publish"]


@pytest.fixture(scope="module")
def clone(tmp_path_factory, bare):
    """The working tree's files, as a fresh clone has them."""
    folder = tmp_path_factory.mktemp("clone")
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    made_by_a_run = {"dvc.lock", "metrics.json", "splits.csv"}
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).splitlines():
        if name not in made_by_a_run and (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    project = Project(folder, bare)
    project.run("git", "init")
    return project


@pytest.fixture(scope="module")
def project(tmp_path_factory, clone, bare):
    """A project from `jcnn init` after its first run, on a wheel built through an sdist."""
    root = tmp_path_factory.mktemp("my work")
    clone.run("python", "-m", "build", "--no-isolation", "--outdir", root / "dist")
    shutil.unpack_archive(next((root / "dist").glob("*.whl")), root / "site", "zip")
    assert sorted(path.name.split("-")[0] for path in (root / "site").iterdir()) == ["jcnn"] * 2

    toy.write(root / "toy")
    toy.write_misleading(root / "other site")
    project = Project(root, bare | {"PYTHONPATH": str(root / "site")})
    project.run(
        *("jcnn", "init", "project", "--images", "toy/images", "--annotations", "toy/masks"),
        *("--set", "model.pretrained=false", "--set", "train.epochs=10"),
        *("--set", "data.external=[other site]"),
    )
    project.folder, before = root / "project", files.hash_folder(root / "toy")
    project.run("dvc", "repro")
    assert files.hash_folder(root / "toy") == before
    return project


def test_the_demo_shows_a_fooled_baseline_and_a_sound_guided_one(clone):
    clone.run("dvc", "repro", "evaluate")
    metrics = files.read_json(clone.folder / "metrics.json")
    assert metrics["guided"]["accuracy"] > metrics["baseline"]["accuracy"] + 0.2
    assert [metrics[role]["uses_shortcut"] for role in ("guided", "baseline")] == [False, True]
    assert "baseline model uses a shortcut" in (clone.folder / "build/summary.txt").read_text()


def test_the_run_holds_its_settings_metrics_origin_and_files(project):
    run = project.runs()[0]
    metrics = files.read_json(project.folder / "metrics.json")
    assert (run.data.params["alpha"], run.data.params["data.mask_count"]) == ("1.0", "None")
    assert run.data.metrics["guided.in_mask_share"] == metrics["guided"]["in_mask_share"]
    assert "curves/guided.val_accuracy" in run.data.metrics
    assert run.data.tags["mlflow.source.git.commit"] == project.run("git", "rev-parse", "@").strip()
    assert run.data.tags["data_hash"] in (project.folder / "report.html").read_text()
    assert list((project.folder / "mlartifacts").rglob("report.html"))
    assert "index.html" in project.run("dvc", "plots", "show")


def test_every_image_has_a_row_and_another_site_its_own_figures(project):
    table = pd.read_csv(project.folder / "build/predictions.csv")
    assert table["split"].value_counts()[["train", "external:other_site"]].tolist() == [180, 40]
    metrics = files.read_json(project.folder / "metrics.json")
    outside, right = metrics["external"]["other_site"], table["label"] == table["answer"]
    for split, figures in {"test": metrics, "external:other_site": outside}.items():
        share = right[table["split"] == split].mean()
        assert share == pytest.approx(figures["guided"]["accuracy"], abs=1e-4)
    assert outside["guided"]["accuracy"] > outside["baseline"]["accuracy"] + 0.2
    logged = project.runs()[0].data.metrics
    assert logged["external.other_site.guided.accuracy"] == outside["guided"]["accuracy"]
    assert "On other_site: " in (project.folder / "report.html").read_text()


def test_running_again_trains_nothing_and_adds_no_run(project):
    count = len(project.runs())
    assert project.stages_run("dvc", "repro") == ALWAYS_RUN
    assert len(project.runs()) == count


def test_what_changes_no_plan_trains_nothing(project, tmp_path):
    site = Path(project.environment["PYTHONPATH"])
    shutil.copytree(site, tmp_path / "site")
    with (tmp_path / "site/jcnn/cli/options.py").open("a") as help_text:
        help_text.write('MODEL += " Reworded."\n')
    shutil.copytree(project.folder.parent / "toy", tmp_path / "moved")
    edited = Project(project.folder, project.environment | {"PYTHONPATH": str(tmp_path / "site")})
    changes = f"-Sdata.images={tmp_path / 'moved/images'}", "-Strain.recall=0.9"
    ran = edited.stages_run("dvc", "exp", "run", "--temp", *changes, "calibrate")
    assert {"convert", "plan", "calibrate"} <= set(ran)
    assert not {"propagate", "train_plain", "train"} & set(ran)


def test_experiments_reach_one_store_and_compare_in_the_browser(project, browser, tmp_path):
    ran = project.stages_run("dvc", "exp", "run", "--temp", "-S", "alpha=1.5", "--name", "more")
    assert set(ran) - set(ALWAYS_RUN) == {"plan", "train", "calibrate", "evaluate"}
    project.run("dvc", "exp", "run", "--queue", "-S", "method=cnn", "--name", "none")
    project.run("dvc", "exp", "run", "--run-all")

    runs = {run.info.run_name: run for run in project.runs()}
    assert runs["more"].data.params["alpha"] == "1.5"
    first, plain = project.runs()[0].data.metrics, runs["none"].data.metrics
    # The baseline was trained again in another process, and is the same to the last digit.
    for name in ("combined_loss", "in_mask_share"):
        assert plain[f"guided.{name}"] == plain[f"baseline.{name}"] == first[f"baseline.{name}"]
    table = project.run("dvc", "exp", "show", "--csv")
    assert all(word in table for word in ("more", "none", "guided.accuracy", "1.5"))

    opened, opener = tmp_path / "opened.txt", tmp_path / "browser"
    opener.write_text(f'#!/bin/sh\necho "$1" > "{opened}"\n')
    opener.chmod(0o755)
    with_browser = Project(project.folder, project.environment | {"BROWSER": str(opener)})
    with with_browser.serving("jcnn", "ui") as address:
        tab = browser.new_page(viewport={"width": 1600, "height": 1200})
        assert "--port" in project.run("jcnn", "ui", "--port", address.split(":")[-1], fails=True)
        tab.goto(opened.read_text())
        tab.get_by_text("more", exact=True).first.wait_for()  # The runs, and not traces.
        ids = json.dumps([runs[name].info.run_id for name in ("more", "none")])
        experiments = json.dumps([runs["more"].info.experiment_id])
        tab.goto(f"{address}/#/compare-runs?runs={ids}&experiments={experiments}")
        row = tab.locator("tr", has=tab.get_by_text("alpha", exact=True))
        assert row.inner_text().split() == ["alpha", "1.5", "1.0"]


def test_predict_reads_the_project_the_registry_and_the_logged_model_alike(project, tmp_path):
    images = project.folder.parent / "toy/images"
    project.run("jcnn", "predict", images, "--csv", tmp_path / "a.csv")
    project.run("jcnn", "predict", images, "--csv", tmp_path / "b.csv", "--model", "models:/jcnn/1")
    table = pd.read_csv(tmp_path / "a.csv")
    assert list(table) == ["image", "label", "p_cross", "p_disc", "confidence", "unfamiliar"]
    assert (table["label"] == [Path(name).parent.name for name in table["image"]]).mean() > 0.9
    assert table.equals(pd.read_csv(tmp_path / "b.csv"))

    script = (
        "import sys, mlflow, pandas; model = mlflow.pyfunc.load_model('models:/jcnn/1'); "
        "image = open(sys.argv[1], 'rb').read(); "
        "print(model.predict(pandas.DataFrame({'image': [image]}))['p_disc'][0])"
    )
    variables = {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db", "MLFLOW_DISABLE_TELEMETRY": "true"}
    said = project.run("python", "-c", script, table["image"][0], **variables)
    assert float(said.split()[-1]) == pytest.approx(table["p_disc"][0], abs=0.02)


def test_a_small_student_is_sound_too_and_replaces_nothing_else(project, tmp_path):
    said = project.run("jcnn", "distill", f"--out={tmp_path / 'small'}", "--set=train.steps=80")
    assert re.search(
        r"The student: accuracy .* ms an image.\n  It was tested, and no background", said
    )
    assert accuracy_when_misled(load_model(tmp_path / "small")) > 0.9
    assert "holds something else" in project.run("jcnn", "distill", "--out=stages", fails=True)


def test_audit_judges_any_model_folder_on_the_project_or_on_other_data(project, tmp_path):
    project.run("jcnn", "audit", "build/plain", "--json", tmp_path / "audit.json")
    expected = files.read_json(project.folder / "metrics.json")["baseline"]
    found = files.read_json(tmp_path / "audit.json")
    for key in ("uses_shortcut", "accuracy", "swapped_accuracy", "background_gap"):
        assert found[key] == expected[key]
    assert found["uses_shortcut"]
    assert "--images" in project.run("jcnn", "audit", "--annotations", "other", fails=True)
    other = toy.write(tmp_path / "other", count=60)
    said = project.run(
        *("jcnn", "audit", "build/plain", "--images", other / "images"),
        *("--annotations", other / "masks", "--set=model.pretrained=false", "--set=data.size=48"),
    )
    assert "The model uses a shortcut" in said


def test_a_server_takes_the_run_and_a_dead_one_is_an_error(project, tmp_path):
    publish = "python", "-m", "stages.publish"
    dead = f"http://me:secret@127.0.0.1:{free_port()}"
    said = project.run(*publish, fails=True, MLFLOW_TRACKING_URI=dead)
    assert "files are unharmed" in said
    assert "secret" not in said
    with project.serving("jcnn", "ui", "--no-browser") as address:
        assert "Already logged" in project.run(*publish, MLFLOW_TRACKING_URI=address)


def test_a_second_clone_pulls_the_data_and_trains_nothing(project, tmp_path):
    (project.folder / "data/notes.txt").write_text("kept with dvc add")
    project.run("dvc", "add", "data/notes.txt")
    project.run("dvc", "remote", "add", "--default", "team", tmp_path / "remote")
    project.run("dvc", "push")
    project.run("git", "add", "--all")
    project.run("git", "commit", "--message", "Share the run")
    project.run("git", "clone", ".", tmp_path / "second")
    second = Project(tmp_path / "second", project.environment)
    second.run("dvc", "pull")
    assert (second.folder / "data/notes.txt").read_text() == "kept with dvc add"
    assert second.stages_run("dvc", "repro", "evaluate") == ["stamp", "inventory"]


def test_a_wrong_setting_stops_the_first_stage(project):
    params = project.folder / "params.yaml"
    original = params.read_text()
    params.write_text(original + "alpah: 2\n")
    said = project.run("dvc", "repro", fails=True)
    params.write_text(original)
    assert "Did you mean alpha?" in said
    assert re.findall(r"Running stage '(\w+)'", said) == ["stamp"]


def test_init_refuses_bad_input_and_writes_nothing(project, tmp_path):
    images = "--images", project.folder.parent / "toy/images"
    for options, message in [
        ((*images, "--set", "epochs=3"), "Did you mean train.epochs"),
        ((*images, "--set", "alpha"), "has no value"),
        (("--images", "nowhere"), "nowhere"),
    ]:
        assert message in project.run("jcnn", "init", tmp_path / "new", *options, fails=True)
    assert not (tmp_path / "new").exists()
    assert "already has" in project.run("jcnn", "init", ".", *images, fails=True)


def test_upgrade_restores_the_stages_and_keeps_values_and_comments(project):
    stage, params = project.folder / "stages/train.py", project.folder / "params.yaml"
    current = stage.read_text()
    stage.write_text("# an older release\n")
    assert "Commit them first" in project.run("jcnn", "upgrade", fails=True)
    project.run("git", "commit", "--message", "Pretend to be old", "stages")
    params.write_text(re.sub(r"  mirror:.*\n", "", params.read_text()) + "# my own note\n")
    assert project.run("jcnn", "--version").split()[-1] in project.run("jcnn", "upgrade")
    assert stage.read_text() == current
    assert yaml.safe_load(params.read_text())["train"].items() >= {("epochs", 10), ("mirror", True)}
    assert "# my own note" in params.read_text()


def test_an_edited_mask_is_noticed_and_no_image_changes_split(project):
    def splits():
        return pd.read_parquet(project.folder / "build/dataset/manifest.parquet")["split"].tolist()

    before, mask = splits(), project.folder.parent / "toy/masks/disc0.png"
    Image.open(mask).rotate(90).save(mask)
    assert project.stages_run("dvc", "repro", "convert") == ["stamp", "inventory", "convert"]
    assert splits() == before
