import pytest

from jcnn.errors import SettingsError
from jcnn.intake.problems import Cause
from tests.folders import Project, save

COUNT = 24
THREES = [i // 3 for i in range(COUNT)]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def write(project, **columns):
    """Write a labels file, with each column's cell as a function of the row's number."""
    rows = [(f"{i:02}", *(cell(i) for cell in columns.values())) for i in range(COUNT)]
    project.write_labels(",".join(["image_id", *columns]), rows)
    project.record.unlink(missing_ok=True)


def kind(i):
    return ["mel", "nv"][i // 3 % 2]


def units(project, **data):
    return list(project.column("unit", **data).values())


@pytest.mark.parametrize(
    ("name", "form"),
    [("lesion_id", "HAM_{}"), ("StudyUID", "1.2.{}"), ("patient_number", "{}"), ("Tier", "K-0{}")],
)
def test_ids_that_make_many_small_sets_are_units_under_any_name(project, name, form):
    write(project, label=kind, **{name: lambda i: form.format(i // 3)})
    assert units(project) == THREES
    assert f"8 sets of images, by the column {name}" in project.understood("Kept together")
    assert not any(b"ham_" in path.read_bytes().lower() for path in project.out.iterdir())


@pytest.mark.parametrize("cell", [lambda i: "abcdefgh"[i // 3] * 3, lambda i: 100 + i // 3])
def test_other_values_that_make_many_small_sets_are_asked_about(project, cell):
    write(project, label=kind, donor=cell)
    readings = project.readings()
    assert units(project, **readings["data.columns.unit=donor"]) == THREES
    assert units(project, **readings["data.columns.unit=null"]) == list(range(COUNT))


def test_measures_and_a_few_sites_are_no_units_and_are_named(project):
    write(project, label=kind, age=lambda i: 40 + i // 3, site=lambda i: "AB"[i % 2], class_id=kind)
    assert units(project) == list(range(COUNT))
    assert "set data.columns.group=site" in project.understood("Columns")
    assert "Not used: age" in project.understood("Columns")
    assert set(project.column("group", columns={"group": "site"}).values()) == {"A", "B"}


def test_lesions_within_patients_are_joined_but_visits_across_them_are_not(project):
    write(project, label=kind, lesion_id=lambda i: i // 2, case_id=lambda i: i // 4)
    assert units(project) == [i // 4 for i in range(COUNT)]
    write(project, label=kind, visit_no=lambda i: i % 7, patient=lambda i: i // 3)
    assert units(project) == THREES
    write(project, label=kind, visit_no=lambda i: i % 7, case_id=lambda i: i // 3)
    assert units(project, **project.readings()["data.columns.unit=case_id"]) == THREES


def test_ham10000_needs_one_setting(project):
    write(
        project,
        lesion_id=lambda i: f"HAM_{i // 3}",
        dx=kind,
        age=lambda i: 5.0 * (i // 3),
        sex=lambda i: ["male", "female"][i // 6 % 2],
    )
    dataset = project.convert(**project.readings()["data.columns.label=dx"])
    assert (dataset.classes, dataset.manifest["unit"].tolist()) == (["mel", "nv"], THREES)
    with pytest.raises(SettingsError, match="Did you mean lesion_id"):
        project.convert(columns={"label": "dx", "unit": "lesion"})


def test_a_column_of_split_names_is_the_split(project):
    write(project, label=kind, group=lambda i: ["train", "valid", "test"][i % 3])
    assert list(project.column("split").values()) == ["train", "val", "test"] * 8
    write(project, label=kind, a=lambda i: "test" if i < 6 else "train", b=lambda i: "train")
    assert "data.columns.split=a" in project.readings()


def test_a_lone_column_does_not_replace_class_folders_unasked(project):
    names = [f"{kind(i)}/{i:02}" for i in range(COUNT)]
    project.write_labels("image,lesion_id", zip(names, THREES, strict=True))
    dataset = project.convert()
    assert (dataset.classes, dataset.manifest["unit"].nunique()) == (["mel", "nv"], 8)
    project.write_labels("image,site", [(name, "AB"[at % 2]) for at, name in enumerate(names)])
    readings = project.readings()
    assert project.convert(**readings["data.columns.label=site"]).classes == ["A", "B"]
    assert project.convert(**readings["data.columns.label=null"]).classes == ["mel", "nv"]


def test_settings_name_the_image_and_the_findings(project):
    save(project.add("a.png", "b.png").labels, "image,crop,dent,rust,blurred\nb,a,1,1,1\na,b,0,1,0")
    found = project.column("labels", columns={"image": "Crop", "label": ["dent", "rust"]})
    assert found == {"a.png": ["dent", "rust"], "b.png": ["rust"]}
    assert project.problems(Cause.CLASS_WITHOUT_IMAGES) == []


def test_a_few_cases_are_asked_about_and_a_few_cameras_are_not(project):
    write(project, label=lambda i: i // 12, case_id=lambda i: i // 6, camera_id=lambda i: i % 3)
    assert list(project.readings()) == ["data.columns.unit=case_id", "data.columns.unit=null"]
