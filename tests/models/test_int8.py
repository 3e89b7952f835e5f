import copy
from dataclasses import replace

import pytest
import torch
from timm.layers import Mlp

from jcnn.device import choose_device
from jcnn.models.int8 import allow_int8

pytestmark = pytest.mark.skipif(not torch.cpu._is_vnni_supported(), reason="the CPU has no VNNI")


@pytest.fixture
def layers():
    torch.manual_seed(0)
    exact = Mlp(64, 256).requires_grad_(False)
    allow_int8(rounded := copy.deepcopy(exact))
    tokens = torch.randn(4, 9, 64) * torch.logspace(-1, 2, 4)[:, None, None]
    return exact, rounded, tokens, replace(choose_device("cpu"), precision=torch.float32, int8=True)


def test_every_image_is_rounded_finely_whatever_else_its_batch_holds(layers):
    exact, rounded, tokens, device = layers
    with device.autocast():
        found, alone = rounded(tokens), copy.deepcopy(rounded)(tokens[:1])
    errors = (found - exact(tokens)).norm(dim=2) / exact(tokens).norm(dim=2)
    assert 0 < errors.min() < errors.max() < 0.03
    torch.testing.assert_close(alone, found[:1])


def test_gradients_other_devices_and_stored_weights_are_exact(layers):
    exact, rounded, tokens, device = layers
    assert torch.equal(rounded(tokens), exact(tokens))
    with device.autocast():
        assert torch.equal(rounded(tokens.requires_grad_()), exact(tokens))
    torch.testing.assert_close(rounded.state_dict(), exact.state_dict(), atol=0, rtol=0)
