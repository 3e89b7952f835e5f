"""One module a DVC stage. Each names its paths and calls the library."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

# DVC runs whichever `python` is first on PATH, which need not be the one that DVC runs in.
if find_spec("jcnn") is None:
    sys.exit(f"error: {sys.executable} has no jcnn. Activate the environment that has it.")

# PyTorch's idle threads spin for milliseconds, and so stall any run that shares the cores.
os.environ.setdefault("GOMP_SPINCOUNT", "20000")

# `dvc exp run --temp` must run its own copy of the library, not the workspace's editable install.
_library = Path(__file__).parents[1] / "pipeline"
if (_library / "jcnn").is_dir():
    sys.path.insert(0, str(_library))

from jcnn.startup import spare_the_collector  # noqa: E402 - from the copy chosen above.

spare_the_collector()
