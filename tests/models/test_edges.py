import torch
from torch.nn import functional

from jcnn.models.edges import sharpen


def test_a_rim_of_background_is_dropped_and_a_flat_image_changes_nothing():
    truth = torch.zeros(1, 1, 160, 160)
    truth[..., 40:120, 40:120] = 1
    too_wide = functional.avg_pool2d(functional.max_pool2d(truth, 11, 1, 5), 16) * 0.9
    images = torch.cat([truth, 1 - truth, truth * 0], 1)
    before = functional.interpolate(too_wide, 160, mode="bilinear") > 0.5
    after = sharpen(too_wide, images) > 0.5
    assert after[truth == 1].all()
    assert (after != truth).sum() < 0.6 * (before != truth).sum()
    assert torch.equal(sharpen(too_wide, images * 0) > 0.5, before)
