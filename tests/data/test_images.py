from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from jcnn.data.images import fit, fit_mask
from jcnn.errors import DataError
from jcnn.intake.frames import read_header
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
    assert read(path, (1, 3))[0, :, 0].tolist() == [0, 5, 204]


def test_16_bit_colour_that_uses_little_of_its_range_is_not_black(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.uint16([[[0, 100, 200]]]), photometric="rgb")
    assert read(tmp_path / "a.tif", (1, 1)).tolist() == [[[0, 102, 204]]]


def full_range_photo(channels):
    """Return 8-bit pixels whose bulk reaches both black and white."""
    return (photo("a", (24, 40))[..., channels] * 2.0 - 128).clip(0, 255).astype(np.uint8)


def write_tiff(path, values, orientation=1, **options):
    tifffile.imwrite(path, values, extratags=[(274, "H", 1, orientation, False)], **options)
    return path


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("channels", [0, slice(3)], ids=["grey", "colour"])
@pytest.mark.parametrize("unit", [np.uint8(1), np.uint16(257)], ids=["8", "16"])
def test_a_tiff_is_upright_at_any_depth(tmp_path, unit, channels, compression, orientation):
    stored = full_range_photo(channels)
    twin = save(tmp_path / "a.png", stored, exif=turned_exif(orientation))
    path = write_tiff(tmp_path / "a.tif", stored * unit, orientation, compression=compression)
    assert np.array_equal(read(path, (40, 40)), read(twin, (40, 40)))
    assert read_header(path).size == read_header(twin).size


@pytest.mark.parametrize("unit", [np.uint8(1), np.uint16(257)], ids=["8", "16"])
def test_every_page_of_a_turned_stack_is_upright(tmp_path, unit):
    pages = np.array([full_range_photo(channel) for channel in range(2)])
    path = write_tiff(tmp_path / "a.tif", pages * unit, 6)
    found = [pixels[..., 0] for _, pixels in read_fitted([path], (40, 24))]
    assert np.array_equal(found, np.rot90(pages, -1, axes=(1, 2)))


@pytest.mark.parametrize("byteorder", "<>")
def test_white_is_zero_is_not_a_negative(tmp_path, byteorder):
    grey = full_range_photo(0)
    stored = (255 - grey) * np.uint16(257)
    path = write_tiff(tmp_path / "a.tif", stored, photometric="miniswhite", byteorder=byteorder)
    assert np.array_equal(read(path, grey.shape)[..., 0], grey)


def test_planes_and_transparency_read_as_in_8_bits(tmp_path):
    rgba = np.dstack([full_range_photo(slice(3)), 255 * block((24, 40), 0, 0, 20, 24)])
    expected = read(save(tmp_path / "twin.png", rgba.astype(np.uint8)), (24, 40))
    deep = rgba.astype(np.uint16) * 257
    options = {"photometric": "rgb", "planarconfig": "separate", "extrasamples": ["unassalpha"]}
    tiff = write_tiff(tmp_path / "a.tif", np.moveaxis(deep, -1, 0), **options)
    assert np.array_equal(read(tiff, (24, 40)), expected)
    png = save(tmp_path / "a.png", bytes(imagecodecs.png_encode(deep)))
    assert np.array_equal(read(png, (24, 40)), expected)


@pytest.mark.parametrize("dtype", ["i2", "u4", "f2", "f4", "f8"])
def test_colour_of_any_number_type_is_read(tmp_path, dtype):
    path = write_tiff(tmp_path / "a.tif", photo("a").astype(dtype), photometric="rgb")
    assert np.corrcoef(read(path, (32, 32)).ravel(), photo("a").ravel())[0, 1] > 0.99


def test_a_tiff_of_other_channels_is_refused(tmp_path):
    options = {"photometric": "minisblack", "planarconfig": "contig"}
    path = write_tiff(tmp_path / "a.tif", np.ones((8, 8, 5), np.uint16), **options)
    assert "5 channels" in str(read(path, (8, 8)))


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


def test_every_file_that_could_be_a_photo_is_answered_or_named(tmp_path):
    jpeg = save(tmp_path / "bottle.jpg", photo("a")).read_bytes()
    save(tmp_path / "bottle_label.png", photo("b")[..., 0])
    for name in ("download", "a.jpg_large", "really_jpeg.heic"):
        save(tmp_path / name, jpeg)
    for name in ("b.HEIC", "c.jxl", "d.unheard"):
        save(tmp_path / name, b"\0\0\0\x18ftypheic")
    save(tmp_path / "raw.dng", photo("thumbnail"), format="TIFF")
    save(tmp_path / "b.MOV", b"\0\0\0\x14ftypqt  ")
    for name in ("b.AAE", "README", "labels.csv", "data.yaml"):
        save(tmp_path / name, "text")
    found = {Path(name).name: result for name, result in read_fitted([tmp_path], (8, 8))}
    named = {name: str(result) for name, result in found.items() if isinstance(result, DataError)}
    assert list(named) == ["b.HEIC", "c.jxl", "d.unheard", "raw.dng"]
    assert all(name in message and "Convert" in message for name, message in named.items())
    answered = ["a.jpg_large", "bottle.jpg", "bottle_label.png", "download", "really_jpeg.heic"]
    assert sorted(found.keys() - named.keys()) == answered
