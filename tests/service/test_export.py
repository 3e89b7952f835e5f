import json

import numpy as np
import onnxruntime
import pytest
import torch

import jcnn
from jcnn.data import images
from jcnn.models.classifier import Classifier
from jcnn.service.export import export_onnx


@pytest.fixture(params=["trained", "two stages", "two looks"])
def model(request, twins):
    if request.param == "two looks":
        return request.getfixturevalue("frozen").guided
    if request.param == "trained":
        return twins.guided
    torch.manual_seed(0)
    return Classifier(twins.guided.spec.model_copy(update={"stages": (-2, -1)})).eval()


def test_the_onnx_file_answers_as_predict_does(biased, model, tmp_path):
    export_onnx(model, tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    facts = session.get_modelmeta().custom_metadata_map
    classes, size = json.loads(facts["classes"]), json.loads(facts["size"])

    paths = sorted(biased.folder.glob("images/*/*7.png"))
    pixels = np.stack([images.decode(path, size)[None] for path in paths])
    batch = pixels.transpose(0, 3, 1, 2).astype(np.float32) / 255
    probabilities, answers = session.run(None, {"images": batch})
    table = jcnn.predict(model, paths)
    assert [classes[index] for index in answers.argmax(1)] == table["label"].tolist()
    np.testing.assert_allclose(probabilities, table.filter(like="p_"), atol=0.03)  # It may be bf16.

    opened = jcnn.open_model(tmp_path / "model.onnx")
    assert (opened.classes, opened.preprocessing.resize) == (classes, "fit")
    np.testing.assert_allclose(opened(torch.from_numpy(batch)).softmax(1), probabilities, atol=1e-5)
