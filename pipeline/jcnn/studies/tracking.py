"""Copy a study into MLflow: a parent run, with a child for each cell."""

from pathlib import Path
from typing import TYPE_CHECKING

from jcnn import files, layout
from jcnn.project.lifecycle import project_id
from jcnn.studies.cells import Cell
from jcnn.studies.definition import Study, receipt_of
from jcnn.tracking import publish, store

if TYPE_CHECKING:
    from mlflow import MlflowClient

STUDY_TAG, CELL_TAG, PARENT_TAG = "jcnn.study_key", "jcnn.cell_key", "mlflow.parentRunId"


def log_study(study: Study, cells: list[Cell], home: Path, *, complete: bool) -> None:
    """Log what the store lacks. Other code, data or settings get a new parent run."""
    settings = study.settings()
    shared = publish.defining_params(settings)
    inputs = [files.read_json(layout.STAMP), files.hash_folder(cells[0].data), study.seeds]
    key = files.hash_value(
        [project_id(home), study.name, study.definition.model_dump(), shared, inputs]
    )
    with store.connect(settings, home) as client, store.lock(home, "publish"):
        experiment = publish.experiment_id(client, settings, home)
        found = client.search_runs([experiment], f"tags.`{STUDY_TAG}` = '{key}'")
        tags = {STUDY_TAG: key, "mlflow.note.content": study.definition.question}
        parent = found[0] if found else client.create_run(experiment, None, tags, study.name)
        parent_id, logged = parent.info.run_id, set()
        for child in client.search_runs(
            [experiment], f"tags.`{PARENT_TAG}` = '{parent_id}'", max_results=50_000
        ):
            if child.info.status == "FINISHED":
                logged.add(child.data.tags.get(CELL_TAG))
            else:  # Logging was cut short.
                client.delete_run(child.info.run_id)
        for cell in cells:
            if (cell_key := files.hash_value([cell.name, cell.folder.name])) not in logged:
                tags = {PARENT_TAG: parent_id, CELL_TAG: cell_key, "jcnn.study": study.name}
                _log_cell(client, experiment, cell, tags)
        client.log_artifacts(parent_id, str(study.results))
        client.set_terminated(parent_id, "FINISHED" if complete else "FAILED")
    receipt_of(study).save(study.name, parent_id, "logged")


def _log_cell(client: "MlflowClient", experiment: str, cell: Cell, tags: dict[str, str]) -> None:
    from mlflow.entities import Param

    run = client.create_run(experiment, None, tags, cell.name).info.run_id
    model, prefix = (None, "") if cell.experiment else (cell.model, "guided.")  # As in a run.
    metrics = publish.metrics_of(cell.figures(), model, prefix)
    params = [Param(*pair) for pair in publish.params_of(cell.settings).items()]
    client.log_batch(run, metrics, params)
    client.set_terminated(run)
