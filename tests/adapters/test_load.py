import json
import pickle

import numpy as np
import pytest
import skimage.data
import timm
import torch
from PIL import Image
from torchvision.transforms.functional import to_tensor
from typer.testing import CliRunner

import jcnn
from jcnn.adapters.classes import for_data, matching
from jcnn.cli.main import app
from jcnn.errors import DataError, SettingsError
from tests.foreign import UINT8, colour_onnx

PHOTO = Image.fromarray(skimage.data.chelsea()).resize((150, 100))
RED_LESS_BLUE = np.array([[-2, 2], [0, 0], [2, -2]])
COLOURS = torch.tensor([[0.8, 0.5, 0.2], [0.2, 0.5, 0.6], [0.4, 0.4, 0.4]])
PLAIN = COLOURS.view(3, 3, 1, 1).expand(-1, -1, 20, 50)


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        ({}, {}),
        ({"last": "Softmax"}, {}),
        ({"last": "LogSoftmax"}, {}),
        ({"shape": (1, 3, 32, 32)}, {}),
        ({"shape": (2, 16, 24, 3)}, {}),
        ({"shape": ("n", 3, "h", "w")}, {"size": "40x24"}),
        ({"shape": ("n", 32, 32, 3), "dtype": UINT8, "weights": RED_LESS_BLUE / 255}, {}),
        ({"weights": [[4], [0], [-4]]}, {}),
        ({"weights": [[4], [0], [-4]], "last": "Sigmoid"}, {}),
        ({"weights": RED_LESS_BLUE[::-1] / 255}, {"channels": "bgr", "mean": "100,0,100"}),
        ({"weights": RED_LESS_BLUE / 2, "std": "[0.5, 0.5, 0.5]"}, {}),
    ],
)
def test_every_kind_of_onnx_file_gives_the_same_probabilities(tmp_path, graph, options):
    path = colour_onnx(tmp_path / "m.onnx", **{"weights": RED_LESS_BLUE} | graph)
    found = jcnn.open_model(path, **options)(PLAIN).softmax(1)[:, 1]
    assert found == pytest.approx((4 * (COLOURS[:, 0] - COLOURS[:, 2])).sigmoid(), abs=0.005)


def test_a_grey_model_gets_pillows_grey(tmp_path):
    model = jcnn.open_model(colour_onnx(tmp_path / "m.onnx", [[0, 9]], shape=(1, 1, 100, 150)))
    grey = np.mean(PHOTO.convert("L")) / 255
    assert model(to_tensor(PHOTO)[None])[0, 1] == pytest.approx(9 * grey, abs=0.01)


@pytest.mark.parametrize("names", ['["b", "a"]', "{0: 'b', 1: 'a'}", "b, a"])
def test_classes_come_from_the_metadata_unless_they_are_given(tmp_path, names):
    path = colour_onnx(tmp_path / "m.onnx", RED_LESS_BLUE, names=names)
    assert "Classes: b, a (from the model)" in jcnn.open_model(path).description()
    (tmp_path / "labels.txt").write_text("x\ny\n")
    assert jcnn.open_model(path, classes=tmp_path / "labels.txt").classes == ["x", "y"]
    with pytest.raises(SettingsError, match="2 scores, but 3 classes"):
        jcnn.open_model(path, classes="x,y,z")


def test_classes_match_across_case_order_plurals_and_synonyms(tmp_path):
    own = ["Sea_Lion", "tabby, tabby cat", "dog", "Dog", "bird"]
    found = matching(own, ["Dog", "birds", "sea lion", "tabby", "cow"])
    assert [np.flatnonzero(column).tolist() for column in found.T] == [[3], [4], [0], [1], []]
    model = jcnn.open_model(colour_onnx(tmp_path / "m.onnx", RED_LESS_BLUE))
    with pytest.raises(DataError, match="2 outputs, and its files do not name them"):
        for_data(model, ["a", "b", "c"], multilabel=False)
    assert for_data(model, ["cat", "dog"], multilabel=False).classes == ["cat", "dog"]


@pytest.fixture(scope="module")
def timm_folder(tmp_path_factory):
    torch.manual_seed(0)
    changes = {"input_size": (3, 64, 64), "crop_pct": 0.8}
    network = timm.create_model("resnet10t", num_classes=2, pretrained_cfg_overlay=changes).eval()
    network.fc.weight.data[1].abs_()  # So that Grad-CAM finds something for this class.
    folder = tmp_path_factory.mktemp("timm")
    config = {"label_names": ["Dog", "Cat"]}
    timm.models.save_for_hf(network, folder, model_config=config, safe_serialization=True)
    return folder, network


