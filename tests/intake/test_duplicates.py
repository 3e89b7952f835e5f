import io

import numpy as np
import pytest
from PIL import Image

from jcnn.intake.duplicates import near_copies, sketch, thumbnail
from jcnn.intake.problems import Cause
from tests.folders import Project, photo, save


def pairs_among(pictures):
    thumbnails = [thumbnail(np.asarray(picture)) for picture in pictures]
    pairs = near_copies(np.array([*map(sketch, thumbnails)]), thumbnails.__getitem__)
    return {tuple(sorted(pair)) for pair in pairs}


def saved_again(pixels, quality):
    Image.fromarray(pixels).save(encoded := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(encoded)


def test_copies_are_found_after_saving_resizing_and_dimming():
    pictures = [photo(number, (128, 160)) for number in range(30)]
    pictures.append(saved_again(pictures[0], 50))
    pictures.append(Image.fromarray(pictures[1]).resize((80, 64)))
    pictures.append((pictures[2] * 0.85).astype(np.uint8))
    assert pairs_among(pictures) == {(0, 30), (1, 31), (2, 32)}


@pytest.mark.parametrize("count", [5, 80])
@pytest.mark.parametrize("shift", [0, 2, 8])
@pytest.mark.parametrize("plain", [False, True])
def test_a_fixed_cameras_photos_are_not_copies(count, shift, plain):
    rng = np.random.default_rng(0)
    part = np.pad(np.full((48, 80, 3), 170), ((24, 24), (24, 24), (0, 0)), constant_values=50)
    scene = part if plain else photo("bench", (96, 128))
    shots = [np.roll(scene, rng.integers(-shift, shift + 1, 2), (0, 1)) for _ in range(count)]
    shots = [shot * rng.uniform(0.95, 1.05) + rng.normal(0, 4, shot.shape) for shot in shots]
    assert pairs_among(shot.clip(0, 255).astype(np.uint8) for shot in shots) == set()


def test_two_parts_that_happen_to_lie_alike_are_not_copies(tmp_path):
    project = Project(tmp_path).add_classes(other=10)
    for name, rivet in (("a", 100), ("b", 250)):
        pixels = np.pad(np.full((240, 300), 170, np.uint8), 50, constant_values=50)
        pixels[150:156, rivet : rivet + 6] = 40
        save(project.images / f"plate/{name}.png", pixels)
    assert (
        len(pairs_among(Image.open(p).convert("RGB") for p in project.images.rglob("*.png"))) == 1
    )
    project.convert()
    assert project.problems(Cause.COPIES) == []


def test_neighbouring_brain_slices_are_not_copies_but_a_planted_one_is(shared):
    folder = shared / "data/brain_mri/images"
    slices = [np.asarray(Image.open(folder / f"{n}.jpg").convert("RGB")) for n in range(1, 401)]
    assert pairs_among([*slices, saved_again(slices[7], 60)]) == {(7, 400)}


def test_copies_share_a_split_even_when_they_come_later(tmp_path):
    project = Project(tmp_path).add_classes(cat=20, dog=5)
    project.convert()
    for number in range(20):
        save(
            project.images / f"cat/copy{number}.jpg",
            photo(f"cat/cat{number}.png"),
            quality=95,
            subsampling=0,
        )
    found = project.column("split")
    assert all(found[f"cat/copy{n}.jpg"] == found[f"cat/cat{n}.png"] for n in range(20))
    assert len(project.problems(Cause.COPIES)) == 20


def test_the_training_copy_of_a_test_image_is_left_out(tmp_path):
    project = Project(tmp_path).add("train/cat/a.png", "train/dog/b.png", "test/dog/c.png")
    save(project.images / "train/dog/leak.png", photo("test/dog/c.png"))
    assert "train/dog/leak.png" not in project.column("split")
    [problem] = project.problems(Cause.COPY_ACROSS_SPLITS)
    assert problem == "train/dog/leak.png: in train, and a copy of test/dog/c.png in test"


def test_one_image_under_two_labels_is_left_out(tmp_path):
    project = Project(tmp_path).add_classes(cat=2, dog=1)
    save(project.images / "dog/slip.png", photo("cat/cat0.png"))
    assert list(project.column("split")) == ["cat/cat1.png", "dog/dog0.png"]
    assert len(project.problems(Cause.COPIES_WITH_TWO_LABELS)) == 2


def test_neither_blank_slices_nor_a_left_out_copy_tie_patients_together(tmp_path):
    project = Project(tmp_path)
    for split, patient in (("train", "case1"), ("train", "case2"), ("test", "case3")):
        project.add(f"{split}/ill/{patient}/a.png", f"{split}/well/{patient}/b.png")
        save(project.images / split / "ill" / patient / "blank.png", np.zeros((32, 32), np.uint8))
    save(project.images / "train/ill/case1/leak.png", photo("test/ill/case3/a.png"))
    rows = project.convert().manifest
    assert rows.groupby("unit")["split"].agg(["size", "nunique"]).values.tolist() == [[3, 1]] * 3
