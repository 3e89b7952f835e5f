import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from jcnn.data.images import fit, fit_mask
from jcnn.errors import DataError
from jcnn.intake.photos import read_fitted
from tests.folders import block, photo, save, turned_exif


def read(path, size):
    [(_, pixels)] = read_fitted([path], size)
    return pixels


def test_fit_keeps_the_aspect_ratio_and_pads_with_black():
    fitted = fit(np.full((10, 40, 3), 200, np.uint8), (20, 20))
    assert np.array_equal(fitted[..., 0], 200 * block((20, 20), 0, 7, 20, 12))


@pytest.mark.parametrize("size", [(224, 224), (40, 64), (31, 17)])
def test_a_mask_stays_boolean_and_on_its_evidence(size):
    mask = block((100, 140), 30, 20, 90, 70)
    fitted = fit_mask(mask, size)
    bright = fit(np.dstack([mask * np.uint8(255)] * 3), size)[..., 0]
    assert fitted.dtype == bool
    assert fitted[bright > 200].all()
    assert not fitted[bright < 50].any()


def test_specks_and_hairlines_survive_shrinking():
    mask = block((1000, 1000), 503, 707, 505, 709) | block((1000, 1000), 0, 101, 1000, 102)
    expected = block((50, 50), 25, 35, 26, 36) | block((50, 50), 0, 5, 50, 6)
    assert np.array_equal(fit_mask(mask, (50, 50)), expected)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_turn_is_undone(tmp_path, suffix, orientation):
    stored = photo("a", (203, 301))
    path = save(tmp_path / f"a.{suffix}", stored, exif=turned_exif(orientation))
    reference = Image.open(save(tmp_path / "b.png", stored, exif=turned_exif(orientation)))
    expected = fit(np.asarray(ImageOps.exif_transpose(reference)), (48, 64))
    assert np.abs(read(path, (48, 64)).astype(int) - expected).mean() < 3


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_16_bit_grey_keeps_its_order(tmp_path, suffix):
    path = save(tmp_path / f"a.{suffix}", np.uint16([[0, 1000, 40000]]))
    assert read(path, (1, 3))[0, :, 0].tolist() == [0, 6, 255]


def test_16_bit_colour_that_uses_little_of_its_range_is_not_black(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.uint16([[[0, 100, 200]]]), photometric="rgb")
    assert read(tmp_path / "a.tif", (1, 1)).tolist() == [[[0, 128, 255]]]


def test_black_ink_on_a_transparent_ground_stays_visible(tmp_path):
    path = save(tmp_path / "a.png", np.uint8([[[0, 0, 0, 255], [0, 0, 0, 0]]]))
    assert read(path, (1, 2))[0, :, 0].tolist() == [0, 128]


def test_a_folder_gives_its_images_slices_and_errors_but_no_masks(tmp_path):
    whole = save(tmp_path / "a.jpg", photo("a", (200, 200))).read_bytes()
    save(tmp_path / "a_mask.png", np.zeros((200, 200), bool))
    save(tmp_path / "cut.jpg", whole[: len(whole) // 2])
    save(tmp_path / "notes.txt", "hello")
    tifffile.imwrite(tmp_path / "z.tif", np.ones((2, 8, 8), np.uint8))
    found = dict(read_fitted([tmp_path, tmp_path / "gone.png"], (8, 8)))
    names = ["a.jpg", "cut.jpg", "z.tif#0", "z.tif#1", "gone.png"]
    assert list(found) == [str(tmp_path / name) for name in names]
    failed = [isinstance(result, DataError) for result in found.values()]
    assert failed == [False, True, False, False, True]
    assert "truncated" in str(found[str(tmp_path / "cut.jpg")])
