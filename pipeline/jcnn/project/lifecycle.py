"""Create, find and upgrade projects: copies of the pipeline with a user's settings."""

import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jcnn import config, files, layout
from jcnn.errors import JcnnError, SettingsError
from jcnn.project import git, template
from jcnn.project.stamp import check_backbones
from jcnn.startup import PROJECT_FORMAT

VERSION_FILE = "jcnn.json"
PIPELINE_FILES = ("stages", "studies", "dvc.yaml", "params.yaml", VERSION_FILE)
HOUSEKEEPING_FILES = (".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore")


def find_project() -> Path:
    """Return the working directory, or the nearest folder above it, that is a project."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / layout.PARAMS).is_file() and (folder / "stages").is_dir():
            return folder
    raise JcnnError(f"{Path.cwd()} is not in a jcnn project. Go to one, or run `jcnn init`.")


def project_id(home: Path) -> str:
    """Return what tells a project's runs, and its clones', from those of other projects."""
    path = home / VERSION_FILE
    return files.read_json(path)["id"] if path.exists() else "checkout"


def create_project(folder: Path, values: Mapping[str, Any]) -> list[str]:
    """Check the settings and the data, then write and commit a project.

    Returns:
        What was understood of the data, and any other remarks.
    """
    from jcnn.intake.account import as_text
    from jcnn.intake.convert import preflight
    from jcnn.intake.inventory import check_sources

    names = (*PIPELINE_FILES, *HOUSEKEEPING_FILES)
    if taken := [name for name in names if (folder / name).exists()]:
        raise JcnnError(f"{folder} already has {', '.join(taken)}. Choose a new folder.")
    if shutil.which("git") is None:
        raise JcnnError("DVC needs git, which is not on PATH. Install git.")
    settings = config.load(overrides=values)
    for source in (settings.data.images, *settings.data.annotations, *settings.data.artefacts):
        if folder.resolve().is_relative_to(source):
            raise SettingsError(f"{folder} is inside {source}, which is only read. Choose another.")
    check_backbones(settings)
    check_sources(settings.data)
    remarks = [as_text(preflight(settings))]

    template.write_params(folder / layout.PARAMS, values)
    template.copy_pipeline(folder)
    _write_version(folder, uuid.uuid4().hex)
    for name in HOUSEKEEPING_FILES:
        files.write_text(folder / name, (layout.template() / name).read_text("utf-8"))
    (folder / "data").mkdir(exist_ok=True)
    git.run(folder, "init")
    if not git.knows_author(folder):
        for key, value in git.STAND_IN_AUTHOR.items():
            git.run(folder, "config", key, value)
        remarks.append(
            "git has no user here and DVC experiments need one, so this project commits as "
            "`jcnn`. Change that with `git config user.name` and `git config user.email`."
        )
    git.run(folder, "add", "--force", *names)
    git.run(folder, "commit", "--message", "Start a jcnn project", *names)
    return remarks


def upgrade_project(folder: Path) -> None:
    """Replace the project's stages with this release's, and add the settings that it lacks."""
    if not (folder / VERSION_FILE).is_file():
        raise JcnnError(f"{folder} has no {VERSION_FILE}, so `jcnn init` did not make it.")
    if files.read_json(folder / VERSION_FILE)["format_version"] > PROJECT_FORMAT:
        raise JcnnError(f"{folder} is from a newer jcnn. Upgrade the package, not the project.")
    if changed := git.run(folder, "status", "--porcelain", "stages", "dvc.yaml"):
        raise JcnnError(f"An upgrade would overwrite these changes. Commit them first:\n{changed}")
    template.complete_params(folder / layout.PARAMS)
    template.copy_pipeline(folder)
    _write_version(folder, project_id(folder))


def _write_version(folder: Path, identity: str) -> None:
    files.write_json(folder / VERSION_FILE, {"format_version": PROJECT_FORMAT, "id": identity})
