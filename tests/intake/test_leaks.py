import pytest

from jcnn.intake.problems import Cause
from jcnn.service.unseen import unseen_rows
from tests.folders import Project

COUNT = 60


@pytest.fixture
def project(tmp_path):
    """A project whose splits were drawn before any unit was known."""
    project = Project(tmp_path)
    project.write_labels("image,label", [(f"{i:02}", "ab"[i // 30]) for i in range(COUNT)])
    project.before = project.column("split")
    return project


def add_units(project, unit):
    rows = [(f"{i:02}", "ab"[i // 30], unit(i)) for i in range(COUNT)]
    project.write_labels("image,label,lesion_id", rows)


def test_a_small_leak_costs_its_held_out_image_and_moves_none(project):
    splits, record = list(project.before.values()), project.record.read_text()
    pair = splits.index("train"), splits.index("test")
    add_units(project, lambda i: "shared" if i in pair else i)
    del project.before[f"{pair[1]:02}.png"]
    assert project.column("split") == project.before
    assert project.problems(Cause.LEAKED_IMAGE) == [
        f"{pair[1]:02}.png: in test, while {pair[0]:02}.png is in train"
    ]
    assert project.record.read_text() == record


def test_a_large_leak_stops_the_run_until_the_splits_are_drawn_again(project):
    add_units(project, lambda i: i // 5)
    assert project.column("split") == project.before
    assert Cause.SPLITS_LEAK.stops
    assert project.problems(Cause.SPLITS_LEAK)
    project.record.unlink()
    assert project.convert().manifest.groupby("unit")["split"].nunique().max() == 1
    assert project.problems(Cause.SPLITS_LEAK) == []


def test_a_champion_is_not_judged_on_what_it_trained_on(project):
    record = project.record.read_text()
    assert unseen_rows(project.convert(), [record])[1] == 0
    project.record.unlink()
    add_units(project, lambda i: i // 2 if i < 30 else i)
    dataset = project.convert(val_share=0.6)
    before = list(project.before.values())
    val = dataset.manifest.query("split == 'val'").index
    fair = [i for i in val if "train" not in (before[i], before[i ^ (i < 30)])]
    rows, seen = unseen_rows(dataset, [record])
    assert fair
    assert (rows.tolist(), seen) == (fair, len(val) - len(fair))
