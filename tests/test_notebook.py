import gc
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest

import jcnn
from jcnn import files
from jcnn.errors import DataError, SettingsError
from tests import toy

OFFLINE = {"model": {"pretrained": False}, "train.epochs": 15}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_the_manuals_example_runs_and_leaves_only_the_model(tmp_path, scratch):
    toy.write(tmp_path).joinpath("images").rename("photos")
    toy.write_misleading(Path("new-photos"))
    toy.picture("disc", "cross", np.random.default_rng(0))[0].resize((64, 48)).save("cat.jpg")
    before = files.hash_folder(Path("photos"))
    page = (Path(__file__).parents[1] / "docs/python.md").read_text("utf-8")
    example = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    exec(example.replace('{"alpha": 1.5}', repr(OFFLINE)), scope := {})

    table = scope["answers"]
    assert (table["label"] == [Path(name).parent.name for name in table["image"]]).mean() > 0.85
    assert scope["heat"].shape == (48, 64)
    assert scope["audit"].uses_shortcut is False
    assert jcnn.load_model("pets").predict("new-photos").equals(table)
    assert files.hash_folder(Path("photos")) == before
    scope.clear()
    gc.collect()
    assert not list(scratch.glob("jcnn-*"))


def test_bad_input_is_refused_and_leaves_nothing(tmp_path, scratch):
    toy.write(tmp_path, classes=["disc"], count=8)
    with pytest.raises(SettingsError, match="Did you mean alpha"):
        jcnn.fit("images", settings={"alpah": 2})
    with pytest.raises(DataError, match="nowhere"):
        jcnn.fit("nowhere", settings=OFFLINE)
    assert not list(scratch.glob("jcnn-*"))


def test_saving_never_replaces_a_folder_of_other_files(calibrated, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(DataError, match="something else"):
        calibrated.save(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
