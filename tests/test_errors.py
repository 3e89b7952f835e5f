from pathlib import Path

import numpy as np
import pytest
import torch

from jcnn.errors import exit_on_error


@pytest.mark.parametrize("allocate", [torch.empty, np.empty, bytearray])
def test_each_librarys_lack_of_memory_becomes_advice(allocate):
    with pytest.raises(SystemExit, match=r"Out of memory.*train\.batch_size"), exit_on_error():
        allocate(2**55)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_becomes_advice():
    with pytest.raises(SystemExit, match="The disk is full"), exit_on_error():
        Path("/dev/full").write_text("more")


def test_a_bug_keeps_its_traceback():
    with pytest.raises(ZeroDivisionError), exit_on_error():
        print(1 / 0)
