"""One project's life in service, in order, with real DVC, git, MLflow and PostgreSQL."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
import threading
import time
import urllib.error
import urllib.request
import venv
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from packaging.requirements import Requirement
from PIL import Image

import jcnn
from jcnn import files
from jcnn.errors import JcnnError
from jcnn.project import history, snapshots
from jcnn.service import champion
from jcnn.service.prune import prune
from jcnn.service.retrain import retrain
from jcnn.tracking.store import MLFLOW_DEFAULTS
from tests import toy
from tests.projects import Project, free_port


@pytest.fixture(scope="module")
def project(tmp_path_factory, bare):
    """A project whose data lies outside it. Library calls get its environment too."""
    root = tmp_path_factory.mktemp("in service")
    toy.write(root / "toy", count=100)
    project = Project(root, bare | {"MLFLOW_DISABLE_TELEMETRY": "true"})
    changes = "model.pretrained=false", "train.epochs=12", "data.val_share=0.3"
    project.run(
        *("jcnn", "init", "project", "--images", "toy/images", "--annotations", "toy/masks"),
        *(f"--set={change}" for change in changes),
    )
    project.folder, project.data = root / "project", root / "toy"
    with mock.patch.dict(os.environ, project.environment, clear=True):
        yield project


def client_of(project, uri=None):
    import mlflow

    uri = uri or f"sqlite:///{project.folder / 'mlflow.db'}"
    return mlflow.MlflowClient(uri, uri)


def champion_of(project, uri=None):
    """Return the run of the version that has the alias."""
    client = client_of(project, uri)
    return client.get_run(client.get_model_version_by_alias("jcnn", "champion").run_id)


@contextmanager
def setting(project, name, value):
    params = project.folder / "params.yaml"
    original = params.read_text()
    params.write_text(re.sub(rf"\b{name}: \S+", f"{name}: {value}", original, count=1))
    try:
        yield
    finally:
        params.write_text(original)


def test_two_calls_from_cron_train_once_and_promote_the_first_model(project):
    line = project.run("jcnn", "schedule").split(maxsplit=5)[-1]
    kept = {k: v for k, v in os.environ.items() if k in ("PYTHONPATH", "OMP_NUM_THREADS")}
    cron = {"env": kept | {"PATH": "/usr/bin:/bin", "HOME": os.environ["HOME"]}, "cwd": "/"}
    started = time.monotonic()
    calls = [subprocess.Popen(line, shell=True, **cron) for _ in range(2)]
    statuses = [call.wait() for call in calls]
    project.seconds = time.monotonic() - started
    log = (project.folder / "retrain.log").read_text()
    assert statuses == [0, 0], log
    assert log.count("Running stage 'train'") == log.count("Promoted version 1") == 1
    assert "Nothing new" in log
    assert "stages.study" not in log
    assert champion_of(project).data.tags["promotion.reason"] == "there was no champion"
    assert project.run("git", "status", "--porcelain") == ""


def test_with_nothing_new_neither_command_loads_mlflow_or_torch(project):
    for command in (["dvc", "repro"], ["jcnn", "retrain"]):
        started = time.monotonic()
        said = project.run(*command, PYTHONPROFILEIMPORTTIME="1")
        assert not re.search(r"\| +(mlflow|torch)$", said, re.MULTILINE)
    assert "Nothing new" in said
    assert time.monotonic() - started < project.seconds / 8


def test_new_files_are_awaited_trained_on_and_move_no_old_image(project):
    splits, rng = pd.read_csv(project.folder / "splits.csv"), np.random.default_rng(1)
    project.first = {path: path.read_bytes() for path in project.data.rglob("*.png")}
    project.first_key = champion_of(project).data.tags["jcnn.run_key"]
    toy.picture("disc", "disc", rng)[0].save(project.data / "images/disc/disc50.png")
    (project.data / "images/cross/cross50.png").unlink()
    image, mask = toy.picture("disc", "disc", rng)
    image.save(content := io.BytesIO(), "PNG")
    (drawn := project.folder / "data/drawn/disc").mkdir(parents=True)
    mask.save(drawn / "late.png.png")
    (project.folder / "notes.txt").write_text("staged by the user")
    project.run("git", "add", "notes.txt")

    with (project.data / "images/disc/late.png").open("wb", buffering=0) as late:
        late.write(content.getvalue()[:100])
        threading.Timer(3, late.write, [content.getvalue()[100:]]).start()
        said = retrain(project.folder)
    assert said.startswith("Promoted version 2"), said
    assert champion_of(project).data.tags["promotion.reason"] in said
    manifest = pd.read_parquet(project.folder / "build/dataset/manifest.parquet").set_index("image")
    assert manifest.loc["disc/late.png", ["height", "annotation"]].tolist() == [32, "pixels"]
    assert manifest["left_out"].isna().all()
    old = splits.set_index("image")["split"].drop("cross/cross50.png")
    assert manifest["split"][old.index].tolist() == old.tolist()
    assert "data/drawn.dvc" in project.run("git", "ls-files")
    assert project.run("git", "status", "--porcelain") == "A  notes.txt\n"


def test_a_rollback_outlasts_the_next_retrain(project):
    assert "The champion is version 1" in project.run("jcnn", "rollback")
    assert "was rolled back" in retrain(project.folder)
    assert champion_of(project).data.tags["jcnn.run_key"] == project.first_key
    with pytest.raises(JcnnError, match="no earlier champion"):
        champion.roll_back(project.folder)
    assert champion.promote(project.folder, 2).startswith("Promoted version 2")


@contextmanager
def champion_stays(project):
    before = champion_of(project).info.run_id
    yield
    assert champion_of(project).info.run_id == before


def test_bad_new_annotations_stop_a_retrain_before_training(project, monkeypatch):
    monkeypatch.setattr("jcnn.service.sources.QUIET_SECONDS", 0)
    (bad := project.data / "masks/disc9.png").write_bytes(b"not a picture")
    with champion_stays(project), pytest.raises(JcnnError, match=r"cannot be read: .*disc9\.png"):
        retrain(project.folder)
    bad.unlink()
    assert (project.folder / "build/guided").is_dir()


def test_a_delivery_with_swapped_class_names_stops_before_training(project, monkeypatch):
    monkeypatch.setattr("jcnn.service.sources.QUIET_SECONDS", 0)
    rng, late = np.random.default_rng(2), []
    for shape, name in [("disc", "cross"), ("cross", "disc")] * 30:
        late.append(project.data / f"images/{name}/swapped{len(late)}.png")
        toy.picture(shape, shape, rng)[0].save(late[-1])
    with champion_stays(project), pytest.raises(JcnnError, match="new images labelled cross, it"):
        retrain(project.folder)
    for path in late:
        path.unlink()


@pytest.mark.parametrize(
    ("limit", "name", "value", "message"),
    [
        ("", "alpha", "1e39", "stopped being a number"),
        ("ulimit -d 4000000;", "batch_size", 2_000_000, "(?i)out of memory"),
        ("ulimit -f 40;", "alpha", 2, "The disk is full"),
    ],
)
def test_a_fault_is_a_clear_error_and_the_champion_stays(project, limit, name, value, message):
    with champion_stays(project), setting(project, name, value):
        said = project.run("bash", "-c", f"{limit} jcnn retrain", fails=True)
    assert re.search(message, said), said


def test_a_server_that_is_down_keeps_the_model_and_a_shortcut_never_wins(project):
    dead = f"http://127.0.0.1:{free_port()}"
    with champion_stays(project), setting(project, "swap", "false"), setting(project, "alpha", 0):
        said = project.run("jcnn", "retrain", fails=True, MLFLOW_TRACKING_URI=dead)
        assert f"MLflow at {dead} failed" in said
        assert time.time() - (project.folder / "report.html").stat().st_mtime < 30
        assert len(project.runs()) == 2
        assert "train" not in project.stages_run("dvc", "repro")
        said = retrain(project.folder)
    tags = project.runs()[-1].data.tags
    assert said.startswith("Kept the champion, version 2"), said
    assert (tags["promotion.decision"], tags["promotion.reason"] in said) == ("rejected", True)
    project.run("git", "checkout", "params.yaml")


def environment_with(requirements, folder):
    """Make a virtual environment that links to these distributions and theirs, and to no other."""
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/*/site-packages"))
    waiting, seen = [Requirement(line) for line in requirements], set()
    while waiting:
        wanted = waiting.pop()
        found = metadata.distribution(wanted.name)
        if (found.name, *wanted.extras) not in seen:
            seen.add((found.name, *wanted.extras))
            for top in {path.parts[0] for path in found.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(found.locate_file(top))
            for need in map(Requirement, found.requires or []):
                extras = ({"extra": extra} for extra in ["", *wanted.extras])
                if not need.marker or any(map(need.marker.evaluate, extras)):
                    waiting.append(need)
    (uvicorn := folder / "bin/uvicorn").write_text('#!/bin/sh\nexec python -m uvicorn "$@"\n')
    uvicorn.chmod(0o755)


def test_the_champion_is_served_with_its_stated_requirements_alone(project, tmp_path):
    place = client_of(project).get_model_version_download_uri("jcnn", "2")
    logged = Path(urllib.request.url2pathname(place.removeprefix("file://")))
    environment_with((logged / "requirements.txt").read_text().split(), tmp_path / "venv")
    variables = {
        "PYTHONPATH": "",
        "PATH": f"{tmp_path / 'venv/bin'}:/usr/bin:/bin",
        "MLFLOW_TRACKING_URI": f"sqlite:///{project.folder / 'mlflow.db'}",
    }
    host = Project(tmp_path, project.environment | variables)
    assert not list(tmp_path.glob("venv/lib/*/site-packages/*jcnn*"))

    paths = [project.data / "images/cross/cross7.png", tmp_path / "wide.jpg"]
    wide = Image.new("RGB", (64, 48))
    wide.paste(Image.open(project.data / "images/disc/disc0.png").resize((48, 48)), (8, 0))
    wide.save(paths[1])

    def ask(contents, form="dataframe_records", **params):
        records = [{"image": base64.b64encode(content).decode()} for content in contents]
        body = json.dumps({form: records, "params": params}).encode()
        headers = {"Content-Type": "application/json"}
        with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as reply:
            return pd.DataFrame(json.load(reply)["predictions"])

    serve = "python", "-m", "mlflow", "models", "serve", "-m", "models:/jcnn@champion"
    with host.serving(*serve, "--env-manager", "local") as address:
        url, contents = f"{address}/invocations", [path.read_bytes() for path in paths]
        served, heatmaps = ask(contents), ask(contents, heatmap=True)["heatmap"]
        assert all(ask(contents, form).equals(served) for form in ("inputs", "instances"))
        with pytest.raises(urllib.error.HTTPError) as refusal:
            ask([contents[0], b"not a picture"])
        assert refusal.value.code == 400
        assert json.load(refusal.value)["message"].startswith("image 2 cannot be read")

    model = jcnn.load_model(next(logged.rglob("model.json")).parent)
    expected = jcnn.predict(model, paths).drop(columns="image")
    pd.testing.assert_frame_equal(served, expected, check_dtype=False, atol=1e-5)
    heat = np.array(Image.open(io.BytesIO(base64.b64decode(heatmaps[1]))))
    assert heat.shape == (24, 32)
    disc = np.array(Image.open(project.data / "masks/disc0.png").resize((24, 24))) > 127
    assert heat[:, 4:28][disc].mean() > 2 * heat[:, 4:28][~disc].mean()


def test_a_team_shares_the_champion_but_not_the_data_and_a_clone_trains_nothing(
    project, postgres, tmp_path
):
    project.run("git", "clone", ".", tmp_path / "first")
    remote = tmp_path / "remote"
    for where in (project, first := Project(tmp_path / "first", project.environment)):
        where.run("dvc", "remote", "add", "--local", "--default", "team", remote)
    project.run("dvc", "push", "--all-tags")
    first.run("dvc", "pull")

    server = Project(tmp_path, project.environment | MLFLOW_DEFAULTS)
    command = "mlflow", "server", "--backend-store-uri", postgres, "--workers", "1"
    with server.serving(*command, "--allowed-hosts", "mlflow.example.org,127.0.0.1:*") as address:
        proxied = urllib.request.Request(address, headers={"Host": "mlflow.example.org"})
        assert urllib.request.urlopen(proxied).status == 200
        said = first.run("jcnn", "retrain", MLFLOW_TRACKING_URI=address)
        assert set(re.findall(r"Running stage '(\w+)'", said)) == {"stamp", "inventory", "publish"}
        assert "Nothing new" in said
        tags = champion_of(first, address).data.tags
        assert tags["jcnn.run_key"] == champion_of(project).data.tags["jcnn.run_key"]
        assert "Running" not in first.run("jcnn", "retrain", MLFLOW_TRACKING_URI=address)
    assert f"publishes to {address}" in first.run("jcnn", "retrain", fails=True)
    assert not (first.folder / "mlflow.db").exists()

    first.run("git", "checkout", project.runs()[0].data.tags["mlflow.source.git.commit"])
    first.run("dvc", "pull")
    assert not (first.folder / "data/kept").exists()
    sent = {path.read_bytes() for path in remote.rglob("*") if path.is_file()}
    assert sent.isdisjoint(path.read_bytes() for path in project.data.glob("images/*/*"))
    kept = project.folder / snapshots.FOLDER / project.first_key[:12]
    copies = {Path("/", path.relative_to(kept)): path.read_bytes() for path in kept.rglob("*.png")}
    assert copies == project.first
    spec = files.read_json(first.folder / "build/guided/model.json")
    assert spec["data_hash"] == project.runs()[0].data.tags["data_hash"]


def test_pruning_spares_the_champion_the_one_before_and_the_workspaces_own(project):
    files.write_json(cell := project.folder / ".jcnn/studies/cells/one/figures.json", {})
    assert prune(project.folder, 0, cache=False) == []
    assert champion.promote(project.folder, 3).startswith("Promoted version 3")
    assert [version.number for version in prune(project.folder, 0, cache=True)] == ["1"]
    assert cell.exists()
    assert "No version is old" in project.run("jcnn", "prune", "--studies")
    assert not cell.exists()
    assert len(list(project.folder.glob("mlartifacts/**/model.safetensors"))) == 2
    assert len(list(project.folder.glob("mlartifacts/*/artifacts/report.html"))) == 2
    assert history.tag_of(project.first_key) not in project.run("git", "tag")
    cached = {path.read_bytes() for path in (project.folder / snapshots.FOLDER).rglob("*.png")}
    deleted, kept = (project.first[project.data / f"images/cross/cross{n}.png"] for n in (50, 51))
    assert (deleted in cached, kept in cached) == (False, True)
    assert "The champion is version 2" in champion.roll_back(project.folder)


def test_a_deleted_store_is_rebuilt_with_its_champion_and_not_the_latest_model(project, tmp_path):
    before = champion_of(project).data
    (project.folder / "mlflow.db").unlink()
    shutil.rmtree(project.folder / "mlartifacts")
    assert "was rolled back" in project.run("jcnn", "retrain")
    copy = shutil.copy(project.folder / "mlflow.db", tmp_path)  # MLflow holds the old file open.
    after = champion_of(project, f"sqlite:///{copy}").data
    assert (after.metrics, after.params) == (before.metrics, before.params)
    for name in ("jcnn.run_key", "promotion.reason", "mlflow.source.git.commit"):
        assert after.tags[name] == before.tags[name]
