"""A project's model in MLflow's registry: its versions, their runs, and the champion."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from jcnn.errors import JcnnError

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run
    from mlflow.entities.model_registry import ModelVersion

CHAMPION = "champion"
KEY_TAG, PROJECT_TAG = "jcnn.run_key", "jcnn.project"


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


@dataclass(frozen=True)
class Registry:
    client: "MlflowClient"
    experiment: str
    name: str
    project: str  # Other projects on a server may use the same name, and their versions are theirs.

    def uri(self, version: Version) -> str:
        return f"models:/{self.name}/{version.number}"

    def find(self, key: str) -> Version | None:
        """Return the run's version, if all of it reached the store and is still there."""
        for run in self._runs(key):
            for version in self._versions_of(run):
                if run.info.status == "FINISHED" and self._has_files(version.version):
                    return Version(str(version.version), run)
        return None

    def discard(self, key: str) -> None:
        """Remove what is left of a run that was cut short or has lost its model."""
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
        import mlflow

        try:
            model = self.client.get_registered_model(self.name)
        except mlflow.MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return {}
        return {alias: str(number) for alias, number in model.aliases.items()}

    def champion(self) -> Version | None:
        number = self.aliases().get(CHAMPION)
        if number is None or not self._has_files(number):
            return None
        if version := self._with_run(self.client.get_model_version(self.name, number)):
            return version
        raise JcnnError(
            f"The champion of {self.name}, version {number}, is not from this project. "
            "Set tracking.model to a name of its own."
        )

    def promote(self, version: Version) -> None:
        self.client.set_registered_model_alias(self.name, CHAMPION, version.number)

    def tag(self, version: Version, tags: Mapping[str, str]) -> None:
        from mlflow.entities import RunTag

        self.client.log_batch(version.run.info.run_id, tags=[RunTag(*tag) for tag in tags.items()])
        version.run.data.tags.update(tags)

    def _runs(self, key: str) -> list["Run"]:
        found = self.client.search_runs([self.experiment], f"tags.`{KEY_TAG}` = '{key}'")
        return [run for run in found if run.data.tags.get(PROJECT_TAG) == self.project]

    def _versions_of(self, run: "Run") -> list["ModelVersion"]:
        versions = self.client.search_model_versions(f"run_id = '{run.info.run_id}'")
        return [version for version in versions if version.name == self.name]

    def _with_run(self, version: "ModelVersion") -> Version | None:
        run = self.client.get_run(version.run_id) if version.run_id else None
        ours = run and run.data.tags.get(PROJECT_TAG) == self.project
        return Version(str(version.version), run) if run and ours else None

    def _has_files(self, number: str) -> bool:
        import mlflow

        place = self.client.get_model_version_download_uri(self.name, number)
        return bool(mlflow.artifacts.list_artifacts(place))
