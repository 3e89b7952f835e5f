"""Watch the user's files, so that none is read while it is being written."""

import time
from pathlib import Path

from jcnn import files, layout
from jcnn.annotations import class_lists
from jcnn.config import DataSettings
from jcnn.errors import DataError
from jcnn.intake import inventory

QUIET_SECONDS = 5.0
LONGEST_WAIT_SECONDS = 600
States = dict[str, tuple[int, int, int]]


def states(data: DataSettings, home: Path) -> States:
    """Return the state of each file that the pipeline would read, by absolute path."""
    try:
        taken = inventory.take(data, None, home / layout.DRAWN)
    except DataError:  # The demo has yet to draw them, or the pipeline will say what is wrong.
        return {}
    marks = *taken.annotations, *taken.artefacts, taken.drawn
    sources = list(filter(None, [taken.images, *taken.external, *taken.labels, *marks]))
    folders = [source.folder.resolve() for source in sources]
    paths = [f"{f}/{name}" for f, s in zip(folders, sources, strict=True) for name in s.hashes]
    if taken.class_lists:
        paths += [str(path) for folder in folders if (path := class_lists.find(folder, folder))]
    return files.states(paths)


def settle(data: DataSettings, home: Path) -> States:
    """Wait until no file has changed for `QUIET_SECONDS`, and return their states."""
    before, deadline = states(data, home), time.monotonic() + LONGEST_WAIT_SECONDS
    while time.monotonic() < deadline:
        newest = max((changed for _, _, changed in before.values()), default=0) / 1e9
        if (left := min(QUIET_SECONDS, newest + QUIET_SECONDS - time.time())) <= 0:
            return before
        print("Waiting for new files to settle.", flush=True)
        time.sleep(left)
        before, earlier = states(data, home), before
        if before == earlier:
            return before
    raise still_changing(data, home)


def still_changing(data: DataSettings, home: Path) -> DataError:
    now = states(data, home)
    latest = max(now, key=lambda path: now[path][2], default=data.images)
    return DataError(f"Files such as {latest} keep changing. Retrain when the copying is done.")
