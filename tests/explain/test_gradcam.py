import torch

import jcnn
from jcnn.explain.gradcam import grad_cam


def test_at_a_class_head_it_is_that_classs_map_scaled():
    output = jcnn.ClassMapHead(4, 3)(torch.randn(1, 4, 5, 5))
    heat = grad_cam(output, torch.tensor([[False, True, False]]))
    assert torch.allclose(heat[0, 0], output.maps[0, 1] / output.maps[0, 1].max(), atol=1e-6)


def test_a_flat_map_stays_zero():
    output = jcnn.ClassMapHead(4, 2, no_evidence=[0])(torch.randn(1, 4, 5, 5))
    assert grad_cam(output, torch.tensor([[True, False]])).abs().sum() == 0
