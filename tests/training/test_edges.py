import torch
from torch.nn import functional

from jcnn.training.propagation.edges import sharpen


def test_a_rim_of_background_is_dropped_and_a_flat_image_changes_nothing():
    truth = torch.zeros(1, 1, 64, 64)
    truth[..., 20:44, 20:44] = 1
    too_wide = functional.avg_pool2d(functional.max_pool2d(truth, 7, 1, 3), 8) * 0.9
    images = torch.cat([truth, 1 - truth, truth * 0], 1)
    before = functional.interpolate(too_wide, 64, mode="bilinear") > 0.5
    assert (before != truth).sum() > 150
    assert ((sharpen(too_wide, images) > 0.5) != truth).sum() < 30
    assert torch.equal(sharpen(too_wide, images * 0) > 0.5, before)
