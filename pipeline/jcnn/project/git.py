"""Run git in a project."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from jcnn.errors import JcnnError

STAND_IN_AUTHOR = {"user.name": "jcnn", "user.email": "jcnn@localhost"}


def run(folder: Path, *arguments: str, config: Mapping[str, str] | None = None) -> str:
    """Return what the command prints. `config` holds for this call alone."""
    options = [word for key, value in (config or {}).items() for word in ("-c", f"{key}={value}")]
    command = ["git", *options, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise JcnnError(f"`git {arguments[0]}` failed in {folder}: {done.stderr.strip()}")
    return done.stdout.rstrip()


def knows_author(folder: Path) -> bool:
    try:
        run(folder, "var", "GIT_COMMITTER_IDENT", config={"user.useConfigOnly": "true"})
    except JcnnError:
        return False
    return True


def head(folder: Path) -> str:
    """Return the current commit, or nothing before the first."""
    try:
        return run(folder, "rev-parse", "--verify", "HEAD")
    except JcnnError:
        return ""
