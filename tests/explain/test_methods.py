import copy
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.models.resnet import BasicBlock, ResNet

import jcnn
from jcnn.errors import JcnnError
from jcnn.explain import METHODS
from jcnn.models.classifier import Classifier
from jcnn.models.spec import Spec


@pytest.fixture
def spotter():
    """Class 0 counts red and class 1 blue; the image has red at the top left, blue at the right."""
    model = nn.Sequential(
        nn.Conv2d(3, 2, 1, bias=False), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    )
    model[0].weight.data = 20 * torch.tensor([[1.0, 0, -1], [-1, 0, 1]]).view(2, 3, 1, 1)
    image = torch.full((3, 24, 36), 0.4)
    image[0, 3:10, 3:10], image[2, 15:21, 27:33] = 1, 0.7
    return model, image


@pytest.mark.parametrize("method", METHODS)
def test_every_method_peaks_on_the_evidence_for_the_chosen_class(spotter, method):
    model, image = spotter
    for options, channel in (({}, 0), ({"target": 1, "multilabel": True}, 2)):
        with torch.inference_mode():
            heat = jcnn.attribute(model, image.clone(), method, **options)
        assert (heat.shape, heat.dtype) == ((24, 36), np.float32)
        assert image[channel].flatten()[heat.argmax()] > 0.5


@pytest.mark.parametrize("method", ["integrated-gradients", "deeplift"])
def test_contributions_add_up_to_the_change_from_grey(method):
    torch.manual_seed(0)
    relu = nn.ReLU(inplace=True)
    model = nn.Sequential(nn.Conv2d(3, 4, 3), relu, nn.Conv2d(4, 4, 3), relu, nn.Flatten())
    model.extend([nn.Linear(16, 3), nn.Softplus()])
    image = torch.rand(3, 6, 6)
    logits = model(torch.stack([image, torch.full_like(image, 0.5)])).detach()
    change = (logits[0] - logits[1]) @ torch.tensor([-1.0, 0, 1])
    heat = jcnn.attribute(model, image, method, target=2, versus=0)
    assert heat.sum() == pytest.approx(float(change), rel=0.05)


@pytest.fixture(scope="module")
def resnet():
    torch.manual_seed(0)
    return ResNet(BasicBlock, [1, 1, 1, 1], num_classes=3)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_in_training_is_left_as_it_was_found(resnet, method):
    def state():
        return [
            (
                part,
                part.training,
                {k: len(v) for k, v in vars(part).items() if "hooks" in k},
                *vars(part),
            )
            for part in resnet.modules()
        ]

    resnet.train().bn1.eval()
    resnet.fc.weight.grad = torch.ones_like(resnet.fc.weight)
    image = torch.randn(3, 32, 32)
    before, weights, draws = state(), copy.deepcopy(resnet.state_dict()), torch.get_rng_state()
    assert np.isfinite(jcnn.attribute(resnet, image, method, regions="grid:4")).all()
    assert state() == before
    torch.testing.assert_close(resnet.state_dict(), weights, rtol=0, atol=0)
    assert [p.grad.mean() for p in resnet.parameters() if p.grad is not None] == [1]
    assert resnet.relu.inplace
    assert not image.requires_grad
    assert torch.equal(torch.get_rng_state(), draws)


@pytest.mark.parametrize(
    ("backbone", "options", "methods"),
    [
        ("small", {"multilabel": True, "pooling": "max"}, METHODS),
        ("small", {"head": "feature-maps"}, METHODS),
        ("small", {"pooling": "power"}, METHODS),
        ("resnet50", {}, ("gradcam", "fixations", "deeplift")),
        ("resnet50", {"pooling": "power"}, ("gradcam", "fixations", "deeplift")),
        (
            "resnet18",
            {"pooling": "power", "stages": (-2, -1)},
            ("gradcam", "fixations", "deeplift"),
        ),
        ("paper-idrid", {}, ("fixations",)),
        ("paper-idrid", {"head": "feature-maps"}, ("fixations",)),
    ],
)
def test_methods_work_on_jcnn_models(backbone, options, methods):
    torch.manual_seed(1)
    model = Classifier(Spec(backbone=backbone, classes=["a", "b"], size=(32, 48), **options))
    for method in methods:
        heat = jcnn.attribute(model, torch.rand(3, 32, 48), method, regions="grid:6")
        assert heat.shape == (32, 48)
        assert np.ptp(heat) > 0, method


def test_grad_cam_takes_the_last_maps_or_a_named_layer(resnet):
    image = torch.rand(3, 64, 64)
    default, last, early = (
        jcnn.attribute(resnet, image, "gradcam", layer=name) for name in (None, "layer4", "layer1")
    )
    assert np.array_equal(default, last)
    assert not np.allclose(default, early)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "grad-cam"}, "Did you mean gradcam"),
        ({"method": "lime"}, r"needs captum.*`explain` extra"),
        ({"target": 2}, "no class 2"),
        ({"target": 1, "versus": 1}, "from itself"),
        ({"method": "gradcam", "layer": "top"}, "no layer top"),
    ],
)
def test_faults_say_what_to_do(spotter, monkeypatch, options, message):
    monkeypatch.setitem(sys.modules, "captum", None)
    with pytest.raises(JcnnError, match=message):
        jcnn.attribute(*spotter, **options)


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/explain.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], scope := {})
    assert (scope["heat"].shape, scope["effects"].curves.shape) == ((32, 32), (4, 4))
    assert (tmp_path / "curves.png").is_file()
