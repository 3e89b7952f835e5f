import numpy as np
import pytest

from jcnn.errors import DataError
from jcnn.intake.problems import Cause
from tests.folders import Project, block, save

SPOT, OTHER_SPOT = block((32, 32), 4, 4, 12, 12), block((32, 32), 20, 20, 30, 30)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_folders_give_splits_and_classes_at_any_depth(project):
    project.add("set/Training/cat/tabby/a.png", "set/Training/dog/b.png", "set/test/dog/c.png")
    rows = project.convert().manifest
    assert rows["labels"].map(list).tolist() == [["cat"], ["dog"], ["dog"]]
    assert rows["split"].tolist() == ["train", "train", "test"]


def test_the_labels_file_wins_over_folders_and_its_gaps_are_reported(project):
    project.add("x/a.png", "x/b.png", "y/c.png")
    save(project.labels, "image,label\nA.jpg,ok\nb,bad\ngone.png,ok\n")
    assert project.column("labels") == {"x/a.png": ["ok"], "x/b.png": ["bad"]}
    assert project.problems(Cause.LABEL_WITHOUT_IMAGE) == ["labels.csv, line 4 (gone.png)"]


def test_one_contradicting_row_is_a_slip_and_many_are_multi_label(project):
    project.add(*(f"{i}.png" for i in range(6)))
    rows = "image,label\n" + "".join(f"{i},{'ab'[i % 2]}\n" for i in range(6))
    save(project.labels, rows + "0,b\n")
    assert not project.convert().multilabel
    assert project.problems(Cause.TWO_LABELS) == ["0.png: lines 2, 8"]
    save(project.labels, rows + "0,b\n1,a\n2,c\n")
    assert project.convert().targets.sum(axis=1).tolist() == [2, 2, 2, 1, 1, 1]


def test_yolo_images_without_objects_are_kept_and_counted(project):
    project.add("a.png", "b.png", "c.png")
    save(project.masks / "classes.txt", "crack\n")
    save(project.masks / "a.txt", "0 .5 .5 .5 .5")
    save(project.masks / "b.txt", "")
    dataset = project.convert()
    assert (dataset.classes, dataset.no_evidence) == (["crack", "none"], ["none"])
    assert dataset.manifest["annotation"].tolist() == ["box", "empty", "empty"]
    assert project.problems(Cause.NO_OBJECTS) == ["b.png", "c.png"]


def test_a_missing_yolo_file_in_a_class_folder_is_undrawn(project):
    project.add_classes(cat=2, dog=2)
    save(project.masks / "cat0.txt", "0 .5 .5 .5 .5")
    assert list(project.column("annotation").values()) == ["box", "none", "none", "none"]


def test_tags_label_the_whole_image(project):
    project.add("a.png", "b.png")
    tagged = '<image name="a"><tag label="ok"/></image><image name="b"><tag label="bad"/></image>'
    save(project.masks / "cvat.xml", f"<annotations>{tagged}</annotations>")
    assert project.column("labels") == {"a.png": ["ok"], "b.png": ["bad"]}


def test_one_folder_a_lesion_gives_one_mask_a_class(project):
    project.add("e_1.png", "e_2.png", "e_3.png", "e_4.png", "undrawn.png")
    save(project.masks / "1. Bleeds/e_1_HE.tif", SPOT)
    save(project.masks / "2. Hard Exudates/e_1_EX.tif", OTHER_SPOT)
    save(project.masks / "2. Hard Exudates/e_2_EX.tif", SPOT)
    save(project.masks / "3. Disc/e_3_OD.tif", SPOT)
    save(project.masks / "1. Bleeds/e_4_HE.tif", b"damaged")
    save(project.masks / "2. Hard Exudates/e_4_EX.tif", SPOT)
    dataset = project.convert(foreground="bleeds,hard_exudates")
    assert dataset.classes == ["Bleeds", "Hard Exudates"]
    assert dataset.targets.tolist() == [[True, True], [False, True], [False, False]]
    assert dataset.manifest["annotation"].tolist() == ["pixels", "pixels", "empty"]
    assert np.array_equal(dataset.masks([0, 1]), [[SPOT, OTHER_SPOT], [0 * SPOT, SPOT]])


def test_folders_of_patients_are_units_and_not_classes(project):
    for patient in ("DU_5849", "HT_7473", "CS_4941"):
        for index in range(3):
            project.add(f"{patient}/{patient}_{index}.tif")
            save(project.images / f"{patient}/{patient}_{index}_mask.tif", SPOT & (index > 0))
    dataset = project.convert()
    assert (dataset.classes, len(dataset)) == (["evidence", "none"], 9)
    assert dataset.manifest.groupby("unit")["split"].nunique().tolist() == [1, 1, 1]


def test_a_masks_folder_among_the_class_folders_is_no_class(project):
    project.add_classes(cat=1, dog=1)
    save(project.images / "drawn/cat0.png", SPOT)
    found = project.column("annotation", annotations=[project.images / "drawn"])
    assert found == {"cat/cat0.png": "pixels", "dog/dog0.png": "none"}


def test_a_class_takes_the_shapes_that_have_its_name(project):
    project.add_classes(cat=1, dog=1)
    rows = "cat0,Cat,4,4,12,12\ncat0,dog,20,20,30,30\ndog0,head,4,4,12,12\n"
    save(project.masks / "boxes.csv", "image,class,x1,y1,x2,y2\n" + rows)
    assert (project.convert().masks([0, 1]) == SPOT).all()


def test_a_photograph_named_like_a_mask_is_an_image(project):
    project.add("bare/ann.jpg", "bare/bob.jpg", "worn/bob.jpg", "worn/bob_mask.jpg")
    save(project.images / "bare/ann_seg.jpg", SPOT * np.uint8(255))
    assert list(project.column("annotation").values()) == ["pixels", "none", "none", "none"]


@pytest.mark.parametrize(
    "parents", [("seg_train", "seg_test"), ("2023", "2024"), ("site_a", "site_b")]
)
def test_folders_of_splits_or_batches_are_not_classes(project, parents):
    project.add(
        *(f"{parent}/{pet}/{parent}{pet}.png" for parent in parents for pet in ("cat", "dog"))
    )
    assert project.convert().classes == ["cat", "dog"]


def test_one_empty_mask_does_not_make_a_class(project):
    project.add(*(f"{i}.png" for i in range(6)))
    for i in range(6):
        save(project.masks / f"{i}.png", SPOT & (i > 0))
    with pytest.raises(DataError, match="no labels"):
        project.convert()


def test_a_stray_cell_with_two_labels_is_pointed_out(project):
    project.add(*(f"{i}.png" for i in range(12)))
    save(
        project.labels,
        "image,label\n0,a;b\n" + "".join(f"{i},{'ab'[i % 2]}\n" for i in range(1, 12)),
    )
    project.convert()
    assert project.problems(Cause.FEW_WITH_SEVERAL) == ["0.png"]
