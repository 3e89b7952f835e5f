import copy

import numpy as np
import pytest

from jcnn.device import choose_device
from jcnn.evaluation.delivery import contradiction


@pytest.mark.parametrize(
    ("new", "relabelled", "said"),
    [
        (lambda rows: rows % 2 == 0, lambda rows: rows < 0, None),
        (lambda rows: rows % 2 == 0, lambda rows: rows % 20 == 0, None),
        (lambda rows: rows % 2 == 0, lambda rows: rows % 2 == 0, "new images labelled cross"),
        (lambda rows: rows < 40, lambda rows: rows < 40, "new images labelled disc"),
        (lambda rows: rows < 0, lambda rows: rows >= 0, "earlier images labelled cross"),
    ],
    ids=["sound", "a few slips", "swapped", "one class misfiled", "renamed in place"],
)
def test_only_a_wholesale_contradiction_is_named(biased, calibrated, new, relabelled, said):
    dataset, rows = copy.copy(biased.dataset), np.arange(len(biased.dataset))
    dataset.targets = dataset.targets ^ relabelled(rows)[:, None]
    found = contradiction(calibrated, dataset, new(rows), choose_device())
    assert found is None if said is None else said in found


def test_an_exchange_is_named_even_on_unfamiliar_images(biased, calibrated):
    (wary := copy.deepcopy(calibrated)).spec.familiar.limit = 0
    dataset, is_new = copy.copy(biased.dataset), np.arange(len(biased.dataset)) % 2 == 0
    dataset.targets = dataset.targets ^ is_new[:, None]
    assert "new images" in contradiction(wary, dataset, is_new, choose_device())
