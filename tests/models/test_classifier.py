import shutil

import pytest
import torch
from torch import nn

import jcnn
from jcnn.errors import DataError, SettingsError
from jcnn.models.backbones import create_backbone
from jcnn.models.classifier import Classifier
from jcnn.models.paper import ByteDropout
from jcnn.models.spec import Spec
from tests import toy


def spec(**changes):
    return Spec(**{"backbone": "small", "classes": ["a", "b", "c"], "size": (32, 48), **changes})


@pytest.mark.parametrize(
    ("name", "filters", "dropout"),
    [
        ("paper-pets", [128, 128, 64, 64, 32, 32, 16, 16], 0.3),
        ("paper-aeroplane-cow", [128, 128, 64, 64, 32], 0.3),
        ("paper-brain", [64, 64, 64, 32, 32, 32], 0),
        ("paper-idrid", [32, 32, 16, 16, 8, 8], 0.3),
    ],
)
def test_presets_are_the_papers_networks(name, filters, dropout):
    model = Classifier(spec(backbone=name))
    layers = list(model.backbone.modules())
    convolutions = [layer for layer in layers if isinstance(layer, nn.Conv2d)]
    assert [(layer.out_channels, *layer.kernel_size) for layer in convolutions] == [
        (count, 5, 5) for count in filters
    ]
    assert layers[-1].dropped / 256 == pytest.approx(dropout, abs=0.002)
    logits, maps = model(torch.rand(2, 3, 32, 48))
    assert maps.shape == (2, 3, 32, 48)
    assert torch.equal(logits, maps.mean((2, 3)))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_byte_dropout_drops_its_share_everywhere_and_keeps_the_mean(layout):
    torch.manual_seed(0)
    ones = torch.ones(63, 8, 21, 21).contiguous(memory_format=layout).requires_grad_()
    dropped = ByteDropout(0.3)(ones)
    dropped.sum().backward()
    assert (dropped == 0).float().mean((0, 2, 3)).tolist() == pytest.approx([0.3] * 8, abs=0.015)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
    assert torch.equal(ones.grad, dropped)


@pytest.mark.parametrize("backbone", ["small", "resnet10t", "test_vit", "test_convnext"])
@pytest.mark.parametrize("stages", [(-1,), (-2, -1)])
def test_a_saved_model_gives_the_same_answers(tmp_path, backbone, stages):
    options = {"stages": stages, "no_evidence": ["b"], "thresholds": {"a": 0.2}}
    model = Classifier(spec(backbone=backbone, **options)).eval()
    model.save(tmp_path / "model")
    loaded, images = jcnn.load_model(tmp_path / "model"), torch.rand(2, 3, 32, 48)
    assert loaded.spec == model.spec
    assert torch.equal(loaded(images).logits, model(images).logits)
    assert not loaded(images).maps[:, 1].any()


def test_a_model_stored_without_stages_reads_the_last_one(tmp_path):
    model = Classifier(spec()).eval()
    model.save(tmp_path)
    (tmp_path / "model.json").write_text(model.spec.model_dump_json(exclude={"stages"}))
    images = torch.rand(2, 3, 32, 48)
    assert torch.equal(jcnn.load_model(tmp_path)(images).logits, model(images).logits)


def test_two_stages_give_maps_on_the_finer_grid_that_draw_on_both():
    model = Classifier(spec(stages=(-2, -1)))
    maps = model(torch.rand(2, 3, 32, 48)).maps
    assert maps.shape == (2, 3, 8, 12)
    maps.sum().backward()
    assert all(parameter.grad.any() for parameter in model.backbone.parameters())


def test_a_backbone_is_read_from_a_folder_that_the_model_then_outlives(tmp_path):
    original = toy.backbone_folder(tmp_path)
    backbone = create_backbone(str(tmp_path), pretrained=False)
    assert torch.equal(next(backbone.parameters()), next(original.parameters()))
    assert Classifier(spec(backbone=str(tmp_path)), backbone).spec.backbone == "resnet10t"


def test_a_folders_model_args_outlive_it(tmp_path):
    toy.backbone_folder(tmp_path / "vit", "test_vit", depth=2, num_heads=4)
    backbone = create_backbone(str(tmp_path / "vit"), pretrained=False)
    model, images = Classifier(spec(), backbone).eval(), torch.rand(2, 3, 32, 48)
    model.save(tmp_path / "model")
    shutil.rmtree(tmp_path / "vit")
    assert torch.equal(jcnn.load_model(tmp_path / "model")(images).logits, model(images).logits)


def test_a_transformer_is_read_after_its_final_norm(tmp_path):
    original = toy.backbone_folder(tmp_path, "test_vit").eval()
    backbone = create_backbone(str(tmp_path), pretrained=False).eval()
    images = torch.rand(2, 3, 160, 160)
    expected = original.forward_features((images - backbone.mean) / backbone.std)[:, 1:]
    torch.testing.assert_close(backbone(images)[0].flatten(2).mT, expected, atol=1e-4, rtol=0)


def test_a_misspelt_backbone_gets_the_nearest_name():
    with pytest.raises(SettingsError, match="Did you mean paper-pets"):
        create_backbone("paper-pet", pretrained=False)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", "cut off", "damaged"),
        ("model.json", '{"format_version": 4}', "Upgrade jcnn"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, name, content, message):
    Classifier(spec()).save(tmp_path / "model")
    (tmp_path / "model" / name).write_text(content)
    with pytest.raises(DataError, match=message):
        jcnn.load_model(tmp_path / "model")


def test_a_threshold_moves_the_answer_both_ways():
    probabilities = torch.tensor([[0.25, 0.7, 0.05], [0.6, 0.1, 0.3]])

    def answers(**changes):
        model = Classifier(spec(**changes))
        return [model.spec.name(row) for row in model.decide(probabilities).numpy()]

    assert answers() == ["b", "a"]
    assert answers(thresholds={"a": 0.2}) == ["a", "a"]
    assert answers(thresholds={"a": 0.9}) == ["b", "c"]
    assert answers(multilabel=True, thresholds={"c": 0.2}) == ["b", "a;c"]


def test_a_multilabel_head_can_answer_absent():
    logits, _ = jcnn.ClassMapHead(4, 2, bias=True)(torch.zeros(1, 4, 3, 3))
    assert (logits.sigmoid() < 0.5).all()
