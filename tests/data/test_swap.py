import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt

from jcnn.data import swap
from jcnn.data.augment import Augmentation
from jcnn.data.swap import Scenes


def square_scene(height=80, width=80):
    """A white square on grey."""
    mask = torch.zeros(1, 1, height, width, dtype=torch.bool)
    mask[..., 30:50, 24:44] = True
    return Scenes(torch.where(mask, 1.0, 0.3).expand(1, 3, -1, -1), mask, torch.zeros_like(mask))


@given(st.integers(50, 150), st.integers(50, 150), st.integers(0, 2**16))
def test_augmentation_keeps_the_mask_on_its_object(height, width, seed):
    torch.manual_seed(seed)
    scene = square_scene(height, width)
    change = Augmentation(degrees=45, zoom=0.3, shift=0.1, mirror=True)
    images, masks = change(scene.images, scene.evidence)
    assert masks.dtype == torch.bool
    assert (images[:, :1][masks] > 0.649).all()
    assert (images[:, :1][~masks] < 0.651).all()


def test_a_turn_does_not_shear_a_wide_image():
    torch.manual_seed(0)
    y, x = torch.meshgrid(torch.arange(60), torch.arange(180), indexing="ij")
    discs = ((y - 30) ** 2 + (x - 90) ** 2 < 15**2).expand(8, 1, -1, -1)
    _, turned = Augmentation(degrees=90)(torch.zeros(8, 3, 60, 180), discs)
    assert (turned & discs).sum() / (turned | discs).sum() > 0.9


def test_distance_is_euclidean_as_a_share_of_the_side():
    mask = square_scene(80, 120).evidence
    exact = distance_transform_edt(~mask[0, 0].numpy()) / np.sqrt(80 * 120)
    assert swap.distance_to(mask)[0, 0].numpy() == pytest.approx(exact, abs=0.02)


def test_erasing_leaves_no_trace_and_changes_nothing_far_away():
    scene = square_scene()
    scene = scene._replace(images=scene.images.clone())
    assert torch.allclose(swap.erase(scene), torch.tensor(0.3), atol=1e-3)
    scene.images[..., :5, :5] = 0
    assert not swap.erase(scene)[..., :5, :5].any()


def test_the_margin_never_keeps_a_shortcut_patch_nor_loses_evidence():
    scene = square_scene()
    scene.shortcut_patches[..., 40:] = True
    kept = swap.kept_region(scene, 0.1)[0, 0]
    assert kept[40, 16:50].tolist() == [False] + [True] * 27 + [False] * 6
