import shutil

import pytest

from jcnn.errors import JcnnError
from jcnn.planning import cost
from tests import toy
from tests.test_large_data import run


def test_the_disk_that_is_announced_is_about_what_a_run_takes(frozen, tmp_path):
    plan = run(toy.write(tmp_path, inked=True), frozen.changes).plan
    used = sum(path.stat().st_size for path in tmp_path.glob("cache/features/**/*.safetensors"))
    assert 0.6 < cost.estimate(plan, toy.dataset(tmp_path)).bytes / used < 1.7


def test_a_backbone_whose_buffers_hold_indices_is_timed(biased):
    plan = toy.plan(biased.dataset, model__backbone="tiny_vit_5m_224", data__size=64)
    assert cost.estimate(plan, biased.dataset).seconds > cost.START_UP_SECONDS


def test_more_steps_take_longer_and_a_full_disk_stops_the_run(biased, monkeypatch, capsys):
    short, long = (toy.plan(biased.dataset, train__steps=steps) for steps in (10, 1_000_000))
    assert (
        cost.estimate(long, biased.dataset).seconds
        > 10 * cost.estimate(short, biased.dataset).seconds
    )
    cost.announce(short, biased.dataset)
    assert "this run takes about" in capsys.readouterr().out
    full = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    with pytest.raises(JcnnError, match=r"which has 0\.0 GB free"):
        cost.announce(short, biased.dataset)
