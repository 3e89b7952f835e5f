import pytest

from jcnn.errors import DataError, SettingsError
from tests.folders import Project, save

KINDS = ["benign", "malignant"]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def fill(project, folders, each=2):
    return project.add(*(f"{one}/{i}.png" for one in folders for i in range(each)))


def reading(project, **data):
    dataset = project.convert(**data)
    return dataset.classes, dataset.manifest["unit"].nunique()


@pytest.mark.parametrize(
    "form",
    [
        "{kind}/P00{n}",
        "{kind}/patient0{n}",
        "{kind}/1040{n}",
        "{kind}/photo{n}",
        "patient{n}/{kind}",
    ],
)
def test_patients_above_or_below_the_classes_are_units(project, form):
    fill(project, [form.format(kind=KINDS[n % 2], n=n) for n in range(8)])
    assert reading(project) == (KINDS, 8)


def test_one_folder_of_leftovers_does_not_hide_the_patients(project):
    fill(project, [*(f"{KINDS[n % 2]}/patient0{n}" for n in range(4)), "benign/misc"])
    assert reading(project) == (KINDS, 5)


def test_a_patient_under_two_classes_is_one_unit(project):
    fill(project, [f"{kind}/{n}-17" for kind in KINDS for n in range(6)])
    assert reading(project) == (KINDS, 6)


def test_numbered_patients_above_numbered_classes_are_asked_about(project):
    fill(project, [f"1040{n}/{kind}" for n in range(6) for kind in "01"])
    text, first = next(iter(project.readings().items()))
    assert (text, reading(project, **first)) == ("data.folders=unit/label", (["0", "1"], 6))


def test_each_reading_of_two_levels_works_as_it_is_printed(project):
    fill(project, [f"train/images/{site}/{kind}" for site in ("north", "south") for kind in KINDS])
    found = {text: project.convert(**one).classes for text, one in project.readings().items()}
    assert found == {
        "data.folders=split/ignore/group/label": KINDS,
        "data.folders=split/ignore/label/group": ["north", "south"],
        "data.folders=split/ignore/label/label": [
            f"{site}_{kind}" for site in ("north", "south") for kind in KINDS
        ],
    }


def test_many_named_subfolders_are_asked_about(project):
    fill(project, [f"{KINDS[n % 2]}/{name * 3}" for n, name in enumerate("abcdefgh")])
    readings = project.readings()
    assert reading(project, **readings["data.folders=label/unit"]) == (KINDS, 8)
    assert reading(project, **readings["data.folders=label/ignore"]) == (KINDS, 16)
    assert "Level 2 (8 names) is not used" in project.understood("Folders")


@pytest.mark.parametrize("above", [[""], ["train/", "test/"], ["data/seg_train/seg_train/"]])
@pytest.mark.parametrize(
    "classes", [["expired", "forged", "valid"], ["bus", "car", "train"], ["image", "table"]]
)
def test_a_class_may_have_the_name_of_a_split_or_container(project, above, classes):
    fill(project, [parent + name for parent in above for name in classes], each=1)
    dataset = project.convert()
    assert (dataset.classes, len(dataset)) == (classes, len(above) * len(classes))


def test_a_class_in_the_labels_file_is_not_taken_for_a_split(project):
    names = [f"{kind}/{i}" for kind in ("forged", "valid") for i in range(4)]
    project.write_labels("image,label", [(name, name[:-2]) for name in names])
    assert list(project.column("split").values()).count("train") == 4


def test_a_flat_test_folder_beside_classes_is_asked_about(project):
    readings = fill(project, ["cat", "dog", "test"]).readings()
    assert project.convert(**readings["data.folders=label"]).classes == ["cat", "dog", "test"]
    assert project.convert(**readings["data.folders=split/label"]).classes == ["cat", "dog"]
    assert "no label, and is left out (2): test/0.png" in project.understood("Left out")


@pytest.mark.parametrize(
    "folders",
    [
        ["cat", "dog", "test/cat"],
        ["cat/train", "dog/train", "cat/test"],
        ["train/cat", "train/dog", "test/cat", "extra/dog", "to_predict"],
    ],
)
def test_splits_need_not_be_the_whole_first_level(project, folders):
    dataset = fill(project, folders).convert()
    assert dataset.classes == ["cat", "dog"]
    assert dataset.manifest.query("image.str.contains('test')")["split"].tolist() == ["test"] * 2


def test_classes_at_two_depths_are_asked_about(project):
    readings = fill(project, ["cat", "dog", "more/cat", "more/dog"]).readings()
    dataset = project.convert(**readings["data.folders=.../label"])
    assert (dataset.classes, len(dataset)) == (["cat", "dog"], 8)


def test_numbered_folders_are_units_beside_a_labels_file(project):
    names = [f"clip{n}/{i}" for n in range(6) for i in range(2)]
    project.write_labels("image,label", [(name, KINDS[int(name[-1])]) for name in names])
    assert reading(project) == (KINDS, 6)


def test_numbered_folders_are_asked_about_beside_labelled_boxes(project):
    fill(project, [f"clip{n}" for n in range(6)])
    rows = [f"clip{n}/{i}.png,{KINDS[i]},4,4,12,12" for n in range(6) for i in range(2)]
    save(project.masks / "boxes.csv", "\n".join(["image,class,x1,y1,x2,y2", *rows]))
    assert reading(project, **project.readings()["data.folders=unit"]) == (KINDS, 6)


def test_shards_are_never_classes_and_a_setting_must_fit_the_folders(project):
    fill(project, ["shard0", "shard1"])
    with pytest.raises(DataError, match=r"no labels.*data\.folders=label"):
        project.convert()
    with pytest.raises(SettingsError, match="no folder gives a label"):
        project.convert(folders="unit/label")


def test_a_class_folder_of_files_that_cannot_be_read_is_named(project):
    save(fill(project, ["cat", "dog"]).images / "owl/1.cr3", b"raw")
    project.convert()
    assert "the model will not know it (1): owl" in project.understood("Left out")


def test_digits_inside_named_folders_may_be_the_classes(project):
    fill(project, [f"{site}/{digit}" for site in ("north", "south") for digit in range(6)])
    assert len(project.convert(**project.readings()["data.folders=group/label"]).classes) == 6


def test_a_few_numbered_subfolders_are_asked_about(project):
    readings = fill(project, [f"{KINDS[n % 2]}/1040{n}" for n in range(4)]).readings()
    assert reading(project, **readings["data.folders=label/unit"]) == (KINDS, 4)


def test_inside_a_split_even_test_is_a_class(project):
    fill(project, [f"{split}/{arm}" for split in ("train", "test") for arm in ("control", "test")])
    assert project.convert().classes == ["control", "test"]
