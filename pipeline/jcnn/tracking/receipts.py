"""Tell that work is already done without importing MLflow, which takes seconds."""

from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jcnn import files
from jcnn.config import Settings
from jcnn.tracking import store

PATIENCE = 2  # Seconds.


class Receipt:
    """A result that holds while its inputs and the store are as they were. Doubt voids it."""

    def __init__(self, name: str, settings: Settings, home: Path) -> None:
        self._path = home / ".jcnn" / f"{name}.json"
        self._settings, self._home = settings, home
        self.saved: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            self.saved = files.read_json(self._path)

    def result(self, inputs: object) -> str | None:
        holds = self.saved.get("inputs") == files.hash_value(inputs) and self.store_is_unchanged()
        return self.saved["result"] if holds else None

    def store_is_unchanged(self) -> bool:
        """Tell whether the same names lead to the same store, in the same state."""
        if self.saved.get("names") != self._names():
            return False
        state = self._store_state(self.saved["run"])
        return state is not None and state == self.saved["store"]

    def save(self, inputs: object, run_id: str, result: str) -> None:
        self.saved = {
            "inputs": files.hash_value(inputs),
            "run": run_id,
            "names": self._names(),
            "server": store.shared_server(self._settings),
            "store": self._store_state(run_id),
            "result": result,
        }
        files.write_json(self._path, self.saved)

    def _names(self) -> list[str]:
        return [self._settings.tracking.experiment, self._settings.tracking.model]

    def _store_state(self, run_id: str) -> str | None:
        server = store.server_of(self._settings) or store.SQLITE + store.DATABASE
        if server.startswith(store.SQLITE):
            database = self._home / server.removeprefix(store.SQLITE)
            models = sorted(path.name for path in self._home.glob(f"{store.ARTIFACTS}/models/*"))
            return files.hash_value([files.states([database, f"{database}-wal"]), models])
        if not server.startswith("http"):
            return None
        from http.client import HTTPException
        from urllib.request import urlopen

        queries = {
            "runs": {"run_id": run_id},
            "registered-models": {"name": self._settings.tracking.model},
        }
        replies = []
        try:
            for kind, query in queries.items():
                url = f"{server.rstrip('/')}/api/2.0/mlflow/{kind}/get?{urlencode(query)}"
                with urlopen(url, timeout=PATIENCE) as reply:
                    replies.append(reply.read().hex())
        except (OSError, ValueError, HTTPException):  # MLflow's client gets through, or explains.
            return None
        return files.hash_value(replies)
