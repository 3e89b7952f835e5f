"""Create, find and upgrade projects: copies of the pipeline with a user's settings."""

import io
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jcnn import config, files, layout
from jcnn.errors import JcnnError, SettingsError
from jcnn.operations import git
from jcnn.operations.stamp import check_backbones

FORMAT_VERSION = 1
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
    return (
        files.read_json(home / VERSION_FILE)["id"] if (home / VERSION_FILE).exists() else "checkout"
    )


def create_project(folder: Path, values: Mapping[str, Any]) -> list[str]:
    """Check the settings and the data, then write and commit a project. Return any remarks."""
    from jcnn.data.intake.convert import preflight
    from jcnn.data.intake.inventory import check_sources

    names = (*PIPELINE_FILES, *HOUSEKEEPING_FILES)
    if taken := [name for name in names if (folder / name).exists()]:
        raise JcnnError(f"{folder} already has {', '.join(taken)}. Choose a new folder.")
    if shutil.which("git") is None:
        raise JcnnError("DVC needs git, which is not on PATH. Install git.")
    settings = config.load(overrides=values)
    for source in (settings.data.images, *settings.data.annotations):
        if folder.resolve().is_relative_to(source):
            raise SettingsError(f"{folder} is inside {source}, which is only read. Choose another.")
    check_backbones(settings)
    check_sources(settings.data)
    preflight(settings)

    _write_pipeline(folder, values, uuid.uuid4().hex)
    for name in HOUSEKEEPING_FILES:
        files.write_text(folder / name, (layout.template() / name).read_text("utf-8"))
    (folder / "data").mkdir(exist_ok=True)
    git.run(folder, "init")
    remarks = []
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
    """Replace the project's stages with this release's, and keep the values of its settings."""
    if not (folder / VERSION_FILE).is_file():
        raise JcnnError(f"{folder} has no {VERSION_FILE}, so `jcnn init` did not make it.")
    if files.read_json(folder / VERSION_FILE)["format_version"] > FORMAT_VERSION:
        raise JcnnError(f"{folder} is from a newer jcnn. Upgrade the package, not the project.")
    if changed := git.run(folder, "status", "--porcelain", "stages", "dvc.yaml"):
        raise JcnnError(f"An upgrade would overwrite these changes. Commit them first:\n{changed}")
    _write_pipeline(folder, config.load(folder / layout.PARAMS).flat(), project_id(folder))


def _write_pipeline(folder: Path, values: Mapping[str, Any], identity: str) -> None:
    from ruamel.yaml import YAML

    template = layout.template()
    for module in (template / "stages").glob("*.py"):
        if module.stem != "demo":
            files.write_text(folder / "stages" / module.name, module.read_text("utf-8"))
    for study in (template / layout.STUDIES).glob("*.yaml"):
        if not (target := folder / layout.STUDIES / study.name).exists():  # Users edit these.
            files.write_text(target, study.read_text("utf-8"))
    yaml = YAML()  # Unlike PyYAML, it keeps the comments.
    yaml.indent(sequence=4, offset=2)
    yaml.width = 4096
    yaml.preserve_quotes = True
    yaml.representer.add_representer(type(None), _spell_null)
    pipeline, params = yaml.load(template / "dvc.yaml"), yaml.load(template / layout.PARAMS)
    del pipeline["stages"]["demo"]
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (params[section] if section else params)[name] = value
    for target, document in ((Path("dvc.yaml"), pipeline), (layout.PARAMS, params)):
        yaml.dump(document, text := io.StringIO())
        files.write_text(folder / target, text.getvalue())
    files.write_json(folder / VERSION_FILE, {"format_version": FORMAT_VERSION, "id": identity})


def _spell_null(representer: Any, _: None) -> Any:
    return representer.represent_scalar("tag:yaml.org,2002:null", "null")
