from dataclasses import replace

import pytest

from jcnn.training import resume
from jcnn.training.loop import Trainer
from jcnn.training.train import train
from tests import toy
from tests.training.test_train import same_weights


@pytest.fixture
def cut_short(biased, tmp_path, monkeypatch):
    """Settings whose run was interrupted in its eighth step, between two validations."""
    monkeypatch.setattr(resume, "FEWEST_SECONDS", 0)
    monkeypatch.setattr(resume, "WORK_A_SAVE", 0)
    settings, step = toy.settings(biased.folder, train__steps=18), Trainer.step

    def interrupted(trainer, batch):
        if trainer.done == 7:
            raise KeyboardInterrupt
        return step(trainer, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train(settings, biased.dataset, biased.evidence, cache=tmp_path, stamp="code")
    return settings


def test_a_resumed_run_equals_an_unbroken_one(biased, cut_short, tmp_path, capsys):
    resumed = train(cut_short, biased.dataset, biased.evidence, cache=tmp_path, stamp="code")
    assert "at step 7" in capsys.readouterr().out
    unbroken = train(cut_short, biased.dataset, biased.evidence)
    assert same_weights(resumed, unbroken)
    assert resumed.spec == unbroken.spec
    assert not list(tmp_path.rglob("*.pt"))


def test_other_settings_masks_or_code_and_damaged_files_start_afresh(
    biased, cut_short, tmp_path, capsys
):
    data, masks = biased.dataset, biased.evidence
    train(cut_short.model_copy(update={"alpha": 2.0}), data, masks, cache=tmp_path, stamp="code")
    train(cut_short, data, masks.without_estimates(), cache=tmp_path, stamp="code")
    doubted = replace(masks, confidence=masks.confidence / 2)
    train(cut_short, data, doubted, cache=tmp_path, stamp="code")
    train(cut_short, data, masks, cache=tmp_path, stamp="newer code")
    (state,) = tmp_path.rglob("*.pt")
    state.write_bytes(state.read_bytes()[:1000])
    train(cut_short, data, masks, cache=tmp_path, stamp="code")
    assert "Resuming" not in capsys.readouterr().out
