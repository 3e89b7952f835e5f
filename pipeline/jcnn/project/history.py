"""Record a run in git and DVC, and get a recorded run's files back."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jcnn import layout
from jcnn.errors import JcnnError
from jcnn.project import git, snapshots

KEPT = Path("data/kept")
RECORDED = (
    *("params.yaml", "dvc.yaml", "dvc.lock", "jcnn.json", "stages"),
    *("splits.csv", "metrics.json", "data/.gitignore", "*.dvc"),
)
# A scheduler's account often has no git identity, and never has the user's signing key.
AS_JCNN = {**git.STAND_IN_AUTHOR, "commit.gpgSign": "false", "tag.gpgSign": "false"}


def tag_of(key: str) -> str:
    return f"jcnn/{key[:12]}"


def is_recorded(home: Path, key: str) -> bool:
    return bool(git.run(home, "tag", "--list", tag_of(key)))


def version_data(home: Path, sources: Iterable[str], *, share: bool) -> list[Path]:
    """Bring DVC's cache up to the user's files that a `.dvc` file points to. None is changed.

    Args:
        share: Also put copies of the other files there, under `KEPT`, for `dvc push` to send.

    Returns:
        The files that DVC's cache does not hold.
    """
    paths = [Path(name) for name in sources]
    places = {place for path in paths for place in (path, *path.parents)}
    for own in (KEPT, snapshots.LATEST):
        if home / own in places:
            raise JcnnError(f"params.yaml names files in {own}, which is rewritten. Copy them out.")
    # Links to the cache make the copies cost their size once, not twice.
    with open_dvc(home, {"cache": {"type": ["hardlink", "copy"]}}) as repository:
        stages = {Path(out.fs_path): out.stage for out in repository.index.outs if out.use_cache}
        tracked = places & {*stages, home / layout.DRAWN}
        inside = tuple(f"{path}/" for path in tracked)
        others = [path for path in paths if not f"{path}/".startswith(inside)]
        for path in tracked:
            # What a stage or `dvc import` made is in the cache already.
            if path not in stages or (stages[path].is_data_source and not stages[path].deps):
                repository.add(str(path), relink=False)
        if share and others:
            snapshots.mirror(others, home / KEPT)
            repository.add(str(home / KEPT))
            return []
    # Or the run would be recorded with an earlier run's data.
    (home / KEPT).with_suffix(".dvc").unlink(missing_ok=True)
    shutil.rmtree(home / KEPT, ignore_errors=True)
    return others


def record(home: Path, key: str, name: str) -> str:
    """Commit and tag the files that define the run in the workspace. Return the commit."""
    commit(home, RECORDED, f"Record run {name}")
    if not is_recorded(home, key):
        git.run(home, "tag", "--annotate", "--message", f"Run {name}", tag_of(key), config=AS_JCNN)
    return git.run(home, "rev-parse", f"{tag_of(key)}^{{commit}}")


def commit(home: Path, patterns: Sequence[str], message: str) -> None:
    """Commit these paths alone, and leave whatever else the user has changed or staged."""
    listing = "ls-files", "-z", "--cached", "--others", "--exclude-standard"
    if names := git.run(home, *listing, "--", *patterns).split("\0")[:-1]:
        git.run(home, "add", "--all", "--force", "--", *names)
        if git.run(home, "status", "--porcelain", "--", *names):
            git.run(home, "commit", "--message", message, "--", *names, config=AS_JCNN)


def fetch(home: Path, key: str, paths: Iterable[Path], folder: Path) -> str | None:
    """Copy a recorded run's files to a folder. Return its commit, or None if they are gone."""
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException

    if not is_recorded(home, key):
        return None
    revision = git.run(home, "rev-parse", f"{tag_of(key)}^{{commit}}")
    try:
        recorded = DVCFileSystem(str(home), rev=revision)
        for path in paths:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            recorded.get(path.as_posix(), str(folder / path), recursive=True)
    except (DvcException, FileNotFoundError):
        return None
    return revision


def splits_of(home: Path, key: str) -> list[str]:
    """Return the text of splits.csv as a run had it or, if its tag is gone, as any commit had."""
    name = layout.splits_record().name
    commits = [tag_of(key)]
    if not is_recorded(home, key):
        commits = git.run(
            home, "log", "--all", "--format=%H", "--diff-filter=AM", "--", name
        ).split()
    return [git.run(home, "show", f"{commit}:./{name}") for commit in commits]


def forget(home: Path, keys: Iterable[str]) -> None:
    """Remove these runs' tags, so that `collect_garbage` no longer spares their files."""
    known = git.run(home, "tag", "--list", "jcnn/*").split()
    if tags := [tag_of(key) for key in keys if tag_of(key) in known]:
        git.run(home, "tag", "--delete", *tags)


def collect_garbage(home: Path) -> None:
    """Delete from DVC's cache what no workspace file, branch, tag or experiment refers to."""
    with open_dvc(home) as repository:
        if not Path(repository.cache.local.path).resolve().is_relative_to(home):
            raise JcnnError(
                "DVC's cache lies outside the project, so others may share it. "
                "Free it with `dvc gc --projects`."
            )
        repository.gc(workspace=True, all_branches=True, all_tags=True, all_experiments=True)


def put_our_python_first() -> None:
    """DVC starts each stage with the `python` on PATH, and cron's PATH has none of ours."""
    ours, path = str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)
    if path.partition(os.pathsep)[0] != ours:
        os.environ["PATH"] = f"{ours}{os.pathsep}{path}"


@contextmanager
def open_dvc(home: Path, config: dict[str, Any] | None = None) -> Iterator[Any]:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    put_our_python_first()
    try:
        with Repo(str(home), config=config) as repository:
            repository.scm_context.quiet = True  # Its advice is to commit, which `record` does.
            yield repository
    except DvcException as error:
        cause = f": {error.__cause__}" if error.__cause__ else ""
        raise JcnnError(f"DVC stopped: {error}{cause}") from None
