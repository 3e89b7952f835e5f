import shutil

import pytest

from jcnn.errors import DataError
from jcnn.intake import inventory
from jcnn.intake.external import convert_external, open_external
from tests import toy


@pytest.fixture
def read(biased, tmp_path):
    def read(*folders, **changes):
        settings = toy.settings(biased.folder, data__external=list(map(str, folders)), **changes)
        out, cache = tmp_path / "out", tmp_path / "cache"
        remarks = convert_external(settings, biased.folder / "dataset", out, cache)
        return open_external(out, cache), "\n".join(remarks)

    return read


def test_sets_get_the_projects_classes_whatever_their_layout(read, tmp_path):
    plain = toy.write_misleading(tmp_path / "a/test", 3)
    (plain / "disc").rename(plain / "Disc")
    shutil.rmtree((lone := toy.write_misleading(tmp_path / "b/test", 3)) / "cross")
    flat = shutil.copytree(plain / "cross", tmp_path / "c/test")
    (flat / "labels.csv").write_text("file;class\nother0.png;cross\nother1.png;disc\n")
    sets, said = read(plain, lone, flat)
    counts = {name: one.targets.sum(0).tolist() for name, one in sets.items()}
    assert counts == {"a-test": [3, 3], "b-test": [0, 3], "c-test": [1, 1]}
    assert "other2.png" in said


def test_an_image_that_the_project_has_is_not_tested_on(read, biased, tmp_path):
    site = toy.write_misleading(tmp_path / "site", 3)
    shutil.copy(biased.folder / "images/disc/disc3.png", site / "disc/known.png")
    sets, said = read(site)
    assert (len(sets["site"]), "known.png" in said) == (6, True)


def test_an_unknown_class_is_named(read, tmp_path):
    site = toy.write_misleading(tmp_path / "site", 3)
    (site / "disc").rename(site / "disk")
    with pytest.raises(DataError, match=r"data\.external.*no class disk\. Did you mean disc"):
        read(site)


def test_a_folder_among_the_training_images_is_refused(biased):
    settings = toy.settings(biased.folder, data__external=str(biased.folder / "images/disc"))
    with pytest.raises(DataError, match="would be trained on"):
        inventory.check_sources(settings.data)
