"""Read `data.external`: labelled folders that are only ever tested on."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from jcnn import config, files
from jcnn.annotations.names import plain
from jcnn.config import Settings
from jcnn.data import manifest
from jcnn.data.dataset import Dataset
from jcnn.errors import DataError, JcnnError, listed, suggest
from jcnn.intake import output
from jcnn.intake.convert import convert
from jcnn.intake.problems import WRONG_LABELS, Cause, Problem, describe

INDEX = "sets.json"
LAYOUT = ("data.columns.", "data.folders", "data.label_separator", "data.uncertain")


def convert_external(settings: Settings, own: Path, out: Path, cache: Path) -> list[str]:
    """Write a data set for each folder, in the classes of the project's `own`. Return remarks."""
    folders, remarks = _by_name(settings.data.external), []
    with files.atomic(out) as draft:
        files.write_json(draft / INDEX, list(folders))
        for name, folder in folders.items():
            try:
                remarks += _convert(settings, folder, own, draft / name, _cache(cache, name))
            except JcnnError as error:
                raise DataError(f"In {folder}, which data.external names: {error}") from None
    return remarks


def open_external(folder: Path, cache: Path) -> dict[str, Dataset]:
    names = files.read_json(folder / INDEX)
    return {name: Dataset(folder / name, _cache(cache, name)) for name in names}


def _cache(cache: Path, name: str) -> Path:
    return cache / "external" / name


def _by_name(folders: list[Path]) -> dict[str, Path]:
    """Name each by as much of its path as tells it apart, in letters that MLflow takes."""
    folders = list(dict.fromkeys(folder.resolve() for folder in folders))
    for depth in range(1, 1 + max((len(folder.parts) for folder in folders), default=0)):
        names = [re.sub(r"[^\w-]+", "_", "-".join(folder.parts[-depth:])) for folder in folders]
        if len(set(names)) == len(names):
            return dict(zip(names, folders, strict=True))
    return {f"set-{number}": folder for number, folder in enumerate(folders, start=1)}


def _convert(settings: Settings, folder: Path, own: Path, out: Path, cache: Path) -> list[str]:
    project, facts = manifest.read(own)
    known, faults = {plain(name): name for name in facts.classes}, []
    for reading in _readings(settings, folder):
        try:
            with tempfile.TemporaryDirectory() as scratch:
                convert(reading, out, cache, Path(scratch, "splits.csv"))
            _check(out, known, multilabel=facts.multilabel)
            break
        except JcnnError as error:
            faults.append(error)
    else:
        raise faults[0]

    rows = manifest.read(out)[0].to_pandas()
    shared = rows["key"].isin(project["key"].to_pylist()) & rows["left_out"].isna()
    rows.loc[shared, "left_out"] = Cause.ALSO_IN_PROJECT.name
    if rows["left_out"].notna().all():
        raise DataError("all its images are in data.images too. Name a folder of other images.")
    rows["labels"] = rows["labels"].map(
        lambda labels: [known.get(plain(label), label) for label in labels], na_action="ignore"
    )
    parquet.write_table(pa.Table.from_pandas(rows, manifest.SCHEMA), out / manifest.TABLE)
    stored = files.read_json(out / manifest.FACTS)
    files.write_json(
        out / manifest.FACTS, stored | {"classes": facts.classes, "multilabel": facts.multilabel}
    )
    lost = rows.dropna(subset="left_out")
    problems = [Problem(Cause[cause], name) for name, cause in lost[["image", "left_out"]].values]
    tested = f"External test set {out.name}: {len(rows) - len(lost)} images."
    return [tested, describe(problems)] if problems else [tested]


def _readings(settings: Settings, folder: Path) -> Iterator[Settings]:
    """Another site may lay out its files as the project does, or plainly, or hold one class."""
    bare: dict[str, object] = {
        "data.images": str(folder),
        "data.annotations": [],
        "data.labels": None,
        "data.near_copies": False,
    }
    alike = {key: value for key, value in settings.flat().items() if key.startswith(LAYOUT)}
    for changes in (alike, {}, {"data.folders": ".../label"}):
        yield config.load(overrides=bare | changes)


def _check(converted: Path, known: dict[str, str], *, multilabel: bool) -> None:
    facts = manifest.read(converted)[1]
    if wrong := [p for p in output.read_problems(converted) if p.cause in WRONG_LABELS]:
        raise DataError(describe(wrong))
    if unknown := [name for name in facts.classes if plain(name) not in known]:
        raise DataError(
            f"the project has no class {listed(unknown)}.{suggest(unknown[0], known.values())} "
            f"Its classes are {listed(list(known.values()), 10)}. Use those names, or leave these "
            "images out."
        )
    if facts.multilabel and not multilabel:
        raise DataError("an image has several labels, where the project's each have one.")
