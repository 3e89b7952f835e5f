import pytest

from jcnn.errors import DataError
from jcnn.intake.export import write_masks
from tests.folders import Project, block, exported, save

SPOT = block((32, 32), 4, 4, 12, 12)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path).add("cat/a.v2.png", "dog/b.png")
    save(project.masks / "cat/a.v2.png", SPOT)
    return project


def test_masks_go_into_the_images_subfolders_and_undrawn_images_get_none(project):
    masks, warnings = exported(project.masks, project.images, project.root / "out")
    assert (list(masks), warnings) == (["cat/a.v2"], [])


@pytest.mark.parametrize("folder", ["images", "masks"])
def test_input_files_are_never_overwritten(project, folder):
    before = (project.root / folder / "cat/a.v2.png").read_bytes()
    with pytest.raises(DataError, match="is one of the input files"):
        write_masks([project.masks], project.images, project.root / folder, "auto")
    assert (project.root / folder / "cat/a.v2.png").read_bytes() == before


def test_two_candidates_are_an_error_that_names_both(project):
    project.add("cat/b.png")
    save(project.masks / "b.png", SPOT)
    with pytest.raises(DataError, match=r"masks/b\.png: cat/b\.png and dog/b\.png"):
        write_masks([project.masks], project.images, project.root / "out", "auto")
    assert not (project.root / "out").exists()
