import os

import pytest

from jcnn import files
from jcnn.errors import DataError
from jcnn.intake import inventory
from tests.folders import Project, photo, save


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path).add_classes(cat=2)


def take(project, **data):
    return inventory.take(project.settings(**data).data, project.cache).as_json()


def test_it_changes_with_content_and_not_with_times_or_clutter(project):
    before = take(project)
    os.utime(project.images / "cat/cat0.png", (1, 1))
    save(project.images / ".DS_Store", b"x")
    assert take(project) == before
    save(project.images / "cat/cat0.png", photo("other"))
    assert take(project) != before


def test_unchanged_files_are_not_read_again(project, monkeypatch):
    take(project)
    read = []
    monkeypatch.setattr(
        files, "hash_file", lambda path: read.append(os.path.split(path)[1]) or "hash"
    )
    take(project.add("cat/new.png"))
    assert read == ["new.png"]


def test_a_class_list_outside_the_labels_is_a_dependency_and_other_settings_are_not(project):
    save(project.masks / "cat0.txt", "0 .5 .5 .2 .2")
    save(project.root / "classes.txt", "head")
    before = take(project)
    save(project.root / "params.yaml", "alpha: 2")
    assert take(project) == before
    save(project.root / "classes.txt", "tail")
    assert take(project) != before


def test_links_are_followed_but_not_in_circles(project):
    save(project.root / "more/dog0.png", photo("dog"))
    (project.images / "dog").symlink_to(project.root / "more")
    (project.images / "cat/again").symlink_to(project.images)
    assert list(take(project)["images"]) == ["cat/cat0.png", "cat/cat1.png", "dog/dog0.png"]


def test_every_missing_path_is_named_with_its_setting(project):
    data = project.settings(annotations=["no-masks"], labels="no.csv").data
    with pytest.raises(DataError, match=r"(?s)no-masks.*data.annotations.*no.csv.*data.labels"):
        inventory.check_sources(data)
