"""What release 0.3.0 stored still opens. Its own code, taken from git, writes the files."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import jcnn
from tests import toy
from tests.projects import Project

RELEASE = "bd06555"
WRITE_MODELS = """
import pathlib, torch, jcnn
from jcnn.models.classifier import Classifier, Spec
assert jcnn.__version__ == "0.3.0"
for name, stages in [("small", (-1,)), ("resnet10t", (-2, -1)), ("test_vit", (-1,))]:
    torch.manual_seed(0)
    model = Classifier(Spec(backbone=name, stages=stages, classes=["a", "b"], size=(32, 32)))
    model.head.project.weight.data *= 20
    model.save(pathlib.Path(f"{name}-model"))
    jcnn.predict(jcnn.load_model(f"{name}-model"), ["pictures"]).to_csv(f"{name}.csv")
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory, bare):
    """An environment in which `jcnn` is that release."""
    folder = tmp_path_factory.mktemp("released")
    archive = ["git", "archive", "--output", folder / "source.tar", RELEASE]
    if subprocess.run(archive, cwd=Path(__file__).parents[2]).returncode:
        pytest.skip(f"git has no commit {RELEASE} here")
    shutil.unpack_archive(folder / "source.tar", folder)
    return bare | {"PYTHONPATH": str(folder / "pipeline")}


def test_models_of_formats_1_and_2_answer_as_they_did(released, tmp_path):
    (tmp_path / "pictures").mkdir()
    rng = np.random.default_rng(0)
    toy.picture("disc", "disc", rng)[0].save(tmp_path / "pictures/photo.png")
    scan = rng.integers(0, 900, (32, 32)).astype(np.uint16)
    scan[0, 0] = 60_000  # Today's grey scale would ignore this marker.
    Image.fromarray(scan).save(tmp_path / "pictures/scan.png")
    Project(tmp_path, released).run("python", "-c", WRITE_MODELS)
    for name in ("small", "resnet10t", "test_vit"):
        model = jcnn.load_model(tmp_path / f"{name}-model")
        model.save(tmp_path / "saved again")
        for one in (model, jcnn.load_model(tmp_path / "saved again")):
            now = jcnn.predict(one, [tmp_path / "pictures"])["p_a"]
            np.testing.assert_allclose(now, pd.read_csv(tmp_path / f"{name}.csv")["p_a"], atol=1e-4)


def test_a_project_keeps_its_splits_runs_and_champion_through_an_upgrade(released, bare, tmp_path):
    toy.write(tmp_path, count=30)
    Project(tmp_path, released).run(
        *("jcnn", "init", "project", "--images=images", "--annotations=masks"),
        *("--set=model.pretrained=false", "--set=train.steps=20"),
    )
    old, new = (Project(tmp_path / "project", environment) for environment in (released, bare))
    assert "Promoted version 1" in old.run("jcnn", "retrain")
    splits = (old.folder / "splits.csv").read_text()

    assert "Run `jcnn upgrade`" in new.run("dvc", "repro", fails=True)
    new.run("jcnn", "upgrade")
    assert "version 2" in new.run("jcnn", "retrain")
    assert (new.folder / "splits.csv").read_text() == splits
    assert len(new.runs()) == 2
    new.run("jcnn", "predict", "../images", "--csv=../answers.csv", "--model=models:/jcnn/1")
    assert len(pd.read_csv(tmp_path / "answers.csv")) == 60
