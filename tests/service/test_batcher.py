import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
import torch

from jcnn.device import choose_device
from jcnn.service.batcher import Batcher


def test_requests_that_wait_share_a_pass_and_each_gets_its_own_answers(biased, calibrated):
    batcher, passes = Batcher(lambda: calibrated, choose_device("cpu")), []
    requests = [biased.dataset.images(rows) for rows in ([0], [200, 1, 201], [202, 2])]
    alone = [batcher.assess(pixels) for pixels in requests]
    batcher.thread.submit((free := Event()).wait)
    hook = calibrated.head.register_forward_hook(lambda _, given, __: passes.append(len(given[0])))
    with hook, ThreadPoolExecutor(3) as clients:
        together = clients.map(batcher.assess, requests)
        while len(batcher._waiting) < 3:
            time.sleep(0.01)
        free.set()
        for one, other in zip(together, alone, strict=True):
            torch.testing.assert_close(one.probabilities, other.probabilities, atol=0.02, rtol=0)
    assert passes == [6]


def test_a_fault_reaches_its_request_and_the_next_is_answered(biased, calibrated):
    batcher = Batcher(lambda: calibrated, choose_device("cpu"))
    with pytest.raises(RuntimeError):
        batcher.assess(np.zeros((1, 32, 32, 2), np.uint8))
    assert batcher.assess(biased.dataset.images([0])).answers.tolist() == [[True, False]]
