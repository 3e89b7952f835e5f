from pathlib import Path

import pytest

from jcnn.intake.matching import ImageIndex

NAMES = [
    *("cat/1.jpg", "dog/1.jpg", "train/x/5.jpg", "test/x/5.jpg", "Café shot.v2.JPG", "cat_1.jpg"),
    *("both.jpg", "both.png", "IDRiD_01.jpg", "img_07.png", "ulm_04_leftImg8bit.png", "cat.jpg"),
    *("apple_jpg.rf.0a1b.jpg", "liver_3_0000.nii.gz", "0012.png"),
]
INDEX = ImageIndex(Path("/data/images"), NAMES)


@pytest.mark.parametrize(
    ("reference", "found"),
    [
        ("C:\\Users\\ann\\dog\\1.JPEG", ["dog/1.jpg"]),
        ("./cat/1", ["cat/1.jpg"]),
        ("1.jpg", ["cat/1.jpg", "dog/1.jpg"]),
        ("old/test/x/5.png", ["test/x/5.jpg"]),
        ("cafe\u0301 SHOT.v2", ["Café shot.v2.JPG"]),
        ("https://host/Caf%C3%A9%20shot.v2.jpg?token=1", ["Café shot.v2.JPG"]),
        ("/data/upload/1/e97d4735-cat_1.jpg", ["cat_1.jpg"]),
        ("images/1a2b3c4d__cat_1.jpg", ["cat_1.jpg"]),
        ("1a2b3c4d__e97d4735-cat_1.jpg", ["cat_1.jpg"]),
        ("20240102__cat.jpg", []),
        ("both.png", ["both.png"]),
        ("both", ["both.jpg", "both.png"]),
        ("apple.jpg", ["apple_jpg.rf.0a1b.jpg"]),
        ("07.png", []),
        ("12", ["0012.png"]),
        ("cat/5.jpg", []),
        ("", []),
    ],
)
def test_a_written_name(reference, found):
    assert INDEX.named(reference) == found


def test_the_annotation_files_own_folder_settles_a_tie():
    assert INDEX.named("5.jpg", near="/data/b. Testing Set/coco.json") == ["test/x/5.jpg"]


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("/m/dog/1.png", ["dog/1.jpg"]),
        ("/m/1_mask.png", ["cat/1.jpg", "dog/1.jpg"]),
        ("/m/cat_1_mask_2.png", ["cat_1.jpg"]),
        ("/m/cat_1.jpg.png", ["cat_1.jpg"]),
        ("/m/IDRiD_01_HE.tif", ["IDRiD_01.jpg"]),
        ("/m/mask_07.png", ["img_07.png"]),
        ("/m/ulm_04_gtFine_labelIds.png", ["ulm_04_leftImg8bit.png"]),
        ("/m/liver_3.nii.gz", ["liver_3_0000.nii.gz"]),
        ("/m/1a2b3c4d__cat_1.txt", ["cat_1.jpg"]),
        ("/m/1a2b3c4d__Caf%C3%A9%20shot.v2.txt", ["Café shot.v2.JPG"]),
        ("/m/cat_10.png", []),
        ("/m/both.png", ["both.jpg", "both.png"]),
    ],
)
def test_a_file_named_after_its_image(path, found):
    assert INDEX.paired_with(path) == found
