"""CNN Fixations on networks small enough to trace on paper."""

import numpy as np
import pytest
import torch
from torch import nn

import jcnn
from jcnn.errors import SettingsError
from jcnn.explain.fixations import fixations
from jcnn.explain.question import Question


def with_weights(layer, weights):
    layer.weight.data = torch.tensor(weights).float().view_as(layer.weight)
    layer.bias = None
    return layer


def traced(model, image, **options):
    return fixations(Question(model=model, **options), torch.tensor(image).float()).tolist()


def test_a_trace_through_dense_pool_and_convolution():
    # The convolution gives 2·x and −x, so after ReLU and pooling channel 0 is [[8, 6], [4, 10]],
    # from the pixels (1, 0), (0, 3), (3, 1) and (2, 2), and channel 1 is zero.
    image = [[[1, 0, 0, 3], [4, 0, 1, 0], [0, 1, 5, 0], [0, 2, 0, 1]]]
    hidden = [
        [1, 2, 0, 0, 9, 9, 9, 9],  # Products 8, 12: the largest is at (0, 3). Sum 20.
        [0, 0, 3, 1, 0, 0, 0, 0],  # Products 12, 10: at (3, 1). Sum 22.
        [1, 0, 0, 1, 0, 0, 0, 0],  # Products 8, 10: at (2, 2). Sum 18.
    ]
    model = nn.Sequential(
        with_weights(nn.Conv2d(1, 2, 1), [2, -1]),
        *(nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten()),
        with_weights(nn.Linear(8, 3), hidden),
        nn.ReLU(),
        with_weights(nn.Linear(3, 2), [[1, 1, -1], [0, 2, 1]]),
    )
    assert traced(model, image, target=0) == [[0, 3], [3, 1]]
    assert traced(model, image, target=1) == [[2, 2], [3, 1]]
    assert traced(model, image, target=0, versus=1) == [[0, 3]]  # Weights 1, −1, −2.


class Join(nn.Module):
    def __init__(self, join, *branches):
        super().__init__()
        self.join, self.branches = join, nn.ModuleList(branches)

    def forward(self, features):
        return self.join(*(branch(features) for branch in self.branches))


def reading(unit, count):
    """A head that reads one unit of a flattened map."""
    return nn.Flatten(), with_weights(nn.Linear(count, 1), np.eye(count)[unit])


@pytest.mark.parametrize(("weight", "pixel"), [(1, [0, 2]), (0.25, [1, 1]), (0.1, [1, 1])])
def test_a_residual_sum_leads_into_its_larger_branch(weight, pixel):
    # At the centre the skip holds 2 and the branch 8·weight. The window's peak is at (0, 2).
    image = [[[1, 0, 5], [0, 2, 0], [0, 0, 0]]]
    branch = with_weights(nn.Conv2d(1, 1, 3, padding=1), [weight] * 9)
    model = nn.Sequential(Join(torch.Tensor.add_, branch, nn.Identity()), *reading(4, 9))
    assert traced(model, image) == [pixel]


def test_a_convolution_leads_to_its_strongest_channel_at_position_times_stride():
    # Pooling leaves channel 0 at [[1, 0, 0], …, [0, 0, 3]] and channel 1 with a 2 at (2, 2).
    image = np.zeros((2, 6, 6))
    image[0, 0, 0], image[0, 4, 5], image[1, 5, 4] = 1, 3, 2
    for weights, pixel in (([1, 1], [4, 5]), ([1, 2], [5, 4])):
        strided = with_weights(nn.Conv2d(2, 1, 3, stride=2, padding=1), np.repeat(weights, 9))
        assert traced(nn.Sequential(nn.AvgPool2d(2), strided, *reading(3, 4)), image) == [pixel]


def test_a_concatenation_leads_to_the_branch_that_owns_the_channel():
    negated = nn.Sequential(with_weights(nn.Conv2d(1, 1, 1), [-1]), nn.MaxPool2d(2))
    both = Join(lambda *parts: torch.cat(parts, 1), nn.MaxPool2d(2), negated)
    found = [traced(nn.Sequential(both, *reading(n, 2)), [[[0, 3], [-2, 0]]]) for n in (0, 1)]
    assert found == [[[0, 1]], [[1, 0]]]


@pytest.mark.parametrize(("unit", "pixel"), [(1, [0, 0]), (6, [0, 1]), (9, [1, 0]), (15, [1, 1])])
def test_an_enlarged_map_leads_to_the_nearest_cell(unit, pixel):
    model = nn.Sequential(nn.Upsample(scale_factor=2, mode="bilinear"), *reading(unit, 16))
    assert traced(model, [[[1, 2], [3, 4]]]) == [pixel]


def test_a_dense_layer_may_be_a_function_with_named_arguments():
    def dense(features):
        return nn.functional.linear(features, weight=torch.ones(1, 4), bias=torch.zeros(1))

    assert traced(Join(dense, nn.Flatten()), [[[1, 2], [5, 3]]]) == [[1, 0]]


def test_a_lone_fixation_is_left_out_of_the_map():
    image = torch.zeros(25, 40, 40)
    for channel in range(24):
        image[channel, 5 + channel // 5 // 2, 3 + channel % 10] = 1
    image[24, 35, 35] = 1
    model = nn.Sequential(
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), with_weights(nn.Linear(25, 1), [1] * 25)
    )
    assert [35, 35] in traced(model, image.tolist())
    heat = jcnn.attribute(model, image, "fixations")
    assert (heat[35, 35], heat[:10, :14].max()) == (0, 1)


def test_an_unsupported_layer_is_named():
    model = nn.Sequential(nn.Conv2d(1, 4, 1), nn.PixelShuffle(2), *reading(0, 16))
    with pytest.raises(SettingsError, match=r"layer 1 \(PixelShuffle\)"):
        traced(model, [[[1, 2], [3, 4]]])
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in model.modules())
