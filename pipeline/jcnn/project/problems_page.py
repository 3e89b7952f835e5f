"""Keep a project's problems.html true to its present data.

The page is an output of `validate`, so DVC restores it with the data that it describes. A stage
that stops writes the cause there, and DVC then sees that the page has changed.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jcnn import files, layout
from jcnn.errors import DataError, SettingsError

PAGE = Path("problems.html")


@contextmanager
def showing_stops() -> Iterator[None]:
    """Put a fault of the data on the page, in place of what it said about earlier data."""
    try:
        yield
    except (DataError, SettingsError) as error:
        from jcnn.report.problems import write_stop

        write_stop(error, PAGE)
        raise


def lasting() -> Path:
    """Return where the user finds the page. A temporary experiment's own folder is deleted."""
    if Path.cwd().resolve() == layout.home():
        return layout.home() / PAGE
    name = os.environ.get("DVC_EXP_NAME", "experiment")
    copy = layout.home() / ".jcnn" / "problems" / f"{name}.html"
    with files.atomic(copy) as draft:
        shutil.copyfile(PAGE, draft)
    return copy
