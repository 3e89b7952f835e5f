import shutil

import numpy as np
import pytest

from jcnn.annotations import label_maps
from jcnn.data import images
from jcnn.data.dataset import Dataset
from jcnn.errors import DataError, SettingsError
from jcnn.intake.convert import preflight
from jcnn.intake.photos import read_fitted
from tests.folders import Project, block, photo, save

SPOT = block((32, 32), 4, 4, 12, 12)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path).add_classes(bad=5, ok=5)
    save(project.masks / "bad0.png", SPOT)
    return project


def test_training_sees_the_pixels_that_prediction_does(project):
    save(project.images / "ok/wide.jpg", photo("wide", (300, 500)))
    dataset = project.convert()
    predicted = [pixels for _, pixels in read_fitted([project.images], dataset.size)]
    assert np.array_equal(dataset.images(range(len(dataset))), predicted)
    assert np.array_equal(dataset.masks([0, 1]), [[SPOT], [0 * SPOT]])


def test_the_output_is_the_same_bytes_with_a_warm_cache_and_a_cold_one(project):
    def output():
        project.convert()
        return {path.name: path.read_bytes() for path in project.out.iterdir()}

    first = output()
    assert output() == first
    shutil.rmtree(project.cache)
    project.record.unlink()
    assert output() == first


def test_only_new_images_and_masks_are_decoded(project, monkeypatch):
    project.convert()
    seen = set()

    def watch(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda path, *a: seen.add(path.name) or real(path, *a))

    watch(images, "decode")
    watch(label_maps, "_read")
    save(project.masks / "bad1.png", SPOT.T[::-1])
    (project.images / "ok/ok0.png").rename(project.images / "ok/renamed.png")
    project.add("ok/new.png").convert()
    assert seen == {"new.png", "bad1.png"}


def test_a_deleted_cache_is_refilled_unless_the_files_have_changed(project):
    before = project.convert().images([0, 7])
    shutil.rmtree(project.cache)
    assert np.array_equal(Dataset(project.out, project.cache, (32, 32)).images([0, 7]), before)
    shutil.rmtree(project.cache)
    save(project.images / "ok/ok1.png", photo("edited"))
    with pytest.raises(DataError, match=r"ok1\.png is missing or has changed"):
        Dataset(project.out, project.cache, (32, 32)).images([0])


def test_the_data_hash_follows_masks_and_labels_but_not_names(project):
    first = project.convert().data_hash
    (project.images / "ok/ok0.png").rename(project.images / "ok/z.png")
    assert project.convert().data_hash == first
    save(project.masks / "bad0.png", SPOT[::-1])
    second = project.convert().data_hash
    (project.images / "ok/z.png").rename(project.images / "bad/z.png")
    assert len({first, second, project.convert().data_hash}) == 3


def test_an_empty_mask_is_valid_only_in_a_class_without_evidence(project):
    for name in ("bad1", "ok0"):
        save(project.masks / f"{name}.png", np.zeros((32, 32), bool))
    found = project.column("annotation")
    assert (found["bad/bad1.png"], found["ok/ok0.png"]) == ("none", "empty")
    assert project.convert().no_evidence == ["ok"]
    assert project.column("annotation", no_evidence=[])["ok/ok0.png"] == "none"
    with pytest.raises(SettingsError, match="Did you mean ok"):
        project.convert(no_evidence="okay")


def test_formats_mix_in_one_project(project):
    save(project.masks / "bad0.png", np.where(SPOT, 1, 2).astype(np.uint8))
    boxes = save(project.root / "boxes.csv", "image,class,x1,y1,x2,y2\nbad1,dent,4,4,12,12")
    binary = save(project.root / "more/bad2.png", SPOT)
    dataset = project.convert(annotations=[project.masks, boxes, binary], foreground=1)
    assert dataset.manifest["annotation"].tolist()[:4] == ["pixels", "box", "pixels", "none"]
    assert (dataset.masks([0, 1, 2]) == SPOT).all()


def test_preflight_finds_what_would_stop_convert_and_writes_nothing(project):
    preflight(project.settings())
    save(project.root / "trimaps/bad0.png", SPOT + np.uint8(1))
    save(project.root / "strays/nobody.png", SPOT)
    save(project.root / "nothing/notes.txt", "")
    for data, message in [
        ({"images": project.root / "nothing"}, "holds no images"),
        ({"images": project.images / "bad"}, "have no labels"),
        ({"annotations": [project.root / "strays"]}, "no annotation could be matched"),
        ({"annotations": [project.root / "trimaps"]}, "values 1, 2"),
    ]:
        with pytest.raises(DataError, match=message):
            preflight(project.settings(**data))
    assert not project.cache.exists()


@pytest.mark.parametrize(
    ("source", "foreground", "kind"), [("xmls", "auto", "box"), ("", "1,3", "pixels")]
)
def test_the_original_pets(shared, tmp_path, source, foreground, kind):
    pets = shared / "data/pets_original"
    dataset = Project(tmp_path).convert(
        images=pets / "images", annotations=[pets / "annotations" / source], foreground=foreground
    )
    assert dataset.classes == ["cat", "dog"]
    assert dataset.manifest["annotation"].tolist() == [kind] * 28


def test_idrid_as_published(shared, tmp_path):
    images, masks = sorted((shared / "data/idrid/A. Segmentation").glob("[12]*"))
    dataset = Project(tmp_path).convert(
        images=images, annotations=[masks], foreground="Haemorrhages,Soft Exudates"
    )
    assert dataset.targets.sum(axis=0).tolist() == [80, 40]
    assert (dataset.manifest["split"] == "test").sum() == 27
    assert np.array_equal(dataset.masks(range(81)).any(axis=(2, 3)), dataset.targets)
