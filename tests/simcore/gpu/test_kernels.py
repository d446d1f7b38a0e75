"""Every GPU kernel against its naive twin, on seeded random cases."""

import numpy as np
import pandas as pd
import pytest

import simcore
from simcore.gpu.wfq.rules import rules_of
from simcore.inputs.limits import UNLIMITED
from simcore.model.scenario import Scenario
from tests.simcore.gpu import naive


def random_curves(rng):
    superlinear = rng.random() < 0.2
    return {
        name: np.cumsum([1, *rng.uniform(0.01, 1.6 if superlinear else 1, rng.integers(1, 9))]).tolist()
        for name in "abc"
    }


def random_case(rng, ties, estimates):
    count, curves = int(rng.integers(2, 30)), random_curves(rng)
    gaps = rng.exponential(rng.choice([2, 20, 100]), count) * (rng.random(count) < 0.7)
    size = rng.lognormal(4, 1.2, count)
    table = pd.DataFrame(
        {
            "submit": np.cumsum(np.round(gaps, -1) if ties else gaps),
            "size": np.ceil(size / 20) * 20 if ties else size,
            "max_gpus": rng.choice([1, 1, 2, 4, 7, 12], count),
            "model": rng.choice([None] if ties and rng.random() < 0.5 else [*curves, None], count),
        }
    )
    table["submit"] -= table["submit"][0]
    table["size_estimate"] = table["size"] * (rng.uniform(0.2, 1.8, count) if estimates else 1)
    points = [(name, g, speedup) for name, curve in curves.items() for g, speedup in enumerate(curve, 1)]
    workload = simcore.read_workload(table, curves=pd.DataFrame(points, columns=["model", "gpus", "speedup"]))
    jobs = [
        naive.Job(row.Index, row.submit, row.size, row.size_estimate, row.max_gpus, curves.get(row.model))
        for row in table.itertuples()
    ]
    return workload, jobs


def random_policy(rng, name):
    if name == "themis":
        return {"policy": name, "lease_s": rng.uniform(30, 200)}
    if name != "wfq":
        return {"policy": name}
    queues = rng.integers(1, 5)
    return {
        "policy": name,
        "thresholds": np.sort(rng.lognormal(4, 1, queues - 1)).tolist(),
        "weights": (rng.integers(1, 4, queues) if rng.random() < 0.3 else rng.lognormal(0, 2, queues)).tolist(),
        "min_efficiency": rng.choice([0, 1, rng.random(), rng.random()]),
        "relax_step": rng.uniform(0.03, 0.8),
    }


def assert_twins_agree(seed, name, restart=0.0, estimates=False, ties=False):
    rng = np.random.default_rng(seed)
    workload, jobs = random_case(rng, ties, estimates)
    gpus, policy = int(rng.integers(1, 17)), random_policy(rng, name)
    scenario = Scenario(workload, {"gpus": gpus, "restart_s": restart})
    replay = scenario.simulator.replay(scenario.policy(policy), True, UNLIMITED)
    found = replay.start, replay.end, replay.extra["predicted_end"], replay.extra["preemptions"]
    for what, values, expected in zip(
        ("start", "end", "predicted", "preemptions"), found, naive.simulate(jobs, gpus, restart, policy)
    ):
        np.testing.assert_allclose(values, expected, rtol=1e-7, atol=1e-4, err_msg=f"{what}, seed {seed}, {policy}")
    unpredicted = scenario.simulator.replay(scenario.policy(policy), False, UNLIMITED)
    np.testing.assert_array_equal(unpredicted.end, replay.end)


@pytest.mark.parametrize("name", naive.RULES)
@pytest.mark.parametrize(("restart", "estimates"), [(0, False), (7.5, False), (0, True), (7.5, True)])
def test_kernel_equals_twin(name, restart, estimates):
    for seed in range(60 if name == "wfq" else 12):
        assert_twins_agree(seed, name, restart, estimates)


@pytest.mark.parametrize("name", ["wfq", "fifo", "fair_share"])
def test_kernel_equals_twin_when_events_coincide(name):
    for seed in range(150 if name == "wfq" else 20):
        assert_twins_agree(seed, name, restart=10.0 * (seed % 3 == 0), ties=True)


@pytest.mark.parametrize("restart", [0, 7.5])
def test_a_themis_playout_is_the_replay_of_the_jobs_so_far(restart):
    """The replay ranks every job, and the playout only those near the margin. Bursts of like jobs tie there."""
    for seed in range(12):
        rng, count = np.random.default_rng(seed), 120
        table = pd.DataFrame(
            {
                "submit": np.cumsum(rng.exponential(50, count) * (rng.random(count) < 0.3)),
                "size": rng.choice([400.0, 3000.0], count) if seed % 2 else rng.lognormal(7, 1, count),
                "max_gpus": rng.choice([1, 1, 2, 8], count),
            }
        )
        cluster, policy = {"gpus": int(rng.integers(8, 100)), "restart_s": restart}, random_policy(rng, "themis")
        scenario = Scenario(simcore.read_workload(table), cluster)
        predicted = scenario.simulator.replay(scenario.policy(policy), True, UNLIMITED).extra["predicted_end"]
        for job in range(9, count, 10):
            so_far = scenario.with_jobs(scenario.workload.take(slice(job + 1)))
            assert predicted[job] == pytest.approx(so_far.replay(so_far.policy(policy), []).end[job], rel=1e-12), seed


def test_cap_levels_are_the_distinct_ones_that_relaxing_reaches():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        workload, jobs = random_case(rng, ties=False, estimates=False)
        scenario = Scenario(workload, {"gpus": 16})
        policy, problem = scenario.policy(random_policy(rng, "wfq")), scenario.simulator._problem
        level, expected = policy.min_efficiency, []
        while not expected or expected[-1] != tuple(job.max_gpus for job in jobs):
            expected.append(tuple(naive.efficiency_cap(job, level) for job in jobs))
            level -= policy.relax_step
        caps = np.minimum(rules_of(problem, policy).caps[:, problem.jobs["model"]], problem.jobs["width"])
        assert list(map(tuple, caps)) == list(dict.fromkeys(expected))


def test_a_tiny_relax_step_ends_and_acts_like_a_small_one():
    workload, _ = random_case(np.random.default_rng(3), ties=False, estimates=False)
    policies = [{"policy": "wfq", "min_efficiency": 1, "relax_step": step} for step in (1e-300, 2e-5)]
    values = simcore.evaluate(workload, {"gpus": 16}, policies, ["jct.avg"])
    assert values["jct.avg"][0] == values["jct.avg"][1]
