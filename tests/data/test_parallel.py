import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from jcnn.data.parallel import Budget, in_processes


def test_costs_at_work_never_exceed_the_budget_and_a_larger_one_runs_alone():
    budget, working, peaks = Budget(10), [], []

    def work(cost):
        with budget.taking(cost):
            working.append(cost)
            peaks.append(list(working))
            time.sleep(0.01)
            working.remove(cost)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [4, 4, 7, 99, 3, 7, 4, 4]))
    assert all(sum(costs) <= 10 or costs == [99] for costs in peaks)
    assert max(map(len, peaks)) > 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_many_jobs_run_in_other_processes_and_come_back_in_order():
    numbers, workers = zip(*in_processes(lambda n: (n, os.getpid()), range(1001)), strict=True)
    assert numbers == tuple(range(1001))
    assert os.getpid() not in workers
