import numpy as np
import pytest

from jcnn.data import cache as caching
from jcnn.data.cache import ArrayCache


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32])
def test_an_array_comes_back_in_another_instance(tmp_path, dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype).T
    ArrayCache(tmp_path).add([("a", array), ("empty", array[:0])])
    again = ArrayCache(tmp_path)
    assert again["a"].dtype == dtype
    assert np.array_equal(again["a"], array)
    assert again["empty"].shape == (0, 3, 2)
    assert "b" not in again


def test_arrays_stream_into_shards_that_are_never_rewritten(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "SHARD_BYTES", 16)
    first, second = ArrayCache(tmp_path), ArrayCache(tmp_path)
    first.add((str(i), np.full(8, i, np.uint8)) for i in range(5))
    shards = {path: path.read_bytes() for path in tmp_path.iterdir()}
    second.add((str(i), np.full(8, i, np.uint8)) for i in range(3, 7))
    assert len(shards) == 3
    assert all(path.read_bytes() == content for path, content in shards.items())
    assert [ArrayCache(tmp_path)[str(i)][0] for i in range(7)] == list(range(7))


def test_a_cut_off_shard_counts_as_missing(tmp_path):
    ArrayCache(tmp_path).add([("a", np.ones(100))])
    [shard] = tmp_path.iterdir()
    shard.write_bytes(shard.read_bytes()[:-9])
    assert "a" not in ArrayCache(tmp_path)
