"""Text that makes a scheduler call `jcnn retrain` every night."""

import json
import os
import re
import shlex
import sys
from datetime import time
from pathlib import Path

from jcnn.errors import JcnnError
from jcnn.tracking.store import without_password

LOG = "retrain.log"
PASSED_ON = ("MLFLOW_TRACKING_URI", "HF_HOME")


def cron(home: Path, at: time) -> str:
    variables = [f"{name}={shlex.quote(value)}" for name, value in _variables().items()]
    command = " ".join([*variables, shlex.join(_command(home)), ">>", shlex.quote(str(home / LOG))])
    return f"{at.minute} {at.hour} * * * " + command.replace("%", r"\%") + " 2>&1\n"


def systemd(home: Path, at: time) -> str:
    def quote(word: str) -> str:
        plain = re.fullmatch(r"[\w/.=:-]+", word)
        return word if plain else json.dumps(word, ensure_ascii=False).replace("%", "%%")

    unit = "jcnn-" + re.sub(r"[^A-Za-z0-9]+", "-", home.name).strip("-")
    variables = "".join(f"Environment={quote(f'{k}={v}')}\n" for k, v in _variables().items())
    return f"""\
# ~/.config/systemd/user/{unit}.service
[Unit]
Description=Retrain a jcnn model

[Service]
Type=oneshot
{variables}ExecStart={" ".join(map(quote, _command(home))).replace("$", "$$")}

# ~/.config/systemd/user/{unit}.timer
[Unit]
Description=Retrain a jcnn model every night

[Timer]
OnCalendar=*-*-* {at:%H:%M}
Persistent=true

[Install]
WantedBy=timers.target

# Then run: systemctl --user enable --now {unit}.timer && loginctl enable-linger
"""


def github(_: Path, at: time) -> str:
    return f"""\
# .github/workflows/retrain.yml
# It needs the data in a DVC remote, the secret MLFLOW_TRACKING_URI, and the variable JCNN_PACKAGES:
# what pip should install for jcnn and the remote, such as "git+<jcnn's URL> dvc[s3]".
# Add the remote's credentials under env.
name: Retrain
on:
  schedule:
    - cron: "{at.minute} {at.hour} * * *" # UTC
  workflow_dispatch:
concurrency: retrain
permissions:
  contents: write
jobs:
  retrain:
    runs-on: ubuntu-latest
    env:
      MLFLOW_TRACKING_URI: ${{{{ secrets.MLFLOW_TRACKING_URI }}}}
      JCNN_PACKAGES: ${{{{ vars.JCNN_PACKAGES }}}}
    steps:
      - run: ': "${{MLFLOW_TRACKING_URI:?}}" "${{JCNN_PACKAGES:?}}"'
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "{sys.version_info.major}.{sys.version_info.minor}"
      - run: pip install $JCNN_PACKAGES
      - run: dvc pull
      - run: jcnn retrain
      - run: dvc push
      - run: git push --follow-tags
"""


def _command(home: Path) -> list[str]:
    if "\n" in str(home):
        raise JcnnError(f"A scheduler cannot name {str(home)!r}. Rename it without a line break.")
    return [sys.executable, "-P", "-m", "jcnn", "retrain", "--project", str(home)]


def _variables() -> dict[str, str]:
    """Return the shell's settings that a scheduler would lack."""
    found = {name: os.environ[name] for name in PASSED_ON if os.environ.get(name)}
    if any(value != without_password(value) for value in found.values()):
        raise JcnnError(
            "MLFLOW_TRACKING_URI holds a login, which a schedule must not show. Move it to "
            "~/.mlflow/credentials, or for PostgreSQL to ~/.pgpass."
        )
    return found
