"""Label Studio's JSON-MIN, which puts a task's data and one annotation's answers in a flat row."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from jcnn.annotations.names import plain
from jcnn.annotations.reading import IMAGES
from jcnn.annotations.tables import LABEL_COLUMNS

Json = dict[str, Any]

BOOKKEEPING = {
    *("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement"),
    *("was_cancelled", "ground_truth"),
}
MOST_DISTINCT_SHARE = 2 / 3  # Choices repeat from row to row, and free text seldom does.


def as_tasks(rows: list[Json]) -> list[Json]:
    """Return the rows as the tasks of a full JSON export."""
    done = [row for row in rows if row.get("annotation_id") not in (None, "")]
    fields = _answer_fields(done)
    choices = _choice_fields(done, fields)
    tasks: dict[object, Json] = {}
    for number, row in enumerate(done):
        task = tasks.setdefault(row.get("id", f"row {number}"), {"data": row, "annotations": []})
        results = [one for name in fields for one in _results(name, row.get(name), name in choices)]
        task["annotations"].append(row | {"id": row["annotation_id"], "result": results})
    return list(tasks.values())


def _answer_fields(rows: list[Json]) -> list[str]:
    """Return the fields that annotators filled in. The export puts the task's data before `id`."""
    before: Json = {}
    after: Json = {}
    for row in rows:
        names = list(row)
        start = names.index("id") if "id" in row else 0
        for place, (name, value) in enumerate(row.items()):
            if name not in BOOKKEEPING and not _is_image(value):
                (after if place >= start or _has_regions(value) else before)[name] = value
    return list(after or before)


def _choice_fields(rows: list[Json], fields: list[str]) -> set[str]:
    """Tell choices from typed text, as the export writes either as a bare string."""
    given = defaultdict(list)
    for row in rows:
        for name in fields:
            if (value := row.get(name)) and not _has_regions(value):
                given[name].append(value)
    named = {name for name in given if plain(name) in LABEL_COLUMNS or "choice" in name.lower()}
    if named or len(fields) == 1:
        return named or set(fields)
    return {
        name
        for name, values in given.items()
        if not any(isinstance(value, list) for value in values)  # These have one for each region.
        and len(set(map(str, values))) <= MOST_DISTINCT_SHARE * len(values)
    }


def _results(name: str, value: Any, is_choice: bool) -> Iterator[Json]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            yield {"type": name, "value": item}
        elif isinstance(item, str) and item:
            yield {"type": name, "value": {"choices" if is_choice else "text": [item]}}


def _has_regions(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(item, dict) and "original_width" in item for item in value
    )


def _is_image(value: Any) -> bool:
    return isinstance(value, str) and (
        value.startswith(("/data/", "data:", "http:", "https:"))
        or any(suffix in value.lower() for suffix in IMAGES)
    )
