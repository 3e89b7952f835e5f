"""Make a study a DVC stage, and have DVC run it."""

import shlex
from pathlib import Path
from typing import Any

import yaml

from jcnn import config, files, layout
from jcnn.errors import SettingsError
from jcnn.project import history
from jcnn.studies import datasets
from jcnn.studies.definition import PRESETS_FILE, Study, receipt_of
from jcnn.tracking import store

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
    with store.turn(home := layout.home()):
        pipeline = config.read_mapping(PIPELINE)
        if pipeline["stages"].get(study.name) != (stage := stage_of(study)):
            pipeline["stages"][study.name] = stage
            text = yaml.safe_dump(pipeline, sort_keys=False, width=4096)
            files.write_text(PIPELINE, HEADER + text)
        with history.open_dvc(home) as repository:
            target = f"{PIPELINE}:{study.name}"
            ran = [stage.name for stage in repository.reproduce([target])]
            # DVC cannot see that the store was deleted, or is another one.
            logged = receipt_of(study)
            if study.name not in ran and logged.saved and not logged.result(study.name):
                repository.reproduce([target], single_item=True, force=True)


def preview(study: Study) -> list[str]:
    """Prepare the data, since the cells follow from it, and say what would be trained."""
    from jcnn.studies.run import describe

    if study.needs_pets and not layout.PETS.is_dir():
        return [f"{study.name} would first fetch Pets. `dvc repro {PIPELINE}:{FETCH}` does that."]
    with store.turn(layout.home()), history.open_dvc(layout.home()) as repository:
        repository.reproduce(["validate" if _on_project_files(study) else "stamp"])
        return describe(study)


def stage_of(study: Study) -> dict[str, Any]:
    presets = layout.STUDIES / f"{PRESETS_FILE}.yaml"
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
