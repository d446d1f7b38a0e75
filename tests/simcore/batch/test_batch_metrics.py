import pandas as pd
import pytest

import simcore

# Under FCFS these run from 0 to 100, 100 to 150, and 200 to 205.
JOBS = pd.DataFrame(
    {
        "submit": [0, 50, 200],
        "runtime": [100, 70, 5],
        "requested_time": [160, 50, 5],
        "nodes": [3, 2, 1],
        "user": ["a", "b", "b"],
        "bb_gb": [10, 0, 0],
        "ssd_gb": [50, 150, 0],
        "power_w": [300, 600, 10],
    }
)
CLUSTER = {"nodes": 4, "bb_gb": 20, "ssd_gb": {100: 0.5, 200: 0.5}, "power_cap_w": 500}


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("wait.sum", 50),
        ("bounded_slowdown.avg", (1 + 2 + 1) / 3),
        ("weighted_wait", 50 * 100 / 405),
        ("user_wait.max", 25),
        ("start_error.max", 60),
        ("utilization", 400 / 800),
        ("bb_utilization", 0.25),
        ("ssd_utilization", (150 * 100 + 300 * 50) / (600 * 200)),
        ("ssd_waste", (250 * 100 + 100 * 50) / (600 * 200)),
        ("cap_success", 0.75),
        ("peak_power", 600),
        ("power_error.max", 0),
        ("makespan", 205),
    ],
)
def test_a_worked_example(metric, expected):
    assert simcore.simulate(simcore.read_workload(JOBS), CLUSTER, "fcfs").metric(metric) == pytest.approx(expected)


def test_the_slowdown_bound_can_be_set():
    schedule = simcore.simulate(simcore.read_workload(JOBS), CLUSTER | {"slowdown_bound_s": "1.25m"}, "fcfs")
    assert schedule.metric("bounded_slowdown.max") == pytest.approx(100 / 75)


def test_jobs_that_cannot_fit_are_counted_by_reason():
    table = pd.DataFrame(
        {"submit": 0, "runtime": 5, "nodes": [5, 1, 3, 2], "bb_gb": [0, 21, 0, 20], "ssd_gb": [0, 0, 101, 200]}
    )
    schedule = simcore.simulate(simcore.read_workload(table), CLUSTER, "easy")
    assert schedule.jobs["job_id"].tolist() == [3]
    assert schedule.dropped == {
        "larger than the cluster": 1,
        "larger than the burst buffer": 1,
        "short of nodes with enough SSD": 1,
    }
    assert schedule.metric("utilization") == 0.5  # over the makespan, since all arrive at once


@pytest.mark.parametrize(
    ("cluster", "metric", "message"),
    [
        ({"nodes": 4}, "bb_utilization", "needs bb_gb in the cluster"),
        ({"nodes": 4}, "user_wait.max", "needs a user column"),
        ({"nodes": 4}, "utilization.avg", "one number"),
        ({"nodes": 4, "ssd_gb": {100: 2, 200: 1}}, "wait.avg", "sum to 4"),
        ({"nodes": "from_log"}, "wait.avg", "does not say how large"),
    ],
)
def test_mistakes(cluster, metric, message):
    with pytest.raises(simcore.InputError, match=message):
        simcore.evaluate(simcore.read_workload(JOBS.drop(columns="user")), cluster, ["easy"], [metric])
