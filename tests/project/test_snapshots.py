from jcnn.project import git, history, snapshots
from tests.folders import save


def test_each_run_keeps_its_data_and_neither_git_nor_dvc_gets_it_unasked(tmp_path):
    from dvc.repo import Repo

    home = tmp_path / "project"
    home.mkdir()
    git.run(home, "init")
    Repo.init(str(home)).close()
    labels, scan = save(tmp_path / "labels.csv", "MRN77"), save(tmp_path / "a.dcm", "Doe^Jane")

    def run(key, *, share=False):
        snapshots.take(home, history.version_data(home, [str(labels), str(scan)], share=share))
        snapshots.keep(home, key)

    def copy(key, path):
        return home / snapshots.FOLDER / key / path.relative_to(path.anchor)

    def cached():
        return {path.read_bytes() for path in home.glob(".dvc/cache/files/*/*/*")}

    run("first")
    save(labels, "MRN78")
    run("second")
    assert [copy(key, labels).read_text() for key in ("first", "second")] == ["MRN77", "MRN78"]
    assert copy("first", scan).samefile(copy("second", scan))
    assert cached() == set()
    assert "data/" not in git.run(home, "status", "--porcelain")

    snapshots.forget(home, ["first"])
    run("third", share=True)
    assert cached() >= {b"MRN78", b"Doe^Jane"}
    assert [path.name for path in (home / snapshots.FOLDER).glob("[!.]*")] == ["second"]
