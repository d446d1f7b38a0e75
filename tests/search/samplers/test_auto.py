import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

import simcore
from search.samplers.auto.leads import lead_over
from search.samplers.auto.surrogate import Surrogate
from search.samplers.auto.tailored import Tailored, first_guess, surprise, tuned
from simcore.model.scenario import Scenario
from tests.support import experiment, run_on_threads


def test_the_surrogate_equals_the_textbook_formula():
    rng = np.random.default_rng(0)
    known, targets, new = rng.random((12, 3)), rng.random((12, 2)), rng.random((5, 3))

    def matern(one, other):
        scaled = 3**0.5 * cdist(one, other) / (1.5 * np.median(cdist(known, known)))
        return (1 + scaled) * np.exp(-scaled)

    weights = np.linalg.solve(matern(known, known) + 0.01 * np.eye(12), targets - targets.mean(axis=0))
    mean = Surrogate(known, targets, (1.5, 0.01)).predict(new)[0]
    assert mean == pytest.approx(targets.mean(axis=0) + matern(new, known) @ weights)


def test_the_tailored_surrogate_equals_the_textbook_and_finds_what_matters():
    rng = np.random.default_rng(0)
    known, new, settings = rng.random((40, 3)), rng.random((5, 3)), np.array([-1, 0, 0.5, -4])
    target = np.sin(4 * known[:, 0])

    def matern(one, other):
        scaled = 3**0.5 * cdist(one / np.exp(settings[:3]), other / np.exp(settings[:3]))
        return (1 + scaled) * np.exp(-scaled)

    weights = np.linalg.solve(matern(known, known) + np.exp(-4) * np.eye(40), target - target.mean())
    mean = Tailored(known, target[:, None], settings[None]).mean(new)[:, 0]
    assert mean == pytest.approx(target.mean() + matern(new, known) @ weights)
    slope = approx_fprime(settings, lambda at: surprise(at, known, target)[0], 1e-6)
    assert surprise(settings, known, target)[1] == pytest.approx(slope, abs=1e-2)
    lengths = tuned(first_guess(3), known, target, 30)[:3]
    assert lengths[0] + 2 < lengths[1:].min()


@pytest.mark.parametrize("objectives", [2, 3])
def test_leads_equal_their_definition(objectives):
    rng = np.random.default_rng(0)
    for size in (1, 5, 120):  # the last is enough for the shortcut in a plane
        points, front = rng.random((200, objectives)).round(2), rng.dirichlet(np.ones(objectives), size).round(2)
        expected = [min(max(member - point) for member in front) for point in points]
        assert lead_over(points, front) == pytest.approx(expected)


def test_it_starts_with_fifo_and_never_tries_an_equivalent_policy(tmp_path):
    evaluations, settings = run_on_threads(tmp_path, budget=200).evaluations(), experiment()
    scenario = Scenario(simcore.build_workload(settings["workload"], settings["cluster"]), settings["cluster"])
    signatures = [scenario.simulator.signature(scenario.policy(policy)) for policy in ["fifo", *evaluations["policy"]]]
    assert signatures[0] == signatures[1]
    assert len(set(signatures)) == 200


def test_it_keeps_to_narrowed_parameters(tmp_path):
    searches = {
        "caps": {"params": {"min_efficiency": [0.2, 0.4]}},
        "weights": {"params": {"min_efficiency": 0.3, "W": [1, 2]}},
    }
    policies = run_on_threads(tmp_path, budget=80, searches=searches).evaluations()["policy"]
    assert policies.str.extract(r'"min_efficiency":([\d.]+)')[0].astype(float).between(0.2, 0.4).all()


def test_it_beats_random_sampling(tmp_path):
    searches = {"auto": {}, "random": {"sampler": "random"}}
    coverage = run_on_threads(tmp_path, budget=160, seeds=[0, 1], searches=searches).coverage()
    final = coverage[coverage["evaluations"] == 160].groupby("search")["hypervolume"]
    assert final.min()["auto"] > final.max()["random"]
