import pytest

from jcnn import files


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (target := tmp_path / "metrics.json").write_text("old")
    with pytest.raises(ValueError, match="JSON"):
        files.write_json(target, {"accuracy": float("nan")})
    with pytest.raises(ZeroDivisionError), files.atomic(target) as draft:
        draft.write_text(str(draft.write_text("half") / 0))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_folder_is_replaced_whole(tmp_path):
    files.write_text(tmp_path / "model" / "old.txt", "old")
    with files.atomic(tmp_path / "model") as draft:
        files.write_text(draft / "new.txt", "new")
    assert [path.name for path in (tmp_path / "model").iterdir()] == ["new.txt"]
