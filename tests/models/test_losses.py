import pytest
import torch

import jcnn
from jcnn.models.classifier import Classifier
from jcnn.models.losses import authors_loss
from jcnn.models.spec import Spec

# The left column is the mask. Map 0 has (1 + 3) / 10 inside it, and map 1 has 3 / 4.
MAPS = torch.tensor([[[[1.0, 2], [3, 4]], [[3, 0], [0, 1]]]])
MASK = torch.tensor([[[1, 0], [1, 0]]], dtype=torch.bool)


def test_equation_1_averages_each_maps_own_ratio():
    assert jcnn.jcnn_f_loss(MAPS, MASK).item() == pytest.approx(1 - (0.4 + 0.75) / 2)


@pytest.mark.parametrize(("label", "expected"), [(0, 0.6), (1, 0.25)])
def test_equation_2_reads_the_true_class_alone(label, expected):
    assert jcnn.jcnn_c_loss(MAPS, MASK, torch.tensor([label])).item() == pytest.approx(expected)


def test_each_true_class_is_held_to_its_own_mask():
    masks = torch.stack([MASK, ~MASK], 1)
    loss = jcnn.jcnn_c_loss(MAPS, masks, torch.tensor([[1, 1]]))
    assert loss.item() == pytest.approx((0.6 + 0.75) / 2)


def test_a_larger_mask_is_averaged_over_the_maps_cells():
    mask = torch.zeros(1, 4, 4)
    mask[:, :, 0] = 1  # Half of each left cell.
    assert jcnn.share_inside(MAPS, mask)[0].tolist() == pytest.approx([0.2, 0.375])


def test_samples_without_a_mask_neither_count_nor_dilute():
    maps, labels = MAPS.repeat(2, 1, 1, 1), torch.tensor([0, 1])
    masks = torch.cat([MASK, torch.zeros_like(MASK)])
    assert jcnn.jcnn_c_loss(maps, masks, labels).item() == pytest.approx(0.6)
    assert jcnn.jcnn_f_loss(maps, masks).item() == pytest.approx(0.425)
    assert jcnn.jcnn_c_loss(maps, torch.zeros_like(masks), labels).item() == 0


def test_a_flat_map_scores_one_with_finite_gradients():
    maps = torch.zeros(1, 2, 2, 2, requires_grad=True)
    loss = jcnn.jcnn_f_loss(maps, MASK)
    loss.backward()
    assert loss.item() == 1
    assert maps.grad.isfinite().all()


def test_half_precision_maps_do_not_overflow():
    maps = torch.full((1, 1, 64, 64), 100, dtype=torch.float16)
    assert jcnn.share_inside(maps, MASK).item() == pytest.approx(0.5)


@pytest.mark.parametrize("head", ["class-maps", "feature-maps"])
@pytest.mark.parametrize("backbone", ["small", "paper-idrid"])
def test_the_mask_loss_alone_trains_the_backbone(backbone, head):
    torch.manual_seed(0)
    model = Classifier(Spec(backbone=backbone, head=head, classes=["a", "b"], size=(32, 32)))
    masks = torch.zeros(4, 1, 32, 32, dtype=torch.bool)
    masks[..., :16] = True
    images, targets = torch.rand(4, 3, 32, 32) / 2 + masks / 2, torch.eye(2).repeat(2, 1).bool()
    optimiser = torch.optim.Adam(model.backbone.parameters(), 1e-2)
    history = []
    for _ in range(15):
        optimiser.zero_grad()
        history.append(model.mask_loss(model(images).maps, masks, targets))
        history[-1].backward()
        optimiser.step()
    assert next(model.backbone.parameters()).grad.abs().sum() > 0
    assert history[-1] < history[0] - 0.1


def test_the_authors_loss_matches_values_worked_out_on_paper():
    maps = torch.tensor([[[[3.0, 1.0]], [[2.0, 2.0]]]]).repeat(2, 1, 1, 1)
    masks = torch.tensor([[[[True, False]]], [[[False, False]]]])
    first_class = torch.tensor([[True, False]] * 2)
    assert authors_loss(maps, masks, None).item() == pytest.approx(1 - (5 / 8 + 1) / 2)
    assert authors_loss(maps, masks, first_class).item() == pytest.approx(1 - (3 / 8 + 4 / 8) / 2)
