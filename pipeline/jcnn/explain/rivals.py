"""DeepLIFT, occlusion and LIME through captum. Each explains the log-odds against a grey image."""

import copy
import itertools
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from captum._utils.models.linear_model import SkLearnRidge
from captum.attr import DeepLift, Lime, Occlusion
from captum.attr._core.deep_lift import SUPPORTED_NON_LINEAR
from torch import Tensor, nn

from jcnn.errors import SettingsError
from jcnn.explain.question import Question, images_a_pass
from jcnn.explain.regions import Regions, partition

WINDOWS_A_SIDE = 6
SAMPLES_A_REGION, MOST_REGIONS = 5, 1024


def occlusion(question: Question, image: Tensor) -> Tensor:
    """Return the drop under a grey square that moves by half its side (Zeiler and Fergus 2014)."""
    channels, height, width = image.shape
    side = max(1, round((height * width) ** 0.5 / WINDOWS_A_SIDE))
    window = min(side, height), min(side, width)
    drops = Occlusion(question.log_odds).attribute(
        image[None],
        sliding_window_shapes=(channels, *window),
        strides=(channels, *(-(-length // 2) for length in window)),
        baselines=question.grey,
        perturbations_per_eval=images_a_pass(image),
    )
    return drops[0, 0]


def lime(question: Question, image: Tensor, regions: Regions) -> Tensor:
    """Return each region's weight in a linear model of random erasures (Ribeiro et al. 2016)."""
    labels = torch.from_numpy(partition(image, regions)).to(image.device)
    if (count := int(labels.max()) + 1) > MOST_REGIONS:
        raise SettingsError(
            f"lime takes at most {MOST_REGIONS:,} regions, not {count:,}. Use superpixels or grid."
        )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        weights = Lime(question.log_odds, SkLearnRidge(alpha=1.0)).attribute(
            image[None],
            baselines=question.grey,
            feature_mask=labels[None, None],
            n_samples=max(100, SAMPLES_A_REGION * count),
            perturbations_per_eval=images_a_pass(image),
        )
    return weights[0, 0]


def deeplift(question: Question, image: Tensor) -> Tensor:
    """Return contributions by the rescale rule (Shrikumar et al. 2017)."""
    images = image[None].clone().requires_grad_()
    with _activations_used_once(question, images), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Setting forward, backward hooks")
        return DeepLift(_LogOdds(question)).attribute(images, question.grey, target=0)[0].sum(0)


class _LogOdds(nn.Module):
    def __init__(self, question: Question) -> None:
        super().__init__()
        self.question, self.model = question, question.model  # captum walks the submodules.

    def forward(self, images: Tensor) -> Tensor:
        return self.question.log_odds(images)[:, None]


class _InTurn(nn.Module):
    """Stands in for an activation, with a copy for each of its calls in one pass."""

    def __init__(self, activation: nn.Module, calls: int) -> None:
        super().__init__()
        self.copies = nn.ModuleList(copy.deepcopy(activation) for _ in range(calls))
        for one in self.copies:
            one.inplace = False  # type: ignore[assignment]
        self._turns = itertools.cycle(self.copies)

    def forward(self, features: Tensor) -> Tensor:
        return next(self._turns)(features)


@contextmanager
def _activations_used_once(question: Question, images: Tensor) -> Iterator[None]:
    """captum marks the modules that it hooks, and fails on one that runs twice, as in a ResNet."""
    places = [
        (parent, name, child)
        for parent in question.model.modules()
        for name, child in parent._modules.items()
        if child is not None and type(child) in SUPPORTED_NON_LINEAR
    ]
    activations = {child for _, _, child in places}
    calls: Counter[nn.Module] = Counter()
    with ExitStack() as hooks, torch.no_grad():
        for one in activations:
            hooks.enter_context(one.register_forward_hook(lambda one, *_: calls.update([one])))
        question.run(images)
    stand_ins = {one: _InTurn(one, calls[one]) for one in activations}
    with ExitStack() as undo:
        for parent, name, child in places:
            setattr(parent, name, stand_ins[child])
            undo.callback(setattr, parent, name, child)
        yield
