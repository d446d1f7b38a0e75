import numpy as np
import pytest

import simcore
from search.spaces.gpu import variation_thresholds
from search.spaces.registry import make_space, spaces_of
from simcore.model.scenario import Scenario


@pytest.fixture(scope="module")
def scenario():
    return Scenario(simcore.build_workload({"synthetic": {"kind": "gpu", "jobs": 300}}, {"gpus": 16}), {"gpus": 16})


def test_thresholds_equal_a_plain_walk():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        sizes, most = np.sort(rng.lognormal(5, 2, 80)), rng.uniform(0.2, 4)
        expected, queue = [], []
        for size in sizes:
            if queue and np.var([*queue, size]) / np.mean([*queue, size]) ** 2 > most:
                expected.append(queue[-1])
                queue = []
            queue.append(size)
        assert variation_thresholds(sizes, most, queues=6) == expected[:5]


@pytest.mark.parametrize("name", spaces_of("gpu"))
def test_every_point_is_a_policy_and_queue_counts_vary(scenario, name):
    space = make_space(name, scenario, {})
    policies = [
        scenario.policy(space.decode(point)) for point in np.random.default_rng(0).random((400, space.dimensions))
    ]
    assert {len(policy.weights) for policy in policies} >= {2, 3, 4, 5}


def test_parameters_can_be_pinned_or_narrowed(scenario):
    space = make_space("wfq-heuristic", scenario, {"W": -1, "T": 1, "min_efficiency": [0.5, 0.6]})
    low, high = space.decode([0, 0]), space.decode([1, 1])
    assert (space.dimensions, low["min_efficiency"], high["min_efficiency"]) == (2, 0.5, 0.6)
    np.testing.assert_allclose(np.diff(np.log(low["weights"])), 1, rtol=1e-3)
