from jcnn.project import git, history
from tests.folders import save


def test_a_runs_splits_come_from_its_tag_or_else_from_every_commit(tmp_path):
    git.run(tmp_path, "init")
    assert history.splits_of(tmp_path, "first") == []
    for key in ("first", "second"):
        save(tmp_path / "splits.csv", f"{key} draw of café.png")
        history.record(tmp_path, key, key)
    assert history.splits_of(tmp_path, "first") == ["first draw of café.png"]
    history.forget(tmp_path, ["first"])
    assert len(history.splits_of(tmp_path, "first")) == 2
