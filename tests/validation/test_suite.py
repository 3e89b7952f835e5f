import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jcnn.intake.problems import Cause, by_cause
from jcnn.validation import suite, verdict
from tests.folders import Project, block, photo, save

SPOT = block((32, 32), 4, 4, 12, 12)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path).add_classes(cat=8, dog=8)
    save(project.masks / "cat0.png", SPOT)
    return project


def check(project, **data):
    project.convert(**data)
    problems = by_cause(suite.check(project.out))
    return {cause: [case.subject for case in cases] for cause, cases in problems.items()}


def write_labels(project, header, cells):
    names = sorted(path.name for path in project.images.rglob("*.png"))
    rows = "".join(f"{name},{cells(place)}\n" for place, name in enumerate(names))
    save(project.labels, f"image,{header}\n{rows}")


def test_clean_data_has_no_problems(project):
    assert check(project) == {}


def test_one_run_lists_every_warning_and_does_not_stop(project, capsys):
    project.add("loose.png", "owl/owl0.png")
    whole = save(project.images / "cat/cut.jpg", photo("cut", (200, 200))).read_bytes()
    save(project.images / "cat/cut.jpg", whole[:-900])
    save(project.images / "cat/text.jpg", "not an image")
    save(project.images / "cat/camera.cr3", b"ftyp")
    save(project.images / "coco.json", {"images": []})
    save(project.masks / "cat1.png", np.zeros((32, 32), bool))
    save(project.masks / "cat2.png", np.ones((32, 32), bool))
    save(project.masks / "cat3.png", b"damaged")
    save(project.masks / "nobody.png", SPOT)
    save(project.masks / "boxes.csv", "image,x1,y1,x2,y2\ndog1,20,20,90,90\n")
    assert check(project) == {
        Cause.UNREADABLE_IMAGE: ["cat/text.jpg", "cat/cut.jpg"],
        Cause.UNREADABLE_ANNOTATION: ["masks/cat3.png"],
        Cause.UNKNOWN_FILE: ["cat/camera.cr3"],
        Cause.UNUSED_FILE: ["coco.json"],
        Cause.NO_LABEL: ["loose.png"],
        Cause.ANNOTATION_WITHOUT_IMAGE: ["masks/nobody.png"],
        Cause.SHAPE_OUTSIDE: ["dog/dog1.png"],
        Cause.EMPTY_MASK: ["cat/cat1.png"],
        Cause.FULL_MASK: ["cat/cat2.png"],
        Cause.SMALL_CLASS: ["owl"],
    }
    verdict.conclude(suite.check(project.out), project.root / "ok.json", Path("problems.html"))
    warnings = json.loads((project.root / "ok.json").read_text())["warnings"]
    assert warnings[4] == {
        "cause": Cause.NO_LABEL.text,
        "fix": Cause.NO_LABEL.fix,
        "files": ["loose.png"],
    }
    assert "cat/cut.jpg: image file is truncated" in capsys.readouterr().out


def test_a_patient_on_both_sides_is_an_error_and_nothing_is_recorded(project):
    write_labels(project, "patient,split", lambda i: f"{max(i, 1)},{'train' if i % 4 else 'test'}")
    assert check(project) == {Cause.UNIT_IN_TWO_SPLITS: ["cat/cat0.png", "cat/cat1.png"]}
    assert not project.record.exists()


@pytest.mark.parametrize(
    ("group", "are_ids"),
    [
        (lambda i: f"P{i // 2:03}", True),
        (lambda i: f"8841{i}", True),
        (lambda i: f"site {i % 3}", False),
    ],
)
def test_ids_in_the_group_column_stop_the_run_and_are_not_written(project, group, are_ids):
    write_labels(project, "group", group)
    assert (Cause.IDS_AS_GROUPS in check(project)) == are_ids
    assert project.column("group")["cat/cat0.png"] == (None if are_ids else "site 0")


def test_a_class_that_is_only_in_the_test_split_is_an_error(project):
    write_labels(project, "split", lambda i: "train" if 0 < i < 8 else "test")
    assert check(project)[Cause.CLASS_NOT_TRAINED] == ["dog"]


def test_too_little_data_is_an_error(tmp_path):
    project = Project(tmp_path).add("a.png", "b.png")
    write_labels(project, "label", lambda _: "cat")
    found = check(project)
    assert Cause.TOO_FEW_CLASSES in found
    assert found[Cause.EMPTY_SPLIT] == ["val"]


def test_the_stages_stop_on_an_error_with_a_page_and_no_traceback(project):
    save(project.masks / "cat1.png", SPOT[:20])
    save(project.root / "params.yaml", "data: {images: images, annotations: masks, labels: null}")
    script = (
        "import runpy, sys\nfor stage in sys.argv[1:]: runpy.run_module(stage, None, '__main__')"
    )
    run = subprocess.run(
        [sys.executable, "-c", script, "stages.inventory", "stages.convert", "stages.validate"],
        cwd=project.root,
        env=os.environ
        | {"PYTHONPATH": str(Path(__file__).parents[2]), "DVC_ROOT": str(project.root)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1
    assert run.stdout.index("cat (8), dog (8)") < run.stdout.index("error:")
    assert "masks/cat1.png: it is 32x20, but the image is 32x32" in run.stdout
    assert "Traceback" not in run.stderr
    assert "masks/cat1.png" in (project.root / "problems.html").read_text()
    assert not (project.root / "build/validation.json").exists()
