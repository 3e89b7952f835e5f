import pytest

from jcnn import config, layout
from jcnn.errors import SettingsError
from jcnn.project.template import complete_params

SHIPPED = (layout.template() / layout.PARAMS).read_text("utf-8")


def completed(path, text):
    path.write_text(text, "utf-8")
    before = config.load(path)
    complete_params(path)
    assert config.load(path) == before
    return path.read_text("utf-8")


def test_a_complete_file_is_left_to_the_letter(tmp_path):
    text = SHIPPED.replace("seed: 0", "seed   :   0x10    # Ann's")
    assert completed(tmp_path / "params.yaml", text) == text


def test_new_settings_bring_their_comments_and_the_users_stay_where_they_are(tmp_path):
    wanted = (
        SHIPPED.replace("alpha: 1.0 # weight", "# 2 was worse\nalpha: 1e-1 # Ann's weight")
        .replace("data/demo/images #", "~/photos #")
        .replace("\ntracking:", "\n# Ask Bob for a login.\ntracking:")
        .replace("\npromotion:\n", "\npromotion:\n  # Agreed in May.\n")
    )
    older = wanted[: wanted.index("\nstudy:")]
    older = "".join(line for line in older.splitlines(True) if not line.startswith("  processes"))
    assert completed(tmp_path / "params.yaml", older) == wanted


@pytest.mark.parametrize(
    "text",
    [
        '{"seed": 3, "train": {"epochs": 2}}',
        "train.epochs: 2 # few\nmodel: {}\n",
        "data:\n    annotations:\n    - a # one\n    - b\n\n# next\ntrain: {epochs: 2} # few\n",
    ],
)
def test_any_way_of_writing_settings_is_completed(tmp_path, text):
    found = completed(tmp_path / "params.yaml", text)
    tree = config.parse_yaml(found, "params.yaml")
    assert dict(config.flatten(tree)).keys() == config.load().flat().keys()
    assert tree["train"]["epochs"] == 2
    assert all(note in found for note in ("# few", "# one", "# next") if note in text)


def test_a_new_section_within_a_section_keeps_the_blank_line_below_both(tmp_path):
    older = "data:\n  size: 64\n\n# Mine.\nseed: 1\n"
    data, _, rest = completed(tmp_path / "params.yaml", older).partition("\n\n")
    assert "\n  columns: # of the labels files" in data
    assert "mask_kind" in data
    assert rest.startswith("# Mine.\nseed: 1\n")


def test_a_setting_that_is_given_twice_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="duplicate key"):
        completed(tmp_path / "params.yaml", "seed: 1\nseed: 2\n")
