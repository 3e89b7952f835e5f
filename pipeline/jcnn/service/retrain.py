"""What a scheduler calls: reproduce the pipeline if anything is new, record it, and decide."""

from contextlib import chdir
from pathlib import Path

import jcnn
from jcnn import config, files, layout
from jcnn.config import Settings
from jcnn.errors import LESS_MEMORY, DataError, JcnnError
from jcnn.intake.inventory import walk
from jcnn.intake.problems import Cause
from jcnn.project import history, problems_page, snapshots
from jcnn.service import champion, sources
from jcnn.tracking import publish, readiness, store
from jcnn.tracking.ledger import LEDGER, Ledger
from jcnn.tracking.receipts import Receipt
from jcnn.versions import library_versions

PIPELINE, LOCK = Path("dvc.yaml"), Path("dvc.lock")
PROJECT_FILES = (
    *(layout.PARAMS, PIPELINE, Path("stages"), LEDGER, layout.METRICS, layout.REPORT),
    *(layout.DATASET, layout.MASKS, layout.GUIDED, layout.PLAIN, problems_page.PAGE),
)
ATTEMPTS = 5
KILLED = ("exited with -9", "exited with 137")


def retrain(home: Path, *, copy_data: bool | None = None) -> str:
    """Bring the project's model up to date, and return what became of it.

    Args:
        copy_data: What to do with the user's files that DVC does not track: True copies them
            into DVC's cache, None to a snapshot on this machine, and False nowhere.
    """
    with champion.exclusive(home) as settings, chdir(home):
        receipt = Receipt("retrain", settings, home)
        if said := receipt.result([sources.states(settings.data, home), _states(settings)]):
            return said
        readiness.check(settings, home, to_promote=True)
        started = files.states([layout.PARAMS])
        read, unreadable = _take_in(settings, home, copy_data)
        is_checked = _check_labels(settings, home)
        # Starting below `inventory`, this cannot pick up files that have not settled.
        stages = list(config.parse_yaml(PIPELINE.read_bytes(), str(PIPELINE))["stages"])
        _reproduce(home, stages[stages.index("validate") + 1 :], single_item=True)
        if files.states([layout.PARAMS]) != started:
            raise JcnnError(f"{home / layout.PARAMS} changed during the run. Retrain again.")

        with champion.open_service(settings, home) as service:
            if not is_checked:
                service.check_labels()
            key = publish.run_key(settings, home)
            if (version := service.registry.find(key)) is None:
                raise JcnnError("The run is not in MLflow. Check the publish stage in dvc.yaml.")
            commit = history.record(home, key, version.run.info.run_name)
            snapshots.keep(home, key)
            service.registry.tag(version, {publish.COMMIT_TAG: commit})
            service.ledger.unreadable = unreadable
            said = service.decide(version)
            run, idle = version.run.info, service.nothing_new(version)
            receipt.save([read, _states(settings)], run.run_id, idle)
            Receipt("publish", settings, home).save(key, run.run_id, run.run_name)
        return said


def _take_in(
    settings: Settings, home: Path, copy_data: bool | None
) -> tuple[sources.States, list[str]]:
    """Convert, check and version the user's files, again if any of them changes meanwhile.

    Returns:
        The files' states, and the names of the annotations that cannot be read.
    """
    if not copy_data and (home / history.KEPT).with_suffix(".dvc").exists():
        print(
            f"warning: earlier runs left copies of your data in DVC's cache, as {history.KEPT}, "
            "and `dvc push --all-tags` sends them. docs/operations.md says how to clear them."
        )
    for _ in range(ATTEMPTS):
        before = sources.settle(settings.data, home)
        try:
            _reproduce(home, ["validate"])
            unreadable = _unreadable_annotations(home)
            others = history.version_data(home, before, share=copy_data is True)
            snapshots.take(home, others if copy_data is None else [])
            if sources.states(settings.data, home) == before:
                return before, unreadable
        except (JcnnError, FileNotFoundError):
            if sources.states(settings.data, home) == before:
                raise
    raise sources.still_changing(settings.data, home)


def _check_labels(settings: Settings, home: Path) -> bool:
    """Do it before training if the store answers, and tell whether it did."""
    try:
        with champion.open_service(settings, home) as service:
            service.check_labels()
    except store.Unreachable:
        return False
    return True


def _unreadable_annotations(home: Path) -> list[str]:
    """Refuse new ones: `dvc repro` only warns of them, and at night nobody reads a warning."""
    warnings, ledger = files.read_json(layout.VALIDATION)["warnings"], Ledger.load(home)
    cause = Cause.UNREADABLE_ANNOTATION
    names = [name for found in warnings if found["cause"] == cause.text for name in found["files"]]
    if ledger.champions and (new := [name for name in names if name not in ledger.unreadable]):
        raise DataError(
            f"New annotations cannot be read: {', '.join(new[:10])}. {cause.fix} "
            "Nothing was trained, and the champion stays."
        )
    return names


def _reproduce(home: Path, stages: list[str], *, single_item: bool = False) -> None:
    try:
        with history.open_dvc(home) as repository:
            repository.reproduce(stages, single_item=single_item)
    except JcnnError as error:
        killed = str(error).endswith(KILLED)
        hint = f" The system does that when out of memory. {LESS_MEMORY}" if killed else ""
        raise JcnnError(f"{error}.{hint} The champion stays.") from None


def _states(settings: Settings) -> object:
    """Return the state of everything but the data that a run depends on or leaves behind."""
    backbones = settings.model.backbone, settings.model.mask_backbone
    places: list[str | Path] = [
        *PROJECT_FILES,
        layout.splits_record(),
        *backbones,
        Path(jcnn.__file__).parent,
    ]
    paths = (path for place in places for _, path in walk(Path(place).expanduser()))
    lock = LOCK.exists() and files.hash_file(LOCK)  # DVC always rewrites it.
    return files.states(paths), lock, library_versions()
