"""Studies as users run them: real DVC, MLflow, worker processes, Ray and a browser."""

import os
import re
import secrets
import signal
import subprocess
import tempfile
import time

import pandas as pd
import psutil
import pytest
import torch

import jcnn
from jcnn.data.features import FeatureStore
from jcnn.device import choose_device, to_unit_range
from tests import toy
from tests.projects import Project, free_port

STUDY = """
question: What is a <mask> worth?
vary:
  data.train_size: [40, 80]
  data.mask_count: [0, {masks}]
robustness: true
"""
DESCRIBE = """
import sys, numpy, jcnn
from pathlib import Path
from jcnn import cluster, config, device
from jcnn.data import dataset, features
address, model, folder, cache = sys.argv[1:]
cluster.use(config.load(overrides={"study.ray": address}))
cluster.run_here = None  # So that only the cluster can do the work.
data = dataset.Dataset(Path(folder, "dataset"), Path(folder, "cache"), (32, 32))
look = jcnn.load_model(model).backbone
store = features.FeatureStore(look, Path(cache), device.choose_device("cpu"))
print(len(store.add_rows(data, numpy.arange(len(data)))))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory, bare):
    root = toy.write(tmp_path_factory.mktemp("studied"), count=60)
    Project(root, bare).run(
        *("jcnn", "init", "project", "--images=images", "--annotations=masks"),
        *("--set=model.pretrained=false", "--set=train.steps=60", "--set=study.workers=2"),
        "--set=train.device=cpu",  # Only there is a resumed run the same to the last bit.
    )
    return Project(root / "project", bare)


def results(project, name):
    return pd.read_csv(project.folder / "studies/results" / name / "results.csv")


def test_a_study_trains_and_logs_each_cell_once(project, browser):
    file = project.folder / "studies/mine.yaml"
    file.write_text(STUDY.format(masks="4, 99"))
    said = project.run("jcnn", "study", "mine", fails=True)
    assert "data.train_size=40 data.mask_count=99: data.mask_count is 99" in said
    file.write_text(STUDY.format(masks=4))
    project.run("jcnn", "study", "mine")
    table = results(project, "mine")
    assert table["data.train_size"].tolist() == [40, 40, 80, 80]
    on_new = table.groupby("data.mask_count")["new_background_accuracy"].mean()
    assert on_new[4] > on_new[0] + 0.1

    assert "4 cells, 4 done, 0 to run" in project.run("jcnn", "study", "mine", "--dry-run")
    assert "mine' didn't change" in project.run("dvc", "repro", "studies/dvc.yaml:mine")

    (project.folder / "mlflow.db").unlink()
    assert "0 to run" in project.run("jcnn", "study", "mine")
    assert results(project, "mine").equals(table)
    project.run("python", "-m", "stages.study", "mine")
    runs = project.runs()
    assert len(runs) == 5
    parent = [run.info for run in runs if run.info.run_name == "mine"][-1]
    assert parent.status == "FINISHED"
    children = [r.data for r in runs if r.data.tags.get("mlflow.parentRunId") == parent.run_id]
    assert [child.params["data.mask_count"] for child in children] == ["0", "4"] * 2
    assert [child.metrics["guided.accuracy"] for child in children] == table["accuracy"].tolist()
    assert "curves/guided.val_accuracy" in children[0].metrics

    tab = browser.new_page()
    tab.goto((project.folder / "studies/results/mine/report.html").as_uri())
    assert tab.locator("h1").inner_text() == "What is a <mask> worth?"
    assert tab.locator("#findings").inner_text().startswith("With 4 masks")
    assert tab.evaluate("[...document.images].filter(image => image.naturalWidth).length") >= 7


def test_a_study_names_a_failed_cell_and_goes_on(project):
    fixed = "settings: {data.train_size: 40, data.mask_count: 0}"
    study = f"{fixed}\nvary: {{train.learning_rate: [1.0e+30, auto]}}"
    (project.folder / "studies/rates.yaml").write_text(study)
    said = project.run("jcnn", "study", "rates", fails=True)
    assert re.search(r"learning_rate=1e\+30 seed=0: .*stopped being a number", said)
    assert results(project, "rates")["train.learning_rate"].tolist() == ["auto"]


@pytest.fixture(scope="module")
def cluster(project):
    with tempfile.TemporaryDirectory(prefix="ray") as scratch:  # Socket paths must be short.
        port = free_port()
        options = ["--head", "--block", "--num-cpus=1", "--include-dashboard=false"]
        options += ["--node-ip-address=127.0.0.1", f"--port={port}", f"--temp-dir={scratch}"]
        options += ["--disable-usage-stats", "--object-store-memory=100000000"]
        environment = project.environment | {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray on loopback.
            "RAY_worker_niceness": "0",  # Or other tests starve the worker.
            "PYTHONUNBUFFERED": "1",
        }
        with subprocess.Popen(
            ["ray", "start", *options], env=environment, stdout=subprocess.PIPE, text=True
        ) as head:
            assert any("runtime started" in line for line in head.stdout)
            yield f"127.0.0.1:{port}", psutil.Process(head.pid), environment
            for process in psutil.Process(head.pid).children(recursive=True):
                process.kill()
            head.kill()


def test_a_ray_worker_killed_mid_cell_resumes_it(project, cluster):
    address, head, environment = cluster
    (project.folder / "studies/far.yaml").write_text("vary: {method: [cnn]}\nseeds: [1, 2]")
    changes = [f"--set=study.ray={address}", "--set=train.steps=300"]
    with subprocess.Popen(
        ["jcnn", "study", "far", *changes], cwd=project.folder, env=environment
    ) as study:
        while not list(project.folder.glob(".jcnn/cache/resume/*/state.pt")):
            assert study.poll() is None
            time.sleep(0.05)
        (worker,) = (p for p in head.children(recursive=True) if "ray::attempt" in p.cmdline()[:1])
        os.kill(worker.pid, signal.SIGKILL)
    assert study.returncode == 0
    assert results(project, "far")["seed"].tolist() == [1, 2]
    logs = "".join(log.read_text() for log in project.folder.glob(".jcnn/studies/cells/*/log.txt"))
    assert len(re.findall("Resuming from", logs)) == 1


def test_features_and_predictions_fan_out_and_are_the_same(project, cluster, frozen, tmp_path):
    address, _, environment = cluster
    frozen.guided.save(model := tmp_path / "model")
    on_ray = Project(project.folder, environment)

    images = [frozen.folder / "images"] * 2
    only_on_ray = "import jcnn.cluster as c, jcnn.cli.main as m; c.run_here = None; m.run()"
    command = (
        "python",
        "-c",
        only_on_ray,
        "predict",
        *images,
        f"--model={model}",
        f"--csv={tmp_path / 'a.csv'}",
    )
    assert "warning" not in on_ray.run(*command, f"--set=study.ray={address}")
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "a.csv").filter(like="p_"),
        jcnn.predict(frozen.guided, images, device="cpu").filter(like="p_"),
        check_dtype=False,
        atol=1e-3,
    )
    said = on_ray.run("python", "-c", DESCRIBE, address, model, frozen.folder, tmp_path / "cache")
    assert said.split()[-1] == "240"
    store = FeatureStore(frozen.guided.backbone, tmp_path / "cache", choose_device("cpu"))
    pixels = to_unit_range(torch.from_numpy(frozen.dataset.images([0, 239])))
    local = FeatureStore(frozen.guided.backbone, tmp_path / "local", choose_device("cpu"))
    assert not store._missing(local.add(pixels))
    torch.testing.assert_close(store(pixels), local(pixels), atol=0.02, rtol=0)


def test_training_survives_kill_9_and_runs_on_two_processes(project):
    params = project.folder / "params.yaml"
    params.write_text(params.read_text().replace("steps: 60", "steps: 300"))
    weights = project.folder / "build/trained/plain/model.safetensors"
    command = "dvc", "repro", "train_plain"
    with subprocess.Popen(
        command, cwd=project.folder, env=project.environment, process_group=0
    ) as run:
        while not list(project.folder.glob(".jcnn/cache/resume/*/state.pt")):
            assert run.poll() is None
            time.sleep(0.05)
        os.killpg(run.pid, signal.SIGKILL)
    assert "Resuming from the checkpoint" in project.run(*command)
    resumed = weights.read_bytes()
    assert "Resuming" not in project.run("python", "-m", "stages.train_plain")
    assert weights.read_bytes() == resumed

    text = params.read_text().replace("steps: 300", "steps: 30")
    params.write_text(text.replace("processes: 1", "processes: 2"))
    project.run(*command)
    history = pd.read_json(weights.with_name("model.json"), typ="series")["history"]
    assert history[-1]["step"] == 30
    assert history[-1]["val_accuracy"] > 0.9
