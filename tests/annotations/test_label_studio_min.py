import pytest

from jcnn.annotations import formats
from tests.folders import Project, save


def row(number, answers, day=1, data=None):
    """Return a row with its fields in the exporter's order. Without answers, nobody has done it."""
    done = {"annotation_id": 10 * number + day, "updated_at": f"2025-01-0{day}T09:00:00Z"}
    return (
        {"image": f"/data/upload/1/0a1b2c3d-{number}.png", **(data or {}), "id": number}
        | (answers or {})
        | {"annotator": "ann@example.org"}
        | (dict.fromkeys(done) if answers is None else done)
    )


def region(label):
    size = {"original_width": 32, "original_height": 32}
    return {"x": 0, "y": 0, "width": 50, "height": 50, "rectanglelabels": [label]} | size


@pytest.fixture
def read(tmp_path):
    return lambda *rows: formats.read(save(tmp_path / "tasks.json", rows), {})


@pytest.mark.parametrize(
    ("answer", "tags"),
    [
        ("cat", ["cat"]),
        ({"choices": ["cat", "dog"]}, ["cat", "dog"]),
        ([{"taxonomy": [["animal", "cat"]]}], ["cat"]),
    ],
)
def test_choices_are_labels_and_the_tasks_own_data_is_not(read, answer, tags):
    [annotation] = read(row(1, {"animal": answer}, data={"site": "north"}))
    assert (annotation.tags, annotation.skipped) == (tags, [])


def test_a_choice_is_found_when_the_fields_were_reordered(read):
    [annotation] = read(dict(sorted(row(1, {"choice": "cat"}).items())))
    assert annotation.tags == ["cat"]


def test_typed_text_is_named_and_is_no_label(read):
    answers = [{"animal": "cat", "note": f"remark {n}", "label": [region("ear")]} for n in range(2)]
    found = read(*(row(number, own) for number, own in enumerate(answers)))
    assert [one.tags for one in found] == [["cat"], ["cat"]]
    assert all(len(one.shapes) == 1 and "note" in one.skipped[0] for one in found)


@pytest.mark.parametrize("days", [(1, 2), (2, 1)])
def test_the_newest_of_a_tasks_rows_counts(read, days):
    rows = (row(1, {"label": [region(f"day {day}")]}, day) for day in days)
    [annotation] = read(*rows)
    assert [shape.label for shape in annotation.shapes] == ["day 2"]


def test_a_task_that_nobody_has_done_is_not_of_the_class_none(tmp_path):
    project = Project(tmp_path).add(*(f"{number}.png" for number in range(4)))
    answers = [None, {"label": [region("cat")]}, {"label": [region("dog")]}, {}]
    save(project.masks / "tasks.json", [row(number, own) for number, own in enumerate(answers)])
    assert project.column("labels") == {"1.png": ["cat"], "2.png": ["dog"], "3.png": ["none"]}
