from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest

from jcnn import files, layout
from jcnn.annotate import launch
from jcnn.errors import DataError
from tests.folders import block, photo, save, turned_exif

LEFT, EMPTY = block((32, 32), 0, 0, 8, 32), np.zeros((32, 32), bool)


def names(tasks):
    return [task["image"] for task in tasks]


def test_classes_take_turns_and_only_unmarked_training_images_are_offered(studio):
    studio.add_classes(cat=20, dog=8)
    save(studio.masks / "cat0.png", LEFT)
    waiting = studio.start().listed()
    assert [task["label"] for task in waiting[:6]] == ["dog", "cat"] * 3
    training = pd.read_csv(studio.record).query("split == 'train'")["image"]
    assert set(names(waiting)) == set(training) - {"cat/cat0.png"}

    launch.write_ranking(studio.session, Path("ranking.csv"))
    ranking = pd.read_csv("ranking.csv")
    assert ranking["image"].tolist() == [str(studio.images / name) for name in names(waiting)]


def test_a_skipped_image_comes_last_in_the_next_session_too(studio):
    first, *others = names(studio.add_classes(cat=5, dog=5).start().listed())
    studio.client.post(f"{studio.address(first)}/skip")
    assert names(studio.listed()) == names(studio.start().listed()) == [*others, first]


def test_a_saved_mask_can_be_edited_and_deleted_after_its_image_has_moved(studio):
    studio.train_on("cat/1.png", "dog/1.png").start().put("cat/1", LEFT)
    (studio.images / "cat/1.png").rename(studio.images / "cat/2.png")
    studio.label({"cat/2.png": "cat", "dog/1.png": "dog"}).start()
    assert names(studio.listed()) == ["dog/1.png"]
    assert (studio.get("cat/2", "mask") == LEFT).all()
    studio.put("cat/2", LEFT.T)
    assert (studio.saved("cat/1.png") == LEFT.T).all()
    studio.client.delete(f"{studio.address('cat/2')}/mask")
    assert len(studio.listed()) == 2
    assert not list(studio.drawn.rglob("*.png"))


def test_a_large_turned_photo_is_drawn_upright_and_saved_at_its_own_size(studio):
    studio.train_on("cat/big.jpg", "dog/1.png")
    stored = block((600, 4096), 0, 0, 1024, 600) * np.uint8(255)  # Its left becomes the top.
    save(studio.images / "cat/big.jpg", stored, exif=turned_exif(6))
    shown = studio.start().get("big", "image")[..., 0] > 127
    assert (shown == block((2048, 300), 0, 0, 300, 512)).all()
    studio.put("big", shown)
    assert (studio.saved("cat/big.jpg") == block((4096, 600), 0, 0, 600, 1024)).all()
    assert (studio.get("big", "mask") == shown).all()


def test_each_volume_offers_one_slice_before_any_offers_a_second(studio):
    studio.images.mkdir()
    scans = {"a.nii": "glioma", "b.nii": "glioma", "c.nii": "cyst"}
    for name in scans:
        voxels = np.stack([photo((name, index))[..., 0] for index in range(6)], -1)
        nibabel.save(nibabel.Nifti1Image(voxels, np.diag([1, 1, 3, 1])), studio.images / name)
    waiting = names(studio.label(scans).start().listed(find="glioma"))
    assert {name.partition("#")[0] for name in waiting[:2]} == {"a.nii", "b.nii"}

    studio.put("a.nii#4", LEFT)
    dataset = studio.convert()
    (row,) = np.flatnonzero(dataset.manifest["annotation"] == "pixels")
    assert dataset.manifest["image"][row] == "a.nii#4"
    assert np.abs(studio.get("a.nii#4", "image") - dataset.images([row])[0].astype(int)).mean() < 2


def test_each_label_of_an_image_has_a_mask_of_its_own(studio):
    studio.add("a.png", "b.png", "c.png").label(
        {"a.png": "dent;rust", "b.png": "rust", "c.png": ""}
    )
    studio.start().put("a.png rust", LEFT)
    waiting = {(task["image"], task["label"]) for task in studio.start().listed()}
    assert waiting == {("a.png", "dent"), ("b.png", "rust")}
    studio.put("a.png dent", LEFT.T)
    assert (studio.convert().masks([0])[0] == [LEFT.T, LEFT]).all()


def test_an_empty_mask_closes_a_class_without_masks_until_it_is_deleted(studio):
    studio.train_on("ok/1.png", "ok/2.png", "crack/1.png", "crack/2.png").start()
    studio.put("crack/1", LEFT)
    assert "Nothing is marked" in studio.put("crack/2", EMPTY).text
    studio.put("ok/1", EMPTY)
    assert names(studio.listed()) == names(studio.start().listed()) == ["crack/2.png"]
    assert studio.convert().no_evidence == ["ok"]
    studio.client.delete(f"{studio.address('ok/1')}/mask")
    assert len(studio.listed(find="ok")) == 2
    assert studio.start(no_evidence=["ok"]).listed(find="ok") == []


def test_other_origins_hosts_files_and_bad_uploads_are_refused(studio):
    client = studio.train_on("cat/1.png", "dog/1.png").start().client
    before, address = files.hash_folder(studio.root), studio.address("cat/1")
    for origin in ("http://other.example", "http://localhost:1", "null"):
        assert studio.put("cat/1", LEFT, headers={"Origin": origin}).status_code == 403
    assert client.get("/queue", headers={"Host": "other.example"}).status_code == 400
    for path in ("/tasks/cat%2F1.png/image", "/static/../server.py", "/params.yaml"):
        assert client.get(path).status_code == 404
    assert "it is 32x16, not 32x32" in studio.put("cat/1", LEFT[:16]).text
    assert "not a picture" in client.put(f"{address}/mask", data=b"text").text
    assert client.put(f"{address}/mask", data=bytes(17 * 2**20)).status_code == 413
    assert files.hash_folder(studio.root) == before
    assert studio.put("cat/1", LEFT, headers={"Origin": "http://localhost"}).status_code == 200


def test_data_that_would_stop_a_run_stops_the_page(studio):
    save(studio.add_classes(cat=3, dog=3).masks / "cat0.png", LEFT[:16])
    with pytest.raises(DataError, match=r"cat0\.png"):
        studio.start()


def test_the_demo_opens_before_its_first_run(studio):
    save(studio.root / layout.PARAMS, {"seed": 0})
    assert [task.label for task in launch.open_session().waiting()[:4]] == ["2", "4", "7", "8"]
