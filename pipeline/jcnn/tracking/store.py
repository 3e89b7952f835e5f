"""Find, create and open a project's MLflow store."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from jcnn import files
from jcnn.config import Settings
from jcnn.errors import JcnnError
from jcnn.tracking.ledger import LEDGER, Ledger

if TYPE_CHECKING:
    from mlflow import MlflowClient

DATABASE = "mlflow.db"
ARTIFACTS = "mlartifacts"
SQLITE = "sqlite:///"
DATABASE_SERVERS = ("postgresql", "mysql", "mssql")
FIRST_ANSWER_SECONDS = 10
PLACES = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_RECORD_ENV_VARS_IN_MODEL_LOGGING": "false",
    # MLflow's own values wait four minutes for a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "600",  # Weights can take minutes to upload.
    # The job runner starts nine more processes, which the UI does not need.
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


class Unreachable(JcnnError):
    """The store does not answer, as opposed to answering with a refusal."""


def server_of(settings: Settings) -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or settings.tracking.server


def shared_server(settings: Settings) -> str | None:
    """Return the server's address as it may be written down, or None for a SQLite file."""
    server = server_of(settings)
    return without_password(server) if server and not server.startswith(SQLITE) else None


def without_password(text: str) -> str:
    """Remove the login from each address. One ends with its line, or at a YAML comment."""
    return re.sub(r"//((?! #)[^/\n])*@", "//", text)


def tracking_uri(settings: Settings, home: Path) -> str:
    """Return the store's address, first creating the project's own store if it is needed."""
    for name, value in MLFLOW_DEFAULTS.items():
        os.environ.setdefault(name, value)
    server, own = server_of(settings), _sqlite(home / DATABASE)
    if server and server.startswith(SQLITE):  # An experiment runs in a folder that is then deleted.
        server = _sqlite(home / server.removeprefix(SQLITE))
    if server and server != own:
        return server
    if not server:
        refuse_fallback(Ledger.load(home).server, home)
    # Two creators at once, or a kill half-way, would leave a database that never opens again.
    with lock(home, "create-store"):
        if not (home / DATABASE).exists():
            from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

            with files.atomic(home / DATABASE) as draft:
                SqlAlchemyStore(_sqlite(draft), (home / ARTIFACTS).as_uri()).engine.dispose()
        _follow_move(home)
    return own


def refuse_fallback(server: str | None, home: Path) -> None:
    """Stop a project that has used this server. A scheduler lacks the shell's variables."""
    if server:
        raise JcnnError(
            f"This project publishes to {server}, but neither tracking.server nor "
            "MLFLOW_TRACKING_URI is set here. Set one. To go back to a local store, set "
            f"`server` to null in {home / LEDGER} and run `dvc repro`."
        )


def _follow_move(home: Path) -> None:
    """MLflow records absolute paths, so a moved or copied project would use its old folder."""
    with closing(sqlite3.connect(home / DATABASE, timeout=60)) as database, database:
        query = "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
        old = database.execute(query).fetchone()[0].removesuffix("/0")
        if old.startswith("file:") and old != (new := (home / ARTIFACTS).as_uri()):
            for table, column in PLACES.items():
                database.execute(
                    f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new)
                )


def lock(home: Path, name: str) -> FileLock:
    return FileLock(home / ".jcnn" / f"{name}.lock")


@contextmanager
def turn(home: Path) -> Iterator[None]:
    """Wait for the project's other jcnn commands that run DVC or move the champion."""
    held = lock(home, "retrain")
    try:
        held.acquire(timeout=0)
    except TimeoutError:
        print("Waiting for another jcnn command in this project to end.", flush=True)
        held.acquire()
    try:
        yield
    finally:
        held.release()


@contextmanager
def connect(settings: Settings, home: Path) -> Iterator["MlflowClient"]:
    uri = tracking_uri(settings, home)
    import mlflow
    import sqlalchemy

    given = os.environ.get("MLFLOW_TRACKING_URI")
    mlflow.set_tracking_uri(uri)
    if not given:  # MLflow exports it, and `server_of` would take that for the user's choice.
        os.environ.pop("MLFLOW_TRACKING_URI", None)
    try:
        if uri.startswith(DATABASE_SERVERS):  # MLflow would retry one that is down for minutes.
            sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()
        if uri.startswith("http"):
            _knock(uri)
        yield mlflow.MlflowClient()
    except (mlflow.MlflowException, sqlalchemy.exc.SQLAlchemyError) as error:
        cause = without_password(str(error))
        is_down = isinstance(error, sqlalchemy.exc.OperationalError) or isinstance(
            error.__context__, OSError
        )
        raise (Unreachable if is_down else JcnnError)(
            f"MLflow at {without_password(uri)} failed: {cause}\n"
            "The project's files are unharmed. Check tracking.server and MLFLOW_TRACKING_URI, "
            "and run the command again."
        ) from None


def _knock(server: str) -> None:
    """Learn soon that a server is silent. Any answer will do, as the requests that follow tell."""
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    patience = min(FIRST_ANSWER_SECONDS, int(os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"]))
    http_request(get_default_host_creds(server), "/health", "GET", timeout=patience)


def _sqlite(path: Path) -> str:
    """SQLAlchemy reads the path as part of a URL."""
    return SQLITE + path.as_posix().replace("%", "%25").replace("?", "%3F")
