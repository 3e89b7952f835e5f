import numpy as np
import pytest
import tifffile

from jcnn.data.images import decode
from jcnn.intake.photos import read_fitted
from tests.data.test_scans import dicom, lut, matlab, nifti
from tests.folders import block, photo, save

SIZE = (96, 96)
TISSUE = 200 + photo("tissue", SIZE)[..., 0].astype(int)
SPECK, OTHER_SPECK = block(SIZE, 40, 40, 43, 43), block(SIZE, 60, 50, 63, 53)


def float_tiff(path, values):
    tifffile.imwrite(path, values.astype(np.float32) / 1e6)
    return path


def thrice(path, values):
    return nifti(path, np.array([values] * 3))


WRITERS = {"a.png": save, "a.tif": float_tiff, "a.dcm": dicom, "a.nii": thrice, "a.mat": matlab}


@pytest.fixture(params=WRITERS)
def levels(request, tmp_path):
    def levels(values):
        path = WRITERS[request.param](tmp_path / request.param, values.astype(np.uint16))
        return next(iter(decode(path, SIZE).values()))[..., 0].astype(int)

    return levels


@pytest.mark.parametrize("ground", [TISSUE, 0], ids=["tissue", "black"])
@pytest.mark.parametrize("lesion", [SPECK, block(SIZE, 30, 30, 60, 60)], ids=["small", "large"])
@pytest.mark.parametrize("marker", [block(SIZE, 0, 0, 12, 12), block(SIZE, 70, 20, 71, 22)])
def test_a_bright_marker_does_not_move_the_scale(levels, ground, lesion, marker):
    clean = np.where(lesion, 1000, ground)
    before, after = levels(clean), levels(np.where(marker, 30_000, clean))
    assert np.abs(before - after)[~marker].max() <= 1
    assert after[lesion].min() > 200


def test_small_lesions_keep_their_shades_and_stand_out(levels):
    dark = block(SIZE, 30, 60, 33, 63)
    found = levels(np.select([SPECK, OTHER_SPECK, dark], [1000, 2000, 0], TISSUE))
    tissue = found[~(SPECK | OTHER_SPECK | dark)]
    assert found[SPECK].min() > np.quantile(tissue, 0.98) + 15
    assert found[OTHER_SPECK].min() > found[SPECK].max() + 5
    assert found[dark].max() < tissue.min()
    assert np.ptp(tissue) > 180


def test_an_even_image_is_dark(levels):
    assert levels(np.full(SIZE, 500)).max() < 32


def test_values_that_are_not_numbers_set_no_scale(tmp_path):
    holes = np.select([SPECK, OTHER_SPECK], [np.nan, np.inf], TISSUE)
    clean, found = (decode(float_tiff(tmp_path / "a.tif", v), SIZE)[None] for v in (TISSUE, holes))
    assert np.abs(clean.astype(int) - found)[np.isfinite(holes)].max() <= 1
    assert (found[SPECK].max(), found[OTHER_SPECK].min()) == (0, 255)


def test_the_full_range_rule_gives_what_stored_models_were_trained_on(tmp_path):
    values = np.uint16([[0, 1000, 20_000, 30_000]])
    tifffile.imwrite(tmp_path / "negative.tif", values, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "colour.tif", np.dstack([values] * 3), photometric="rgb")
    save(tmp_path / "a.png", values)
    dicom(tmp_path / "a.dcm", values, VOILUTSequence=[lut(np.arange(4096))])
    matlab(tmp_path / "a.mat", values)
    found = [
        pixels[0, :, 0].tolist() for _, pixels in read_fitted([tmp_path], (1, 4), "full-range")
    ]
    assert found == [[0, 8, 170, 255]] * 5
