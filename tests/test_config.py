import pytest
import yaml

from jcnn import config, layout
from jcnn.errors import SettingsError


def test_defaults_come_from_params_yaml():
    settings = config.load()
    assert (settings.method, settings.alpha, settings.data.mask_count) == ("jcnn-c", 1.0, None)


def test_values_as_dvc_writes_them_get_their_types(tmp_path):
    (params := tmp_path / "params.yaml").write_text("alpha: 1\ntrain:\n  learning_rate: 2e-05\n")
    flat = config.load(params).flat()
    assert (repr(flat["alpha"]), flat["train.learning_rate"]) == ("1.0", 2e-5)


@pytest.mark.parametrize("typed", ["1,3", "1, 3", [1, 3], ["1", "3"]])
def test_foreground_takes_every_spelling_of_a_list(typed):
    assert config.load(overrides={"data.foreground": typed}).data.foreground == ["1", "3"]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("alhpa", 1, "Did you mean alpha"),
        ("epochs", 3, "Did you mean train.epochs"),
        ("data.mask_cont", 3, "Did you mean data.mask_count"),
        ("method", "jcnn_c", "Did you mean jcnn-c"),
        ("alpha", -1, "alpha is -1, but should be greater than or equal to 0"),
        ("alpha", float("nan"), "alpha is nan"),
        ("alpha", True, "alpha is True"),
        ("train.epochs", "many", "'auto', or a valid integer"),
        ("data.folders", "patient/label", "The roles are label, split, unit"),
        ("data.columns", "dx", "such as data.columns.image"),
        ("data.columns.units", "id", "Did you mean data.columns.unit"),
        ("data.columns.split", ["a"], r"data.columns.split is \['a'\]"),
        ("tracking.model", "team/skin", "without / : @"),
        ("tracking.model", "skin@2", "without / : @"),
        ("data.test_share", 0.95, "add up to less than 1"),
    ],
)
def test_a_wrong_setting_is_named_with_its_fix(key, value, message):
    with pytest.raises(SettingsError, match=message):
        config.load(overrides={key: value})


@pytest.mark.parametrize("text", ["", "alpha: [1", "- 1", "alpha: 1\n\tseed: 2"])
def test_a_broken_file_is_named(tmp_path, text):
    (params := tmp_path / "params.yaml").write_text(text)
    with pytest.raises(SettingsError, match=r"params\.yaml"):
        config.load(params)


def test_auto_may_be_written_in_capitals():
    overrides = {"data.foreground": "AUTO", "data.columns": {"unit": "Auto"}, "train.steps": "Auto"}
    assert config.load(overrides=overrides) == config.load()


def test_a_class_may_be_called_no(tmp_path):
    (params := tmp_path / "params.yaml").write_text("data:\n  no_evidence: [no]\n")
    assert config.load(params).data.no_evidence == ["no"]


def test_every_setting_reruns_a_stage_that_does_real_work():
    stages = yaml.safe_load((layout.template() / "dvc.yaml").read_text())["stages"]
    workers = ("convert", "plan")
    listed = {key for name in workers for key in stages[name]["params"]}
    listed |= {"card", "tracking", "promotion", "study"}  # These change no model.
    assert [key for key in config.load().flat() if not {key, key.split(".")[0]} & listed] == []
