"""problems.html under real DVC, which skips stages, restores outputs and runs in copies."""

import os

from tests import folders
from tests.projects import Project


def test_the_page_follows_the_data_through_stops_caches_and_experiments(tmp_path, bare):
    data = folders.Project(tmp_path)
    rows = [(i, ["bénin", "malin"][i // 12], f"HAM_{i // 3}") for i in range(24)]
    data.write_labels("image,label,lesion_id", rows)
    project = Project(tmp_path, bare | {"PYTHONIOENCODING": "ascii"})
    said = project.run("jcnn", "init", "project", "--images=images", "--labels=labels.csv")
    assert "8 sets of images, by the column lesion_id" in said
    project.folder = tmp_path / "project"
    page, repro = project.folder / "problems.html", ("dvc", "repro", "validate")
    assert r"b\xe9nin (12)" in project.run(*repro)
    first = page.read_bytes()

    (latin := data.images / os.fsdecode(b"caf\xe9.png")).touch()
    assert r"caf\xe9.png" in project.run(*repro, fails=True)
    assert r"caf\xe9.png" in page.read_text("utf-8")
    latin.unlink()
    assert "validate" not in project.stages_run(*repro)
    assert page.read_bytes() == first

    project.run("dvc", "exp", "run", "--temp", "-S", "data.folders=label", "validate", fails=True)
    assert page.read_bytes() == first
