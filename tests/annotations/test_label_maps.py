import numpy as np
import pytest
from PIL import Image, ImageFilter

from jcnn.errors import DataError
from tests.folders import agree_to_an_edge_pixel, block, exported, photo, save, turned_exif

SIZE = (40, 48)
FIRST, SECOND = block(SIZE, 4, 4, 20, 20), block(SIZE, 26, 22, 40, 34)


def values(ground, first, second, dtype=np.uint8):
    return np.array([ground, first, second], dtype)[FIRST + 2 * SECOND]


def palette(indices):
    picture = Image.fromarray(indices).convert("P")
    picture.putpalette(np.random.default_rng(0).bytes(768))
    return picture


@pytest.fixture
def read(tmp_path):
    def read(content, foreground="auto", name="a.png"):
        save(tmp_path / "images/a.jpg", photo("a", SIZE))
        path = save(tmp_path / "masks" / name, content)
        return exported(path, tmp_path / "images", tmp_path / "out", foreground)[0]["a"]

    return read


@pytest.mark.parametrize(
    ("content", "foreground", "expected"),
    [
        (values(0, 255, 0), "auto", FIRST),
        (FIRST, "auto", FIRST),
        (values(0, 3, 255), "auto", FIRST),
        (values(0, 1, 2), "auto", FIRST | SECOND),
        (values(0, 300, 40000, np.uint16), "auto", FIRST | SECOND),
        (values(0, 300, 40000, np.uint16), ["300"], FIRST),
        (values(2, 1, 3), ["1", "3"], FIRST | SECOND),
        (values(255, 0, 255), ["0"], FIRST),
        (palette(values(0, 1, 15)), ["15"], SECOND),
        (palette(values(0, 15, 255)), "auto", FIRST),
        (values([0] * 3, [128, 0, 0], [224, 224, 192]), "auto", FIRST),
        (values([0] * 3, [128, 0, 0], [0, 128, 0]), ["#008000"], SECOND),
        (values([0, 0, 0, 255], [255, 0, 0, 255], [0, 0, 0, 255]), "auto", FIRST),
        (values([255, 255, 255, 0], [255, 0, 0, 128], [9, 9, 9, 0]), "auto", FIRST),
    ],
)
def test_the_right_values_count(read, content, foreground, expected):
    assert np.array_equal(read(content, foreground), expected)


@pytest.mark.parametrize(
    ("content", "found"),
    [
        (values(2, 1, 3), "1, 2, 3"),
        (values(1, 0, 2), "0, 1, 2"),
        (values(0, 255, 128), "0, 128, 255"),
        (values(255, 0, 255), "0, 255"),
        (values([0] * 3, [255, 0, 0], [255] * 3), "0, 255, #ff0000"),
    ],
)
def test_a_doubt_names_the_values_and_asks(read, content, found):
    with pytest.raises(DataError, match=f"values {found}, .*--foreground"):
        read(content)


def test_a_value_that_no_mask_has_is_refused(read):
    with pytest.raises(DataError, match=r"names 7, .* Found: 1, 2, 3"):
        read(values(2, 1, 3), ["7"])


def test_lossy_and_feathered_masks_are_cut_at_half(read):
    assert np.array_equal(read(values(0, 255, 0), name="a.jpg"), FIRST)
    soft = Image.fromarray(values(0, 255, 0)).filter(ImageFilter.GaussianBlur(1))
    assert agree_to_an_edge_pixel(read(soft), FIRST)


def test_a_photograph_is_not_taken_for_a_mask(read):
    with pytest.raises(DataError, match="photograph"):
        read(photo("b", SIZE))


def test_a_mask_of_another_size_is_refused(read):
    with pytest.raises(DataError, match="it is 24x20, but the image is 48x40"):
        read(FIRST[::2, ::2])


def test_a_mask_of_the_stored_pixels_turns_with_its_image(tmp_path):
    save(tmp_path / "images/a.jpg", photo("a", SIZE), exif=turned_exif(6))
    masks, _ = exported(save(tmp_path / "a.png", FIRST), tmp_path / "images", tmp_path / "out")
    assert np.array_equal(masks["a"], np.rot90(FIRST, -1))


def test_one_trimap_among_binary_masks_is_still_in_doubt(tmp_path):
    for name in "abcd":
        save(tmp_path / f"images/{name}.jpg", photo(name, SIZE))
        save(tmp_path / f"masks/{name}.png", values(2, 1, 2) if name == "d" else FIRST)
    folders = [tmp_path / name for name in ("masks", "images", "out")]
    with pytest.raises(DataError, match="--foreground"):
        exported(*folders)
    masks, _ = exported(*folders, ["1"])
    assert np.array_equal(list(masks.values()), [FIRST] * 4)
