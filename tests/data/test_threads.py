import time
from concurrent.futures import ThreadPoolExecutor

from jcnn.data.threads import Budget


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
