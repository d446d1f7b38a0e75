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


@pytest.mark.parametrize("name", [name for name in spaces_of("gpu") if name != "wfq-teams"])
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


def test_jobs_of_trials_bring_the_caps_even_if_the_log_calls_them_not_elastic(scenario):
    count = len(scenario.workload)
    trials = scenario.workload.with_columns(elastic=np.zeros(count, bool), gpu_trials=np.full(count, 2))
    assert list(make_space("wfq-heuristic", scenario.with_jobs(trials), {}).dials) == ["min_efficiency", "relax_step"]


def test_each_team_gets_a_searched_weight_and_the_share_that_params_guarantee(scenario):
    teams = Scenario(simcore.build_workload({"synthetic": "gangs", "limit": 50}, {"gpus": 8}), {"gpus": 8})
    space = make_space("wfq-teams", teams, {"min_share_team1": 0.25})
    policy = teams.policy(space.decode([1.0] + [0.0] * (space.dimensions - 1)))
    assert sorted(team.weight for team in policy.teams.values()) == [0.01, 0.01, 0.01, 1]
    assert {name: team.min_share for name, team in policy.teams.items() if team.min_share} == {"team1": 0.25}
    with pytest.raises(simcore.InputError, match="two teams or more"):
        make_space("wfq-teams", scenario, {})
