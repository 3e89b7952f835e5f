import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import softmax

import jcnn
from jcnn.device import choose_device
from jcnn.errors import DataError
from jcnn.evaluation.metrics import calibration_error
from jcnn.evaluation.predict import classify
from jcnn.training.temperature import fit_temperature
from tests import toy
from tests.folders import turned_exif


def fresh(count, backdrop=None):
    rng = np.random.default_rng(5)
    return [toy.picture(s, backdrop or s, rng)[0] for s in ("cross", "disc") * (count // 2)]


@pytest.mark.parametrize("true", [0.2, 1, 8])
def test_the_temperature_undoes_over_and_underconfidence(true):
    rng = np.random.default_rng(0)
    honest = rng.normal(0, 2, (3000, 4))
    targets = np.eye(4, dtype=bool)[(honest + rng.gumbel(size=honest.shape)).argmax(1)]
    found = fit_temperature(honest * true, targets, multilabel=False)
    assert found == pytest.approx(true, rel=0.1)
    said = softmax(honest * true / found, 1)
    assert calibration_error(said.max(1), targets[np.arange(3000), said.argmax(1)]) < 0.03


def test_twenty_right_answers_promise_no_certainty():
    logits = np.eye(2).repeat(10, 0) * 40
    temperature = fit_temperature(logits, logits > 0, multilabel=False)
    assert softmax(logits / temperature, 1).max() == pytest.approx(21 / 22, abs=0.002)


def test_calibration_changes_no_answer(trained, calibrated):
    before, after = (jcnn.predict(model, fresh(40)) for model in (trained.guided, calibrated))
    assert before["label"].equals(after["label"])
    assert after["confidence"].tolist() == after.filter(like="p_").max(axis=1).tolist()


def test_strange_pictures_are_marked_and_the_models_own_kind_is_not(calibrated):
    noise = np.random.default_rng(0).integers(256, size=(40, 32, 32, 3), dtype=np.uint8)
    own, strange = (classify(calibrated, choose_device("cpu"), one) for one in (fresh(100), noise))
    assert own.table()["unfamiliar"].mean() <= 0.05
    assert strange.table()["unfamiliar"].all()
    assert not any("drifted" in remark for remark in own.remarks())
    assert "drifted" in strange.remarks()[-1]


def test_a_model_that_was_never_calibrated_claims_nothing(trained):
    found = classify(trained.guided, choose_device("cpu"), fresh(2))
    assert found.table()["unfamiliar"].isna().all()
    assert "cannot tell" in found.remarks()[0]


def test_an_image_gets_one_answer_in_any_form(calibrated, tmp_path):
    picture = fresh(2)[1]
    picture.save(path := tmp_path / "disc.png")
    pixels = np.array(picture)
    planes = torch.from_numpy(pixels).permute(2, 0, 1) / 255
    forms = [
        path,
        str(path),
        tmp_path,
        picture,
        pixels,
        pixels / 255,
        pixels[None],
        planes,
        [picture],
    ]
    tables = [jcnn.predict(calibrated, form) for form in forms]
    assert {(len(table), table["p_disc"][0]) for table in tables} == {(1, tables[0]["p_disc"][0])}
    with pytest.raises(DataError, match="not normalised"):
        jcnn.predict(calibrated, planes - 0.5)


def test_a_turned_photo_is_explained_upright_from_its_file_and_from_memory(calibrated, tmp_path):
    fresh(2)[0].resize((96, 48)).save(path := tmp_path / "phone.jpg", exif=turned_exif(6))
    maps = [calibrated.explain(image, "gradcam") for image in (path, Image.open(path))]
    assert maps[0].shape == maps[1].shape == (96, 48)


def test_an_open_jpeg_is_left_at_its_own_size(calibrated, tmp_path):
    fresh(2)[0].resize((512, 512)).save(tmp_path / "large.jpg")
    with Image.open(tmp_path / "large.jpg") as picture:
        assert calibrated.predict(picture)["label"][0] == "cross"
        assert picture.size == (512, 512)
