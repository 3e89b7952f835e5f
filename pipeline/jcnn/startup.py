"""What a short-lived program sets before it imports PyTorch, timm or MLflow."""

import atexit
import gc
import json
import sys
from pathlib import Path

PROJECT_FORMAT = 2


def spare_the_collector() -> None:
    """Stop Python from searching their million objects for cycles, again and again and at exit.

    That takes a third of a short command. It holds for the whole process, so programs call it and
    library functions do not.
    """
    _refuse_older_stages()
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


def _refuse_older_stages() -> None:
    """Every release's stages call this module first. Older ones would fail on their imports."""
    stages = getattr(sys.modules.get("stages"), "__file__", None)
    record = Path(stages).parents[1] / "jcnn.json" if stages else None
    if (
        record
        and record.exists()
        and json.loads(record.read_bytes())["format_version"] < PROJECT_FORMAT
    ):
        sys.exit(
            f"error: {record.parent} has the stages of an older jcnn. Run `jcnn upgrade` there."
        )
