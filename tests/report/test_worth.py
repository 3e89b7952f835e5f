import numpy as np
import pandas as pd

from jcnn.report.worth import mask_worth


def said(factor, noise=0.0):
    """Masks act as if there were `factor` times the images."""
    rng = np.random.default_rng(0)
    rows = [
        (size, masks, 0, 0.1 * np.log(size * (factor if masks else 1)) + rng.normal(0, noise))
        for size in range(1000, 8000, 1000)
        for masks in (0, 200)
    ]
    columns = ["data.train_size", "data.mask_count", "seed", "accuracy"]
    (sentence,) = mask_worth(pd.DataFrame(rows, columns=columns))
    return sentence


def test_a_known_gain_gives_its_worth_in_images():
    assert "3,500 images with them match 7,000 without" in said(2)
    assert "about 18 labelled images" in said(2)


def test_nothing_is_extrapolated_or_read_into_noise():
    assert "more than 30 labelled images" in said(100)
    assert "no worth in images can be shown" in said(1, noise=0.02)
    assert "cost accuracy" in said(0.5)
