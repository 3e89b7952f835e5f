import gzip

import numpy as np
import pytest
import torch
from PIL import Image

from jcnn.errors import DataError
from jcnn.studies.attribution import digits, figures, imagenet


def write_idx(path, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    content = header + array.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def test_the_digits_study_finds_the_pixels_that_tell_made_up_digits_apart(tmp_path):
    labels = np.tile([5, 6, 0, 9], 30)
    images = np.random.default_rng(0).integers(0, 10, (len(labels), 28, 28))
    images[:, 4:8, 10:18] = 255
    images[labels % 5 == 0, 16:20, 6:10] = images[labels % 5 > 0, 16:20, 18:22] = 255
    write_idx(tmp_path / "t10k-images-idx3-ubyte.gz", images)
    write_idx(tmp_path / "t10k-labels-idx1-ubyte", labels)
    row = digits.run(tmp_path, tmp_path / "out", seed=0, quick=True)
    assert row["5v6_accuracy"] == row["0v9_accuracy"] == 1
    assert row["5v6_peak_over_shared_high"] > row["5v6_peak_over_shared"] > 1
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"5v6.png", "0v9.png"}


def test_the_imagenet_study_credits_a_network_that_sees_only_the_object(tmp_path, monkeypatch):
    trimap = np.full((64, 64), 2, np.uint8)
    trimap[11:43, 11:43] = 1
    for folder in ("images", "annotations/trimaps"):
        (tmp_path / folder).mkdir(parents=True)
    for name in "ab":
        Image.fromarray(trimap).save(tmp_path / f"annotations/trimaps/{name}.png")
        pixels = np.where(trimap[..., None] == 1, [255, 0, 0], [0, 200, 0]).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"images/{name}.jpg")
    redness = torch.nn.Conv2d(3, 1, 1, stride=4, bias=False)
    redness.weight.data = torch.tensor([5.0, -5, 0]).view(1, 3, 1, 1)
    model = torch.nn.Sequential(redness, torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(1))
    monkeypatch.setattr(imagenet, "_network", lambda name: model)
    row = imagenet.run(tmp_path, tmp_path / "out", seed=0, quick=True)
    assert (row["images"], row["a_ace_ten_times"], row["fixations_higher"]) == (2, 1, 1)
    assert row["a_ace_share_on_object"] > 0.9 > 0.3 > row["object_area"]
    assert (tmp_path / "out/maps.png").is_file()


@pytest.mark.parametrize("study", [digits, imagenet])
def test_a_folder_without_the_data_is_refused(study, tmp_path):
    with pytest.raises(DataError, match="It needs"):
        study.run(tmp_path, tmp_path, seed=0, quick=True)


def test_a_ratio_is_a_geometric_mean_of_those_that_exist():
    assert figures.ratio("r", [2, 8, 1], [1, 1, 0])["r"] == pytest.approx(4)
    assert figures.ratio("r", [0], [0]) == {"r": None, "r_low": None, "r_high": None}
