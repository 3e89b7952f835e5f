"""ACE and A-ACE on models whose answers are known in closed form."""

import numpy as np
import pytest
import torch
from torch import nn

import jcnn
from benchmarks.hessian import direct_taylor
from jcnn.errors import JcnnError
from jcnn.explain.regions import partition

SLOPES = torch.tensor([[2.0, -1.0], [0.0, 0.5]])
ESTIMATORS = ("monte-carlo", "taylor", "gradient")


class Formula(nn.Module):
    """One logit: a function of the flattened pixels."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, images):
        return self.function(images.flatten(1))


@pytest.fixture
def data():
    return torch.rand(40, 1, 2, 2, generator=torch.Generator().manual_seed(0))


def effects_of(function, images, regions="pixels", **options):
    return jcnn.causal_effects(Formula(function), images, regions, output="log-odds", **options)


def linear(pixels):
    return pixels @ SLOPES.flatten()


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("baseline", "part"), [("auto", 1 / 4), (0.0, 1 / 2)])
def test_a_linear_effect_is_a_known_part_of_its_slope(data, estimator, baseline, part):
    effects = effects_of(linear, data, estimator=estimator, baseline=baseline)
    assert effects.heat("a-ace") == pytest.approx(part * SLOPES.abs().numpy(), abs=1e-5)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_around_one_image_effects_are_measured_from_its_own_values(estimator):
    image = torch.tensor([[[1.0, 1.0], [0.3, 0.0]]])
    effects = effects_of(linear, image, estimator=estimator)
    assert effects.heat("ace") == pytest.approx((SLOPES * (image[0] - 0.5)).numpy(), abs=1e-5)
    assert effects.heat("a-ace") == pytest.approx(SLOPES.abs().numpy() / 2, abs=1e-5)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_region_is_set_as_a_whole_over_the_given_span(data, estimator):
    top_row = np.array([[True, True], [False, False]])
    effects = effects_of(linear, data, top_row, estimator=estimator, span=(-1, 1))
    assert effects.a_ace == pytest.approx([0.5, 1.0], abs=1e-5)  # ∫ |g·a| da = |g|


@pytest.mark.parametrize("estimator", ["monte-carlo", "taylor"])
def test_both_estimates_are_exact_for_a_quadratic(data, estimator):
    effects = effects_of(lambda x: x[:, 0] * x[:, 1] + x[:, 2] ** 2, data, estimator=estimator)
    x, levels = data.flatten(1).numpy(), effects.levels
    product, square = (x[:, 0] * x[:, 1]).mean(), (x[:, 2] ** 2).mean()
    expected = [levels * x[:, 1].mean() + square, product + levels**2]
    assert effects.expectations[[0, 2]] == pytest.approx(np.array(expected), abs=1e-5)


def test_taylor_misses_a_kink_that_the_default_finds():
    data = torch.tensor([[0.5, 0.0], [0.5, 0.0], [0.5, 1.0]]).view(3, 1, 1, 2)

    def gated(x):
        return x[:, 0] * (x[:, 1] - 0.5).relu()  # E = a / 6, but zero around the mean.

    assert effects_of(gated, data).a_ace[0] == pytest.approx(1 / 24)
    assert effects_of(gated, data, estimator="taylor").a_ace[0] == 0


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_colours_find_an_effect_that_greys_cannot(estimator):
    def redness(x):
        return x[:, 0] - x[:, 2]  # The first pixel's red, less its green.

    image = torch.tensor([0.0, 0.0, 1.0]).view(3, 1, 1).repeat(1, 1, 2)
    assert effects_of(redness, image, estimator=estimator).a_ace == pytest.approx([0.25, 0])
    assert not effects_of(redness, image, estimator=estimator, levels=8).a_ace.any()
    assert effects_of(redness, image * 0, estimator=estimator).levels.shape == (8,)


def test_a_map_fades_at_a_regions_rim_and_credits_no_idle_neighbour():
    heat = effects_of(lambda x: x[:, 0], torch.zeros(1, 20, 20), "grid:4").heat()
    assert heat[0, 0] == pytest.approx(0.5, abs=1e-3)
    assert heat[0, 9] < 0.35
    assert not heat[:, 10:].any()


def test_a_pixel_that_only_goes_with_the_cause_has_no_effect(data):
    data[:, 0, 1, 0] = data[:, 0, 0, 0]
    assert effects_of(linear, data).heat()[1, 0] == 0


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Softplus])
def test_taylor_equals_the_direct_hessian_method(data, activation):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(4, 8), activation(), nn.Linear(8, 3))
    model[3].weight.data *= 10
    effects = jcnn.causal_effects(model, data, "pixels", target=1, estimator="taylor", levels=2)
    direct = direct_taylor(model, data, 1, range(4), effects.levels)
    assert effects.expectations == pytest.approx(direct, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 1 / 6), ({"versus": 1}, 1 / 3), ({"multilabel": True}, 1 / 2)],
)
def test_the_output_is_the_probability_that_was_asked_for(data, options, expected):
    model = Formula(lambda x: torch.tensor([1.0, 2.0, 3.0]).log().expand(len(x), 3))
    assert jcnn.causal_effects(model, data, target=0, **options).observed == pytest.approx(expected)


def test_superpixels_follow_edges_and_survive_noise():
    image = torch.rand(3, 96, 96, generator=torch.Generator().manual_seed(0))
    image[:, :20, :20] = torch.tensor([1.0, 0, 0]).view(3, 1, 1)
    labels = partition(image, "superpixels")
    assert labels.max() > 40
    assert (labels == labels[5, 5])[22:].sum() == (labels == labels[5, 5])[:, 22:].sum() == 0


def test_grid_cells_are_square():
    assert np.bincount(partition(torch.zeros(3, 20, 80), "grid:16").ravel()).tolist() == [100] * 16


def test_the_chosen_curves_are_plotted(data):
    effects = effects_of(linear, data)
    lines = jcnn.plot_curves(effects, data[0], [1]).axes[1].lines
    assert lines[0].get_ydata() == pytest.approx(0.5 - effects.levels, abs=1e-5)


@pytest.mark.parametrize(
    "options",
    [{"regions": "hexagons"}, {"regions": np.ones((3, 3))}, {"estimator": "guess"}, {"levels": 1}],
)
def test_bad_options_are_refused(data, options):
    with pytest.raises(JcnnError):
        effects_of(linear, data, **options)