def test_a_timm_folder_answers_as_in_timm(timm_folder):
    folder, network = timm_folder
    expected = timm.data.create_transform(**timm.data.resolve_model_data_config(network))(PHOTO)
    model = jcnn.open_model(folder)
    assert model.classes == ["Dog", "Cat"]
    assert (model.preprocessing(to_tensor(PHOTO)[None]) - expected).abs().max() < 0.03
    assert torch.allclose(model(to_tensor(PHOTO)[None]), network(expected[None]), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ConvNext", {"size": {"shortest_edge": 56}, "crop_pct": 0.875}),
        ("ViT", {"size": {"height": 48, "width": 64}, "image_mean": [0.2, 0.4, 0.6]}),
        ("MobileViT", {"size": {"shortest_edge": 72}, "crop_size": {"height": 64, "width": 64}}),
        ("DeiT", {"size": {"height": 64, "width": 64}, "crop_size": {"height": 56, "width": 56}}),
    ],
)
def test_a_hugging_face_folder_answers_as_in_transformers(tmp_path, name, settings):
    import transformers

    torch.manual_seed(0)
    config = transformers.ResNetConfig(depths=[1], hidden_sizes=[8], id2label={0: "b", 1: "a"})
    network = transformers.ResNetForImageClassification(config).eval()
    processor = getattr(transformers, f"{name}ImageProcessor")(**settings)
    for part in (network, processor):
        part.save_pretrained(tmp_path)
    model, expected = jcnn.open_model(tmp_path), processor(PHOTO, return_tensors="pt")
    assert model.classes == ["b", "a"]
    found = model.preprocessing(to_tensor(PHOTO)[None])
    assert (found - expected["pixel_values"]).abs().max() < 0.03
    assert torch.allclose(model(to_tensor(PHOTO)[None]), network(**expected).logits, atol=1e-2)

    network.resnet.save_pretrained(tmp_path)
    with pytest.raises(DataError, match="head"):
        jcnn.open_model(tmp_path)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_no_pickle_and_no_code_of_a_folder_is_run(tmp_path, timm_folder):
    ran = tmp_path / "ran"
    (tmp_path / "pytorch_model.bin").write_bytes(pickle.dumps(Touch(ran)))
    (tmp_path / "config.json").write_bytes((timm_folder[0] / "config.json").read_bytes())
    for path in (tmp_path, tmp_path / "pytorch_model.bin"):
        with pytest.raises(DataError, match=r"(?s)is a pickle.*torch\.onnx\.export"):
            jcnn.open_model(path)
    (tmp_path / "best.safetensors").symlink_to(timm_folder[0] / "model.safetensors")
    assert jcnn.open_model(tmp_path).classes == ["Dog", "Cat"]

    (tmp_path / "own.py").write_text(f"open({str(ran)!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(DataError, match="code of its own"):
        jcnn.open_model(tmp_path)
    assert not ran.exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("absent.onnx", {}, "does not exist"),
        ("text.onnx", {}, "cannot be read as ONNX"),
        ("m.onnx", {"size": 64}, "fails on images of 64x64"),
        ("m.onnx", {"size": "large"}, "--size cannot be large"),
        ("m.onnx", {"std": "1,2"}, "one number, or three"),
        ("m.onnx", {"resize": "squash"}, "'stretch', 'crop' or 'fit'"),
    ],
)
def test_faults_name_their_cause(tmp_path, name, options, message):
    colour_onnx(tmp_path / "m.onnx", RED_LESS_BLUE)
    (tmp_path / "text.onnx").write_text("no graph")
    with pytest.raises((DataError, SettingsError), match=message):
        jcnn.open_model(tmp_path / name, **options)


def test_models_without_gradients_are_explained_by_interventions_alone(tmp_path):
    path = colour_onnx(tmp_path / "m.onnx", RED_LESS_BLUE, classes="blue,red")
    image = torch.full((3, 32, 32), 0.5)
    image[0, :16, :16] = 1
    for model in (path, lambda batch: batch.numpy().mean((2, 3)) @ RED_LESS_BLUE):
        heat = jcnn.attribute(model, image, "ace", regions="grid:4")
        assert heat[4, 4] > 10 * abs(heat[-4, -4])
        for method in ("gradcam", "fixations", "integrated-gradients", "deeplift"):
            with pytest.raises(SettingsError, match=f"{method} needs the model's gradients"):
                jcnn.attribute(model, image, method)
        with pytest.raises(SettingsError, match="monte-carlo"):
            jcnn.causal_effects(model, image, "grid:4", estimator="gradient")


def test_what_a_model_crops_away_has_no_heat(tmp_path, timm_folder):
    PHOTO.save(tmp_path / "cat.png")
    for method in ("gradcam", "fixations", "integrated-gradients"):
        words = [tmp_path / "cat.png", "--model", timm_folder[0], "--out", tmp_path / method]
        words += ["--method", method, "--class", "cat"]
        done = CliRunner().invoke(app, ["explain", *map(str, words)], catch_exceptions=False)
        assert "centre-cropped to 64x64, keeping 80.0% of the side (from the model)" in done.output
        heat = np.load(tmp_path / method / "cat.npy")
        assert heat.shape == (100, 150)
        assert heat[:, 40:110].any()
        assert np.abs(heat[:, :12]).max() == 0
