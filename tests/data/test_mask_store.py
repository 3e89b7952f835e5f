import numpy as np
import pytest

from jcnn.data import mask_store
from jcnn.data.mask_store import MaskStore


@pytest.mark.parametrize("in_memory", [1, 10**6])
def test_masks_come_back_as_last_written_also_after_saving(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(mask_store, "MOST_BYTES_IN_MEMORY", in_memory)
    rng, store, rows = np.random.default_rng(0), MaskStore(6, 3, (5, 13)), np.arange(6)
    expected = np.zeros((6, 3, 5, 13), bool)
    for some in (rows[:4], rows[::-2]):
        shape = len(some), 3
        store[some] = expected[some] = (rng.random((*shape, 5, 13)) < 0.3) & (
            rng.random((*shape, 1, 1)) < 0.6
        )
    store.save(tmp_path)
    for one in (store, MaskStore.load(tmp_path)):
        assert np.array_equal(one[rows], expected)
        assert np.array_equal(one.filled, expected.any((2, 3)))
        assert one.digest() == store.digest()


def test_a_million_images_with_eighty_labels_take_room_only_for_what_is_drawn(tmp_path):
    store, masks = MaskStore(10**6, 81, (256, 320)), np.zeros((1, 81, 256, 320), bool)
    masks[0, 7, 50:150, 80:200] = True
    store[np.array([999_999])] = masks
    store.save(tmp_path)
    assert (tmp_path / mask_store.CONTENT).stat().st_size < 200
