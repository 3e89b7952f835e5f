"""A project's model in MLflow's registry: its versions, their runs, and the champion."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from jcnn.errors import JcnnError

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run
    from mlflow.entities.model_registry import ModelVersion

T = TypeVar("T")
CHAMPION = "champion"
KEY_TAG, PROJECT_TAG, WEIGHTS_TAG = "jcnn.run_key", "jcnn.project", "jcnn.weights_hash"


@dataclass(frozen=True)
class Version:
    """A version of the model, with the run that logged it."""

    number: str
    run: "Run"

    def __str__(self) -> str:
        return f"version {self.number} (run {self.run.info.run_name})"

    @property
    def key(self) -> str:
        """The hash of the run's settings and outcome, which is the same in any store."""
        return self.run.data.tags[KEY_TAG]

    @property
    def weights(self) -> str:
        """The hash of its weights, which paths, thresholds and names leave alone."""
        return self.run.data.tags.get(WEIGHTS_TAG, self.key)


@dataclass(frozen=True)
class Registry:
    client: "MlflowClient"
    experiment: str
    name: str
    project: str  # Other projects on a server may use the same name, and their versions are theirs.
    has_served: bool  # Whether this project has ever had a champion.

    def uri(self, version: Version) -> str:
        return f"models:/{self.name}/{version.number}"

    def find(self, key: str) -> Version | None:
        """Return the run's version, if all of it reached the store."""
        for run in self._runs(key):
            for version in self._versions_of(run):
                if run.info.status == "FINISHED":
                    self.require_files(str(version.version))
                    return Version(str(version.version), run)
        return None

    def discard(self, key: str) -> None:
        """Remove what is left of a run that was cut short, or whose version was deleted."""
        for run in self._runs(key):
            for version in self._versions_of(run):
                self.client.delete_model_version(self.name, version.version)
            self.client.delete_run(run.info.run_id)

    def version(self, number: str) -> Version:
        for version in self.versions():
            if version.number == number:
                return version
        raise JcnnError(
            f"This project has published no version {number} of {self.name}. See `jcnn ui`."
        )

    def versions(self) -> list[Version]:
        """Return the versions that this project published, oldest first."""
        search = partial(self.client.search_model_versions, f"name = {self.name!r}")
        pages = [search()]
        while pages[-1].token:
            pages.append(search(page_token=pages[-1].token))
        found = [self._with_run(version) for page in pages for version in page]
        return sorted(filter(None, found), key=lambda version: int(version.number))

    def aliases(self) -> dict[str, str]:
        model = _if_it_exists(self.client.get_registered_model, self.name)
        return {alias: str(number) for alias, number in model.aliases.items()} if model else {}

    def champion(self) -> Version | None:
        """None also where `mlflow gc` has taken its run, which can then be logged again."""
        if (number := self.aliases().get(CHAMPION)) is None:
            return None
        stored = self.client.get_model_version(self.name, number)
        if version := self._with_run(stored):
            self.require_files(number)
            return version
        if self.has_served and stored.run_id and not self._run_of(stored):
            return None
        raise JcnnError(
            f"The champion of {self.name}, version {number}, is not from this project. "
            "Set tracking.model to a name of its own."
        )

    def require_files(self, number: str) -> None:
        """Files that cannot be seen may only be out of reach, so they are never given up."""
        import mlflow

        place = self.client.get_model_version_download_uri(self.name, number)
        if not mlflow.artifacts.list_artifacts(place):
            raise JcnnError(
                f"The files of version {number} of {self.name} cannot be seen at {place}. Nothing "
                "was changed. Mount or restore MLflow's artifact folder. If they are lost for "
                "good, delete that version in MLflow, and jcnn logs its run again."
            )

    def promote(self, version: Version) -> None:
        self.require_files(version.number)
        self.client.set_registered_model_alias(self.name, CHAMPION, version.number)

    def tag(self, version: Version, tags: Mapping[str, str]) -> None:
        """A deleted run takes no tag. The ledger holds them all the same."""
        from mlflow.entities import RunTag

        if (run := version.run.info).lifecycle_stage == "active":
            self.client.log_batch(run.run_id, tags=[RunTag(*tag) for tag in tags.items()])
        version.run.data.tags.update(tags)

    def _runs(self, key: str) -> list["Run"]:
        found = self.client.search_runs([self.experiment], f"tags.`{KEY_TAG}` = '{key}'")
        return [run for run in found if run.data.tags.get(PROJECT_TAG) == self.project]

    def _versions_of(self, run: "Run") -> list["ModelVersion"]:
        versions = self.client.search_model_versions(f"run_id = '{run.info.run_id}'")
        return [version for version in versions if version.name == self.name]

    def _with_run(self, version: "ModelVersion") -> Version | None:
        run = self._run_of(version)
        ours = run and run.data.tags.get(PROJECT_TAG) == self.project
        return Version(str(version.version), run) if run and ours else None

    def _run_of(self, version: "ModelVersion") -> "Run | None":
        return _if_it_exists(self.client.get_run, version.run_id) if version.run_id else None


def _if_it_exists(get: Callable[[str], T], name: str) -> T | None:
    import mlflow

    try:
        return get(name)
    except mlflow.MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
