"""The converted data of a study's cells: the project's own, or one conversion for each other."""

from pathlib import Path
from typing import Any

from jcnn import files, layout
from jcnn.config import Settings

SOURCES = {"images", "annotations", "labels"}
AFTER_CONVERSION = {"train_size", "mask_count", "mask_classes", "mask_kind", "size", "external"}


def conversion(settings: Settings) -> dict[str, Any]:
    """Return the settings that `convert` reads."""
    return settings.data.model_dump(mode="json", exclude=AFTER_CONVERSION)


def reads_project_files(settings: Settings, project: Settings) -> bool:
    return all(getattr(settings.data, key) == getattr(project.data, key) for key in SOURCES)


def converted(settings: Settings, project: Settings) -> Path:
    """Return the folder of the data that these settings describe, converted and validated."""
    if conversion(settings) == conversion(project):
        return layout.DATASET
    from jcnn.intake import inventory

    data, cache = settings.data, layout.cache()
    drawn = layout.home() / layout.DRAWN if data.images == project.data.images else None
    record = layout.splits_record()
    if not drawn or data.labels != project.data.labels:  # Other labels may bring other splits.
        name = files.hash_value([str(data.images), str(data.labels)])[:8]
        record = layout.home() / layout.STUDIES / "splits" / f"{name}.csv"
    hashes = inventory.take(data, cache, drawn).as_json()
    key = files.hash_value([conversion(settings), hashes, files.read_json(layout.STAMP)])
    folder = layout.study_cache() / "data" / key
    if not (verdict_file := folder / "validation.json").exists():
        from jcnn.intake.convert import convert
        from jcnn.report.problems import write_page
        from jcnn.validation import suite, verdict

        convert(settings, folder / "dataset", cache, record, drawn)
        problems, page = suite.check(folder / "dataset"), folder / "problems.html"
        write_page(problems, folder / "dataset", cache, page)
        verdict.conclude(problems, verdict_file, page)
    return folder / "dataset"
