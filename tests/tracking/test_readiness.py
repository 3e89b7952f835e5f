import pytest

from jcnn import config
from jcnn.errors import JcnnError
from jcnn.tracking import publish, readiness
from jcnn.tracking.receipts import Receipt
from tests.projects import free_port


@pytest.fixture(autouse=True)
def no_server(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def test_a_deleted_experiment_is_refused_also_after_a_published_run(tmp_path):
    settings = config.load()
    with publish.open_registry(settings, tmp_path) as registry:
        Receipt("publish", settings, tmp_path).save("key", "run", "name")
        readiness.check(settings, tmp_path)
        registry.client.delete_experiment(registry.experiment)
    with pytest.raises(JcnnError, match="experiment jcnn was deleted"):
        readiness.check(settings, tmp_path)


def test_an_address_that_mlflow_cannot_use_is_refused(tmp_path):
    with pytest.raises(JcnnError, match=r"Check tracking\.server"):
        readiness.check(config.load(overrides={"tracking.server": "htp://127.0.0.1"}), tmp_path)


def test_a_server_that_is_down_does_not_hold_up_training(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    server = f"http://127.0.0.1:{free_port()}"
    readiness.check(config.load(overrides={"tracking.server": server}), tmp_path)
    assert "does not answer" in capsys.readouterr().out
