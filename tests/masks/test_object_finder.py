import numpy as np
import torch

from jcnn.device import choose_device
from jcnn.masks.object_finder import ObjectFinder
from tests import toy


def test_the_object_is_found_with_no_mask(frozen):
    plan, rows = toy.plan(frozen.dataset, **frozen.changes).masks, np.arange(0, 240, 3)
    dataset = frozen.dataset.at(plan.size)
    finder = ObjectFinder(plan.look, dataset, choose_device("cpu"))
    finder.fit(rows)
    found = finder.predict(rows)[:, 0] > 0.5
    true = torch.from_numpy(dataset.images(rows)[..., 1] > 200)
    assert (found & true).sum() / (found | true).sum() > 0.7
