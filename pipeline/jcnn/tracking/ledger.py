"""promotions.json: the decisions and the champions, kept in git so that a store can be rebuilt."""

from collections.abc import Collection
from itertools import groupby
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from jcnn import files
from jcnn.errors import DataError

LEDGER = Path("promotions.json")


class Ledger(BaseModel):
    """Runs are known by their keys.

    Attributes:
        server: Where the champion is served from, or None for the project's own store.
        champions: The last is in service, and a rollback returns to the one before it.
        runs: The MLflow tags that hold each run's decision, oldest run first.
        withdrawn: Hashes of the weights that were rolled back. Another run may hold the same.
        unreadable: The annotation files that could not be read when the last run was recorded.
    """

    server: str | None = None
    champions: list[str] = []
    runs: dict[str, dict[str, str]] = {}
    withdrawn: list[str] = []
    unreadable: list[str] = []

    @classmethod
    def load(cls, home: Path) -> Self:
        path = home / LEDGER
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValidationError:
            raise DataError(f"{path} is damaged. Restore it from git.") from None

    def forget(self, keys: Collection[str]) -> None:
        """Drop these runs. A champion from both before and after them then counts once."""
        kept = (key for key in self.champions if key not in keys)
        self.champions = [key for key, _ in groupby(kept)]
        self.runs = {key: tags for key, tags in self.runs.items() if key not in keys}

    def save(self, home: Path) -> None:
        files.write_json(home / LEDGER, self.model_dump())
