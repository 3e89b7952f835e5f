import numpy as np
import pytest
import torch

from jcnn.data import selection, swap
from jcnn.data.batches import Batches, Sampler
from jcnn.data.evidence import Evidence
from jcnn.data.loader import Loader
from jcnn.device import choose_device
from jcnn.errors import SettingsError
from tests import toy


def test_a_sampler_balances_cells_and_shows_every_row():
    rare = np.arange(10) < 2
    dealt = Sampler(np.arange(10), rare, np.where(rare, 4, 1), np.random.default_rng(0)).deal(16)
    assert np.bincount(dealt).tolist() == [4, 4] + [1] * 8


def swapping(dataset, evidence, **options):
    rows = selection.split_rows(dataset, "train")
    loader = Loader(dataset, evidence, choose_device("cpu"))
    batches = Batches(loader=loader, rows=rows, seed=0, sources=rows, **options)
    return next(batches.shuffled(400, balance=True))


def test_after_a_swap_the_background_says_nothing_about_the_class(biased):
    batch = swapping(biased.dataset, biased.evidence)
    red = batch.images[:, 0, 0, 0] > batch.images[:, 2, 0, 0]
    assert (red == batch.targets[:, 1]).float().mean().item() == pytest.approx(0.5, abs=0.08)
    assert batch.images.amin(1, keepdim=True)[batch.masks].mean() > 0.8  # Still the white shape.


def test_an_unsure_estimate_is_no_background_source_and_keeps_the_widest_margin(biased, tmp_path):
    """The estimates of every other image miss the shape, which a swap must not lose or spread."""
    unsure = np.arange(0, len(biased.dataset), 2)
    biased.evidence.save(tmp_path / "masks")
    evidence = Evidence.load(tmp_path / "masks")
    corner = np.zeros((len(unsure), 1, *biased.dataset.size), bool)
    corner[..., 0, 0] = True
    evidence.set_masks(unsure, corner)
    evidence.confidence[unsure] = 0
    batch = swapping(biased.dataset, evidence, margins=(0.0, 1.5))
    missed = batch.masks.sum((1, 2, 3)) == 1
    assert (batch.images[missed].amin(1) > 0.9).sum((1, 2)).min() > 100

    batch = swapping(biased.dataset, evidence)
    missed = batch.masks.sum((1, 2, 3)) == 1
    assert (batch.images[missed].amin(1) > 0.9).sum((1, 2)).max() < 20


@pytest.mark.parametrize("tile", [None, 24])
def test_images_without_evidence_get_a_seam_but_no_evidence(tmp_path, tile):
    dataset = toy.dataset(toy.write(tmp_path, ("disc", "ok"), count=30, masks=30, radius=3))
    evidence = Evidence.empty(len(dataset), 1, dataset.size)
    evidence.set_masks(np.arange(len(dataset)), dataset.masks(range(len(dataset))))
    evidence.summary.no_evidence = ["ok"]
    batch = swapping(dataset, evidence, margins=(0.15, 0.2), tile=tile)
    ok = batch.targets[:, 1]
    assert torch.equal(batch.images.amin(1).amax((1, 2)) > 0.9, ~ok)
    assert not batch.masks[ok].any()
    redder = batch.images[:, 0] > batch.images[:, 1]
    seam = redder.any((1, 2)) & ~redder.all((1, 2))
    on_green = ~redder[:, [0, -1], [0, -1]].all(1)
    assert seam[ok & on_green].all()


def test_images_without_evidence_stay_whole_as_often_as_undrawn_ones(tmp_path):
    dataset = toy.dataset(toy.write(tmp_path, ("disc", "ok"), count=30, masks=5, radius=3))
    evidence = Evidence.empty(len(dataset), 1, dataset.size)
    evidence.set_masks(np.arange(len(dataset)), dataset.masks(range(len(dataset))))
    evidence.summary.no_evidence = ["ok"]
    batch = swapping(dataset, evidence, margins=(0.15, 0.2))
    redder = batch.images[:, 0] > batch.images[:, 1]
    seam, ok = (
        (redder.any((1, 2)) & (batch.images[:, 1] > 1.5 * batch.images[:, 0]).any((1, 2))).float(),
        batch.targets[:, 1],
    )
    assert 0 < seam[ok].mean().item() == pytest.approx(seam[~ok].mean().item(), abs=0.08)


def test_selections_nest_keep_the_classes_even_and_lose_no_masks(biased):
    def rows(pick, **changes):
        return set(pick(biased.dataset, toy.settings(biased.folder, **changes)))

    few, more = (rows(selection.training_rows, data__train_size=size) for size in (20, 60))
    assert rows(selection.mask_rows, data__mask_count=4) < rows(selection.mask_rows) < few < more
    assert biased.dataset.targets[list(few)].sum(0).tolist() == [10, 10]
    with pytest.raises(SettingsError, match="mask_count is 9, but there are 8"):
        rows(selection.mask_rows, data__mask_count=9)


@pytest.mark.parametrize("room", [0, 10**9])
def test_a_background_is_the_same_whether_remembered_or_not(biased, monkeypatch, room):
    monkeypatch.setattr("jcnn.data.loader.BACKGROUND_BYTES", room)
    loader = Loader(biased.dataset, biased.evidence, choose_device("cpu"))
    loader.backgrounds(np.array([3, 5]))
    rows = np.array([5, 1, 5, 3])
    expected = swap.erase(loader.scenes(rows))
    assert torch.allclose(loader.backgrounds(rows), expected, atol=0.51 / 255)
