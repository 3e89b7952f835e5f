"""Delete old runs' files. Their settings, metrics and decisions stay in MLflow."""

import shutil
from pathlib import Path

from jcnn import layout
from jcnn.project import history, snapshots
from jcnn.service.champion import Service, exclusive, open_service
from jcnn.tracking import publish, store
from jcnn.tracking.registry import Version


def prune(home: Path, keep: int, *, cache: bool, studies: bool = False) -> list[Version]:
    """Delete the models, reports and snapshots of all but the `keep` newest versions.

    The champion, the one before it, any version with an alias and the workspace's own all stay.

    Args:
        cache: Also delete from DVC's cache whatever is no longer referred to.
        studies: Also delete the studies' cells. Their results stay.

    Returns:
        The versions that were deleted.
    """
    with exclusive(home) as settings, open_service(settings, home) as service:
        registry, ledger = service.registry, service.ledger
        spared, aliased = set(ledger.champions[-2:]), registry.aliases().values()
        if (home / layout.METRICS).exists():
            spared.add(publish.run_key(settings, home))
        older = registry.versions()[::-1][keep:]
        doomed = [old for old in older if old.key not in spared and old.number not in aliased]
        for version in doomed:
            _delete(service, version)
        keys = {version.key for version in doomed} - spared
        ledger.forget(keys)
        service.save(f"Prune {len(doomed)} runs")
        history.forget(home, keys)
        snapshots.forget(home, keys)
        if cache:
            history.collect_garbage(home)
        if studies and (cells := home / layout.STUDY_CACHE).exists():
            shutil.rmtree(cells)
    return doomed


def _delete(service: Service, version: Version) -> None:
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    client, name = service.registry.client, service.registry.name
    places = [client.get_model_version_download_uri(name, version.number)]
    places.append(version.run.info.artifact_uri)
    client.delete_model_version(name, version.number)
    for output in version.run.outputs.model_outputs if version.run.outputs else ():
        client.delete_logged_model(output.model_id)
    for place in places:
        # A SQLite file elsewhere may name the files of the project that this one was copied from.
        if store.shared_server(service.settings) or place.startswith(f"{service.home.as_uri()}/"):
            get_artifact_repository(place).delete_artifacts()
