import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from jcnn.cli.main import app
from jcnn.errors import JcnnError
from jcnn.explain import METHODS
from jcnn.models.classifier import Classifier
from jcnn.models.spec import Spec

SPOT = np.s_[4:28, 100:124]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A model for which `red` is the amount of red in excess of green."""
    model = Classifier(Spec(backbone="small", classes=["other", "red"], size=(64, 64)))
    convolutions = [part for part in model.modules() if isinstance(part, torch.nn.Conv2d)]
    for layer in convolutions[:-1]:
        torch.nn.init.dirac_(layer.weight)
    convolutions[0].weight.data[0, 1, 1, 1] = -1
    torch.nn.init.zeros_(model.head.project.weight).data[1, 0] = 40
    torch.nn.init.zeros_(model.head.project.bias)
    model.save(folder := tmp_path_factory.mktemp("models") / "red")
    return folder


@pytest.fixture
def explain(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = np.full((48, 128, 3), 100, np.uint8)
    pixels[SPOT] = 255, 0, 0
    Image.fromarray(pixels).save("wide.png")

    def run(*words, out="maps"):
        command = ["explain", *words, "--model", str(model), "--out", out]
        done = CliRunner().invoke(app, command, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    return run


@pytest.mark.parametrize("method", METHODS)
def test_a_map_covers_the_image_and_not_its_padding(explain, method):
    assert explain("wide.png", "--method", method).startswith("wide.png: red, ")
    heat = np.load("maps/wide.npy")
    assert heat.shape == (48, 128)
    assert Image.open("maps/wide.png").size == (128, 48)
    assert heat[SPOT].max() == heat.max() > 0


def test_a_mask_gives_the_regions_and_curves_are_plotted(explain):
    mask = np.zeros((48, 128), bool)
    mask[SPOT] = True
    Image.fromarray(mask).save("mask.png")
    explain("wide.png", "--method=ace", "--class=other", "--regions=mask.png", "--greys=4")
    heat = np.load("maps/wide.npy")
    assert heat[10, 110] < -0.1
    assert np.abs(heat[:, :90]).max() < 1e-6
    explain("wide.png", "--regions=grid:4", "--at=110,10")
    assert Image.open("maps/wide.curves.png").width > 500


def test_one_map_over_the_data(explain):
    Image.open("wide.png").rotate(180).save("turned.png")
    output = explain(
        ".", "--over-data", "--method=ace", "--class=red", "--regions=grid:4", "--greys=2"
    )
    heat = np.load("maps/data.npy")
    assert output.startswith("Over 2 images")
    assert min(heat[0, -1], heat[-1, 0]) > 5 * abs(heat[0, 0])


def test_namesakes_stay_apart_and_a_faulty_file_stops_no_other(explain, tmp_path):
    Image.open("wide.png").save("wide.jpg")
    (tmp_path / "bad.png").write_text("no image")
    for _ in range(2):
        with pytest.raises(JcnnError, match=r"bad\.png cannot be read"):
            explain("bad.png", "wide.png", "wide.jpg", "--method=gradcam")
    assert {path.name for path in tmp_path.glob("maps/*.npy")} == {"wide.npy", "wide-2.npy"}


def test_an_image_is_never_replaced_by_its_overlay(explain, tmp_path):
    before = (tmp_path / "wide.png").read_bytes()
    with pytest.raises(JcnnError, match="another folder"):
        explain("wide.png", "--method=gradcam", out=".")
    assert (tmp_path / "wide.png").read_bytes() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--class=rde"], "Did you mean red"),
        (["--regions=none.png"], "no mask file"),
        (["--method=lime", "--curves"], "come from ace"),
        (["--method=lime", "--regions=pixels"], "at most 1,024"),
        (["--at=500,3"], "outside"),
        (["--at=middle"], "no pixel"),
        (["--over-data"], "--class"),
    ],
)
def test_bad_options_write_nothing(explain, tmp_path, words, message):
    with pytest.raises(JcnnError, match=message):
        explain("wide.png", *words)
    assert not (tmp_path / "maps").exists()
