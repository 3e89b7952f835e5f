import shutil

import pytest

from jcnn import config, files
from jcnn.errors import JcnnError
from jcnn.tracking import publish, store
from jcnn.tracking.registry import PROJECT_TAG


def test_a_relative_sqlite_address_means_the_project(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///other.db")
    assert store.tracking_uri(config.load(), tmp_path) == f"sqlite:///{tmp_path}/other.db"


def test_a_login_is_removed_and_no_text_after_an_address():
    assert store.without_password("postgresql://me:a @b#c@db/runs") == "postgresql://db/runs"
    params = "server: http://host:5000 # ask bob@example.com\nother: http://host\nmodel: me@work\n"
    assert store.without_password(params) == params


def test_a_moved_project_keeps_its_files_and_a_stranger_leaves_its_champion(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    old, new, settings = tmp_path / "old", tmp_path / "new place", config.load()
    files.write_json(old / "jcnn.json", {"id": "first"})
    with publish.open_registry(settings, old) as registry:
        client = registry.client
        run = client.create_run(registry.experiment, tags={PROJECT_TAG: "first"}).info
        client.log_text(run.run_id, "weights", "model.txt")
        client.create_registered_model("jcnn")
        client.create_model_version("jcnn", run.artifact_uri, run.run_id)
        registry.promote(registry.version("1"))

    shutil.copytree(old, new)
    shutil.rmtree(old)
    with publish.open_registry(settings, new) as registry:
        assert registry.champion().run.info.artifact_uri.startswith(new.as_uri())
        assert registry.client.create_run(registry.experiment).info.artifact_uri.startswith(
            new.as_uri()
        )

    files.write_json(new / "jcnn.json", {"id": "second"})
    with publish.open_registry(settings, new) as registry:
        assert registry.versions() == []
        with pytest.raises(JcnnError, match="not from this project"):
            registry.champion()
