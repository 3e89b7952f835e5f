from dataclasses import replace
from types import SimpleNamespace

import pytest

from jcnn.data.dataset import Dataset
from jcnn.training import resume
from jcnn.training.loop import Trainer
from jcnn.training.train import train
from tests import toy
from tests.training.test_train import same_weights


@pytest.fixture
def cut_short(biased, tmp_path, monkeypatch):
    """A plan whose run was interrupted in its eighth step, between two validations."""
    monkeypatch.setattr(resume, "FEWEST_SECONDS", 0)
    monkeypatch.setattr(resume, "WORK_A_SAVE", 0)
    plan, step = toy.plan(biased.dataset, train__steps=18).guided, Trainer.step
    data = Dataset(biased.folder / "dataset", tmp_path)

    def interrupted(trainer, batch):
        if trainer.done == 7:
            raise KeyboardInterrupt
        return step(trainer, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train(plan, data, biased.evidence)
    return SimpleNamespace(plan=plan, data=data)


def test_a_resumed_run_equals_an_unbroken_one(biased, cut_short, tmp_path, capsys):
    resumed = train(cut_short.plan, cut_short.data, biased.evidence)
    assert "at step 7" in capsys.readouterr().out
    assert not list(tmp_path.rglob("*.pt"))
    unbroken = train(cut_short.plan, cut_short.data, biased.evidence)
    assert same_weights(resumed, unbroken)
    assert resumed.spec == unbroken.spec


def test_other_settings_masks_or_code_and_damaged_files_start_afresh(
    biased, cut_short, tmp_path, capsys
):
    plan, data, masks = cut_short.plan, cut_short.data, biased.evidence
    train(toy.plan(biased.dataset, train__steps=18, alpha=2).guided, data, masks)
    train(plan, data, masks.without_estimates())
    train(plan, data, replace(masks, confidence=masks.confidence / 2))
    newer = plan.origin.model_copy(update={"code": "newer"})
    train(plan.model_copy(update={"origin": newer}), data, masks)
    (state,) = tmp_path.rglob("*.pt")
    state.write_bytes(state.read_bytes()[:1000])
    train(plan, data, masks)
    assert "Resuming" not in capsys.readouterr().out
