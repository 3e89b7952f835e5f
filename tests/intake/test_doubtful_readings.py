"""Layouts whose plainest reading is wrong."""

import pytest

from jcnn.planning.evidence import _ABSENCE
from tests.folders import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_sites_above_patients_are_not_taken_for_the_classes(project):
    names = (
        f"hospital_{'ab'[n % 2]}/patient{n:03}/{kind}/{n}{kind}.png"
        for n in range(12)
        for kind in ("benign", "malignant")
    )
    reading = project.add(*names).readings()["data.folders=group/unit/label"]
    assert project.convert(**reading).classes == ["benign", "malignant"]


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["clear primary", "clear primary water", "haze primary", "cloudy"], "space"),
        (['"cat,indoor"', '"dog,indoor"', '"cat,outdoor"', '"dog,outdoor"'], '","'),
    ],
)
def test_tags_that_combine_freely_are_asked_about(project, cells, separator):
    project.write_labels("image,label", [(f"p{n}x", cells[n % 4]) for n in range(12)])
    assert project.convert(**project.readings()[f"data.label_separator={separator}"]).multilabel


def test_a_mostly_uncertain_finding_is_asked_about(project):
    rows = [(f"p{n}x", n % 2, n // 2 % 2, ["1", "u", "u", "u", "0"][n % 5]) for n in range(20)]
    project.write_labels("image,edema,effusion,mass", rows)
    assert "mass" in project.convert(**project.readings()["data.uncertain=absent"]).classes


def test_a_flag_can_give_the_split(project):
    project.write_labels(
        "image,label,is_valid", [(f"p{n}x", "ab"[n % 2], n < 4) for n in range(20)]
    )
    manifest = project.convert(**project.readings()["data.columns.split=is_valid"]).manifest
    assert set(manifest.query("split == 'val'")["image"]) == {f"p{n}x.png" for n in range(4)}


def test_a_patient_in_the_files_names_stays_in_one_split(project):
    names = (f"{'ab'[n % 2]}/patient{n:02}_slice{at}.png" for n in range(12) for at in range(4))
    manifest = project.add(*names).convert().manifest
    assert manifest.groupby(manifest["image"].str[:11])["split"].nunique().max() == 1
    assert "12 sets of images, by the start of their names" in project.understood("Kept together")


def test_only_a_plain_absence_names_a_class_without_evidence():
    names = ["no tumor", "notumor", "non defective", "non small cell", "not sure", "without cap"]
    assert [bool(_ABSENCE.fullmatch(name)) for name in names] == [True] * 3 + [False] * 3
