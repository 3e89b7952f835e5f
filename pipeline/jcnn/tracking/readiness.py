"""Refuse before any training what `publish` would refuse after it."""

from pathlib import Path

from jcnn.config import Settings
from jcnn.tracking import publish, store
from jcnn.tracking.ledger import Ledger
from jcnn.tracking.receipts import Receipt


def check(settings: Settings, home: Path, *, to_promote: bool = False) -> None:
    """Raise if the store would not take the run. One that is down may be back by then.

    Args:
        to_promote: Also refuse a champion that belongs to another project.
    """
    ledger = Ledger.load(home)
    if not store.server_of(settings):
        store.refuse_fallback(ledger.server, home)
        if not (home / store.DATABASE).exists():
            return
    if not to_promote and Receipt("publish", settings, home).store_is_unchanged():
        return
    try:
        with publish.open_registry(settings, home) as registry:
            if to_promote or ledger.champions:
                registry.champion()
    except store.Unreachable:
        print("warning: MLflow does not answer. The run goes on, and `publish` will try again.")
