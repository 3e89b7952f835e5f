"""The alias and the ledger, on a real MLflow store that holds runs of made-up figures."""

import os
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jcnn import config, files
from jcnn.errors import JcnnError
from jcnn.project import git
from jcnn.service import champion
from jcnn.service.prune import prune
from jcnn.tracking import publish, store
from jcnn.tracking.ledger import Ledger
from jcnn.tracking.registry import KEY_TAG, PROJECT_TAG, WEIGHTS_TAG

SETTINGS = config.load()


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    files.write_text((home := tmp_path / "a%20b?c") / "params.yaml", "alpha: 1\n")
    git.run(home, "init")
    return home


def offer(home, key, weights=None, **figures):
    """Log a run, and return what the gate says of it. Without `figures`, promote it by hand."""
    with champion.open_service(SETTINGS, home) as service:
        client, tags = service.registry.client, {KEY_TAG: key, WEIGHTS_TAG: weights or key}
        run = client.create_run(service.registry.experiment, tags=tags | {PROJECT_TAG: "checkout"})
        for name, value in figures.items():
            client.log_metric(run.info.run_id, f"guided.{name}", value)
        files.write_text(model := home / store.ARTIFACTS / "models" / key / "model.txt", key)
        client.set_terminated(run.info.run_id)
        if not client.search_registered_models():
            client.create_registered_model("jcnn")
        client.create_model_version("jcnn", model.parent.as_uri(), run.info.run_id)
        version = service.registry.find(key)
        return service.decide(version) if figures else service.promote(version, "a test")


def state(home):
    with publish.open_registry(SETTINGS, home) as registry:
        return registry.aliases(), len(registry.client.search_model_versions())


def test_a_first_model_that_is_flagged_or_guesses_is_not_put_in_service(home):
    assert "uses a shortcut. `jcnn promote 1`" in offer(home, "a", uses_shortcut=1, beats_chance=1)
    assert "better than chance" in offer(home, "b", beats_chance=0)
    assert state(home) == ({}, 2)
    assert offer(home, "c", beats_chance=1).startswith("Promoted version 3")
    assert "better than chance" in offer(home, "d", beats_chance=0)
    assert list(home.parent.iterdir()) == [home]


def test_withdrawn_weights_stay_out_under_any_other_run_until_promoted(home):
    offer(home, "a"), offer(home, "b"), offer(home, "b again", "b")
    assert "same weights" in champion.roll_back(home)
    champion.roll_back(home)
    prune(home, 0, cache=False)
    assert "`jcnn rollback` withdrew" in offer(home, "moved", "b", beats_chance=1)
    assert state(home)[0] == {"champion": "1"}
    champion.promote(home, 4)
    assert Ledger.load(home).withdrawn == []


def test_files_that_cannot_be_seen_are_an_error_and_nothing_is_deleted(home):
    offer(home, "a")
    (home / store.ARTIFACTS).rename(home / "unmounted")
    with publish.open_registry(SETTINGS, home) as registry:
        for step in (lambda: registry.find("a"), lambda: publish.rebuild(registry, home)):
            with pytest.raises(JcnnError, match="cannot be seen"):
                step()
    shutil.rmtree(home / store.ARTIFACTS, ignore_errors=True)
    (home / "unmounted").rename(home / store.ARTIFACTS)
    assert state(home) == ({"champion": "1"}, 1)


def test_commands_work_after_the_champions_run_is_deleted_and_collected(home):
    offer(home, "a"), offer(home, "b")
    with publish.open_registry(SETTINGS, home) as registry:
        registry.client.delete_run(registry.champion().run.info.run_id)
    assert "The champion is version 1" in champion.roll_back(home)
    assert Ledger.load(home).runs["b"][champion.DECISION] == "rolled back"

    champion.promote(home, 2)
    uri = store.tracking_uri(SETTINGS, home)
    collect = [sys.executable, "-m", "mlflow", "gc", "--backend-store-uri", uri]
    subprocess.run(collect, env=os.environ | {"MLFLOW_TRACKING_URI": uri}, check=True)
    assert prune(home, 1, cache=False) == []
    assert champion.promote(home, 1).startswith("Promoted version 1")


def test_a_store_may_take_longer_over_an_upload_than_over_its_first_answer(home, monkeypatch):
    class Slow(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/health" else 404)
            self.end_headers()

        def do_PUT(self):
            time.sleep(1.5)
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    from mlflow.store.artifact.http_artifact_repo import HttpArtifactRepository

    monkeypatch.setattr(store, "FIRST_ANSWER_SECONDS", 1)
    with ThreadingHTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address, received = f"http://127.0.0.1:{server.server_port}", []
        with store.connect(config.load(overrides={"tracking.server": address}), home):
            HttpArtifactRepository(address).log_artifact(str(home / "params.yaml"))
        server.shutdown()
    assert received == [b"alpha: 1\n"]
    assert int(os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"]) >= 120
