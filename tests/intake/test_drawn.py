import numpy as np
import pytest

from jcnn.errors import DataError
from jcnn.intake import drawn, inventory
from jcnn.intake.problems import Cause
from tests.folders import Project, block, save

SIZE = (32, 32)
LEFT, TOP = block(SIZE, 0, 0, 8, 32), block(SIZE, 0, 0, 32, 8)


def draw(project, image, mask, label=""):
    key = project.column("key")[image]
    drawn.save(project.drawn / drawn.file_name(image, label), mask, key, label)


def masks_of(project, **data):
    dataset = project.convert(**data)
    pairs = zip(dataset.manifest["image"], dataset.masks(range(len(dataset))), strict=True)
    return {image: mask for image, mask in pairs if mask.any()}


def box(label, right, bottom):
    shape = {"label": label, "shape_type": "rectangle", "points": [[0, 0], [right, bottom]]}
    return {"shapes": [shape], "imagePath": "", "imageHeight": 32, "imageWidth": 32}


def test_a_mask_reaches_only_its_own_image_whatever_the_foreground(tmp_path):
    project = Project(tmp_path).add("cat/1.png", "cat/1.jpg", "dog/1.png", "dog/own.png")
    draw(project, "cat/1.png", LEFT)
    save(project.masks / "own.png", np.where(TOP, 3, 2).astype(np.uint8))
    found = masks_of(project, foreground=["3"])
    assert list(found) == ["cat/1.png", "dog/own.png"]
    assert (found["cat/1.png"] == LEFT).all()


def test_the_users_own_annotation_wins_unless_it_is_empty(tmp_path):
    project = Project(tmp_path).add_classes(cat=2, dog=1)
    save(project.masks / "cat0.png", TOP)
    save(project.masks / "cat1.png", TOP & False)
    for image in ("cat/cat0.png", "cat/cat1.png"):
        draw(project, image, LEFT)
    found = masks_of(project)
    assert (found["cat/cat0.png"] == TOP).all()
    assert (found["cat/cat1.png"] == LEFT).all()
    assert project.problems(Cause.DRAWN_TWICE) == ["drawn/cat/cat0.png.png"]


def test_a_mask_follows_its_image_and_is_reported_once_that_is_gone(tmp_path):
    project = Project(tmp_path).add_classes(cat=2, dog=2)
    draw(project, "cat/cat0.png", LEFT)
    moved = (project.images / "cat/cat0.png").rename(project.images / "dog/renamed.png")
    assert list(masks_of(project)) == ["dog/renamed.png"]
    moved.unlink()
    assert masks_of(project) == {}
    assert project.problems(Cause.ANNOTATION_WITHOUT_IMAGE) == ["drawn/cat/cat0.png.png"]


@pytest.mark.parametrize(("own_label", "own_planes"), [("rust", [1]), ("defect", [0, 1])])
def test_one_label_among_several_is_drawn_beside_the_users_shapes(tmp_path, own_label, own_planes):
    project = Project(tmp_path).add("a.png", "b.png", "c.png")
    save(project.labels, "image,label\na.png,in/out;rust\nb.png,in/out;rust\nc.png,rust\n")
    save(project.masks / "b.json", box(own_label, 32, 8))
    draw(project, "a.png", LEFT, "in/out")
    found = masks_of(project)
    assert (found["a.png"] == [LEFT, LEFT & False]).all()
    assert np.flatnonzero(found["b.png"].any((1, 2))).tolist() == own_planes


def test_an_empty_mask_says_that_its_class_has_no_evidence(tmp_path):
    project = Project(tmp_path).add_classes(ok=2, cracked=2)
    draw(project, "ok/ok0.png", LEFT & False)
    assert project.convert().no_evidence == ["ok"]


def test_a_damaged_or_misfitting_mask_is_named(tmp_path):
    project = Project(tmp_path).add_classes(cat=1, dog=1)
    save(project.drawn / "cat/cat0.png.png", b"cut off")
    draw(project, "dog/dog0.png", LEFT[:16])
    assert masks_of(project) == {}
    assert "drawn/cat/cat0.png.png" in project.problems(Cause.UNREADABLE_ANNOTATION)[0]
    assert "it is 32x16, but the image is 32x32" in project.problems(Cause.MASK_SIZE)[0]


def test_drawn_masks_below_the_images_folder_are_not_images(tmp_path):
    project = Project(tmp_path)
    project.images = tmp_path / "data"
    save(tmp_path / "dvc.yaml", "")
    (tmp_path / "stages").mkdir()
    draw(project.add_classes(cat=1, dog=1), "cat/cat0.png", LEFT)
    assert project.convert().classes == ["cat", "dog"]


def test_the_inventory_notices_an_edit_and_masks_that_were_not_pulled(tmp_path):
    project = Project(tmp_path).add_classes(cat=1, dog=1)

    def taken():
        return inventory.take(project.settings().data, project.cache, project.drawn).as_json()

    states = [taken()]
    for mask in (LEFT, TOP):
        draw(project, "cat/cat0.png", mask)
        states.append(taken())
    assert states[0] != states[1] != states[2]
    project.drawn.rename(tmp_path / "elsewhere")
    save(tmp_path / "data/drawn.dvc", "")
    with pytest.raises(DataError, match="dvc pull"):
        taken()
