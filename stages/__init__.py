"""One module a DVC stage. Each names its paths and calls the library."""

import sys
from pathlib import Path

# `dvc exp run --temp` must run its own copy of the library, not the workspace's editable install.
_library = Path(__file__).parents[1] / "pipeline"
if (_library / "jcnn").is_dir():
    sys.path.insert(0, str(_library))
