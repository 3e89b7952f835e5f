import json

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import jcnn
from jcnn.data import images
from jcnn.models.classifier import Classifier
from jcnn.service.export import CODE, export_onnx
from tests import toy


@pytest.fixture(params=["trained", "two stages", "two looks"])
def model(request, trained, calibrated, tmp_path_factory):
    if request.param == "two looks":
        frozen, folder = request.getfixturevalue("frozen"), tmp_path_factory.mktemp("looks")
        return toy.calibrated(frozen.guided, frozen.dataset, folder, **frozen.changes)
    if request.param == "trained":
        return calibrated
    torch.manual_seed(0)
    return Classifier(trained.guided.spec.model_copy(update={"stages": (-2, -1)})).eval()


def test_the_onnx_file_answers_as_predict_does(biased, model, tmp_path):
    export_onnx(model, tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    facts = session.get_modelmeta().custom_metadata_map
    classes = json.loads(facts["classes"])
    exec(facts["preprocessing_code"], described := {})

    paths = sorted(biased.folder.glob("images/*/*7.png"))
    Image.fromarray(np.indices((32, 32))[0].astype(np.uint8) % 2 * 255).save(tmp_path / "bars.png")
    paths.append(tmp_path / "bars.png")
    batch = np.concatenate(list(map(described["prepare"], paths)))
    probabilities, answers, confidence, *unfamiliar = session.run(None, {"images": batch})
    table = jcnn.predict(model, paths)
    assert [classes[index] for index in answers.argmax(1)] == table["label"].tolist()
    np.testing.assert_allclose(probabilities, table.filter(like="p_"), atol=0.03)  # It may be bf16.
    np.testing.assert_allclose(confidence, table["confidence"], atol=0.03)
    assert len(unfamiliar) == (model.spec.familiar is not None)
    for marks in unfamiliar:
        assert marks.tolist() == table["unfamiliar"].tolist()
        assert (marks[0], marks[-1]) == (False, True)

    opened = jcnn.open_model(tmp_path / "model.onnx")
    assert (opened.classes, opened.preprocessing.resize) == (classes, "fit")
    np.testing.assert_allclose(opened(torch.from_numpy(batch)).softmax(1), probabilities, atol=1e-5)


@pytest.mark.parametrize("turn", range(1, 9))
@pytest.mark.parametrize("kind", ["RGB.jpg", "L.jpg", "RGBA.png", "P.png"])
def test_the_files_own_code_prepares_large_pictures_as_jcnn_does(tmp_path, kind, turn):
    noise = np.random.default_rng(0).integers(256, size=(301, 517, 4), dtype=np.uint8)
    (exif := Image.Exif())[274] = turn
    picture = Image.fromarray(noise).convert("RGB" if kind == "P.png" else "RGBA")
    picture.convert(kind.partition(".")[0]).save(path := tmp_path / kind, exif=exif)
    exec(CODE.format(32, 48), described := {})
    pixels = (255 * described["prepare"](path)[0]).round().transpose(1, 2, 0)
    np.testing.assert_array_equal(pixels, images.decode(path, (32, 48))[None])
