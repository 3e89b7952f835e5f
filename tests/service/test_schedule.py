import shlex
import shutil
import subprocess
from datetime import time

import pytest
import yaml

from jcnn.errors import JcnnError
from jcnn.service import schedule

AT = time(3, 30)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:5000")
    return tmp_path / "Jo's 100% $pets"


def test_the_cron_line_keeps_an_odd_path_and_the_server(home):
    line = schedule.cron(home, AT)
    assert line.startswith("30 3 * * * ")
    assert "%" not in line.replace(r"\%", "")  # To cron, a bare one ends the command.
    words = shlex.split(line.replace(r"\%", "%"))
    assert words[words.index("--project") + 1] == str(home)
    assert "MLFLOW_TRACKING_URI=http://127.0.0.1:5000" in words


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_units(home, tmp_path):
    units = []
    for part in schedule.systemd(home, AT).split("# ~/.config/systemd/user/")[1:]:
        name, _, text = part.partition("\n")
        (tmp_path / name).write_text(text)
        units.append(tmp_path / name)
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert (len(units), done.returncode) == (2, 0)
    assert "jcnn" not in done.stderr


def test_the_workflow_pulls_retrains_and_pushes(home):
    workflow = yaml.load(schedule.github(home, AT), yaml.BaseLoader)
    assert workflow["on"]["schedule"] == [{"cron": "30 3 * * *"}]
    commands = [step["run"] for step in workflow["jobs"]["retrain"]["steps"][-4:]]
    assert commands == ["dvc pull", "jcnn retrain", "dvc push", "git push --follow-tags"]


def test_a_password_is_never_printed(home, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://me:secret@127.0.0.1:5000")
    with pytest.raises(JcnnError, match="holds a login"):
        schedule.cron(home, AT)
