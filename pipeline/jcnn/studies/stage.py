"""Make a study a DVC stage, and have DVC run it."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

from jcnn import config, files, layout
from jcnn.errors import JcnnError, SettingsError
from jcnn.studies import datasets
from jcnn.studies.definition import PRESETS, Study

PIPELINE = layout.STUDIES / "dvc.yaml"
HEADER = "# `jcnn study NAME` writes the stage NAME here, and `dvc repro` can then repeat it.\n"
FETCH = "fetch-pets"


def reproduce(study: Study) -> None:
    if study.name == FETCH:
        raise SettingsError(f"{study.file} has the name of the stage that fetches Pets. Rename it.")
    if study.settings().study.pets != config.load(layout.PARAMS).study.pets:
        raise SettingsError(
            f"The stage {FETCH} reads study.pets from {layout.PARAMS}. Set it there."
        )
    pipeline = config.read_mapping(PIPELINE)
    if pipeline["stages"].get(study.name) != (stage := stage_of(study)):
        pipeline["stages"][study.name] = stage
        files.write_text(PIPELINE, HEADER + yaml.safe_dump(pipeline, sort_keys=False, width=4096))
    if _dvc_repro(f"{PIPELINE}:{study.name}"):
        raise JcnnError(f"The study {study.name} did not finish; the cause is above.")


def preview(study: Study) -> list[str]:
    """Prepare the data, since the cells follow from it, and say what would be trained."""
    from jcnn.studies.run import describe

    if study.needs_pets and not layout.PETS.is_dir():
        return [f"{study.name} would first fetch Pets. `dvc repro {PIPELINE}:{FETCH}` does that."]
    if _dvc_repro("validate" if _on_project_files(study) else "stamp"):
        raise JcnnError("The data could not be prepared; the cause is above.")
    return describe(study)


def stage_of(study: Study) -> dict[str, Any]:
    presets = layout.STUDIES / f"{PRESETS}.yaml"
    deps = [study.file, presets, Path("stages/study.py"), layout.PARAMS, layout.STAMP]
    if on_project_files := _on_project_files(study):
        deps += [layout.DATASET, layout.VALIDATION]
    if study.needs_pets:
        deps.append(layout.PETS)
    command = shlex.join(["python", "-m", "stages.study", *study.arguments])
    stage: dict[str, Any] = {
        "cmd": command.replace("${", r"\${"),
        "wdir": "..",
        "deps": [path.as_posix() for path in deps],
        "outs": [{study.results.as_posix(): {"cache": False}}],
    }
    reads_more = any(key.removeprefix("data.") in datasets.SOURCES for key in study.definition.vary)
    # DVC cannot see other data change, but the cells' hashes do.
    return stage if on_project_files and not reads_more else stage | {"always_changed": True}


def _on_project_files(study: Study) -> bool:
    same = datasets.reads_project_files(study.settings(), config.load(layout.PARAMS))
    return same and not study.definition.experiment


def _dvc_repro(target: str) -> int:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    command = [sys.executable, "-m", "dvc", "repro", "--quiet", target]
    return subprocess.run(command, env=os.environ | {"PATH": path}).returncode
