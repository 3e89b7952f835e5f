import numpy as np
import pytest
from PIL import Image

from jcnn.intake import likeness, look_alikes
from jcnn.intake.problems import Cause
from tests.folders import Project, photo, save


def surface(number):
    """Return one of many items with one shading, which differ only in their grain."""
    grain = np.random.default_rng(number).normal(0, 6, (60, 80)).repeat(2, 0).repeat(2, 1)
    return 90 + 40 * np.sin(np.arange(160) / 50) + 0.3 * photo(number, (120, 160))[..., 0] + grain


def grey(values):
    return values.clip(0, 255).astype(np.uint8)


def units_of(project, **data):
    rows = project.convert(**data).manifest
    return sorted(map(sorted, rows.groupby("unit")["image"].agg(list)))


def test_all_mirrorings_and_turns_of_a_photo_are_one_unit(tmp_path):
    project = Project(tmp_path).add_classes(cat=10, dog=3)
    picture = Image.fromarray(photo("wide", (48, 64)))
    variants = {"cat/wide.png": picture} | {
        f"cat/{turn.name}.jpg": picture.transpose(turn) for turn in Image.Transpose
    }
    for name, variant in variants.items():
        save(project.images / name, variant, quality=90)
    assert [unit for unit in units_of(project) if len(unit) > 1] == [sorted(variants)]
    assert len(project.problems(Cause.NEAR_COPIES)) == 7
    assert len(units_of(project, near_copies=False)) == 21


def test_shots_under_other_exposures_and_crops_are_one_unit_and_are_compared_once(
    tmp_path, monkeypatch
):
    project, expected = Project(tmp_path), []
    for number in range(8):
        item = surface(number)
        shots = [item, 0.5 * item[6:, :-8], 255 * (item[:-4, 10:] / 255) ** 0.6]
        expected.append([f"{'ab'[number // 4]}/{number}{shot}.jpg" for shot in "xyz"])
        for name, shot in zip(expected[-1], shots, strict=True):
            save(project.images / name, grey(shot))
    assert units_of(project) == expected
    monkeypatch.delattr(likeness, "log_brightness")
    assert units_of(project) == expected


@pytest.mark.parametrize("count", [5, 40])
def test_a_fixed_cameras_photos_are_not_chained(tmp_path, count):
    project, rng = Project(tmp_path).add_classes(bad=3), np.random.default_rng(0)
    for number in range(count):
        shot = np.roll(surface(0), rng.integers(-3, 4, 2), (0, 1)) + rng.normal(0, 4, (120, 160))
        save(project.images / f"ok/{number}.png", grey(shot))
    assert max(map(len, units_of(project))) == 1
    assert project.problems(Cause.TOO_MANY_ALIKE) == [f"ok/0.png: and {count - 1} like it"]


def test_among_very_many_pictures_most_shots_are_still_found_and_stay_found(monkeypatch):
    monkeypatch.setattr(look_alikes, "LEAF", 64)  # As deep as the trees of 130,000 pictures.
    rng = np.random.default_rng(0)
    items = rng.normal(size=(2_000, 12, 12))
    shots = np.stack([items, items + rng.normal(0, 0.2, items.shape)], 1).reshape(-1, 12, 12)
    sketches = (shots / np.linalg.norm(shots, axis=(1, 2), keepdims=True)).astype(np.float16)
    fewer, more = (
        {min(a, b) // 2 for a, b, _ in look_alikes.candidates(some) if a // 2 == b // 2}
        for some in (sketches[:-20], sketches)
    )
    assert len(more) > 0.95 * len(items)
    assert len(fewer - more) < 0.005 * len(items)


def test_an_export_keeps_the_variants_of_one_source_together(tmp_path):
    names = [f"{pet}/1_jpg.rf.{pet}{variant}.jpg" for pet in ("cat", "dog") for variant in range(2)]
    assert units_of(Project(tmp_path).add(*names)) == [names[:2], names[2:]]


def test_the_mirrored_training_copy_of_a_given_test_image_is_left_out(tmp_path):
    project = Project(tmp_path).add(*(f"train/{'ab'[i % 2]}/{i}.png" for i in range(8)))
    save(project.images / "test/a/flip.png", photo("train/a/0.png")[:, ::-1])
    assert "train/a/0.png" not in project.column("split")
    assert len(project.problems(Cause.COPY_ACROSS_SPLITS)) == 1
