"""The min-cost flow solvers against OR-Tools."""

import numpy as np
import pytest
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow

import simcore
from simcore.inputs.limits import UNLIMITED
from simcore.placement.flow import race
from simcore.placement.flow.graph import empty_graph
from simcore.placement.flow.solve import change


def oracle(tails, heads, capacities, costs, supplies):
    """The optimal cost, or None if there is no flow."""
    problem = SimpleMinCostFlow()
    problem.add_arcs_with_capacity_and_unit_cost(tails, heads, capacities, costs)
    problem.set_nodes_supplies(np.arange(len(supplies)), supplies)
    status = problem.solve()
    assert status in (problem.OPTIMAL, problem.INFEASIBLE, problem.UNBALANCED)
    return problem.optimal_cost() if status == problem.OPTIMAL else None


def random_problem(rng):
    """With negative costs, parallel arcs, loops and zero capacities."""
    nodes = int(rng.integers(2, 40))
    arcs, size = int(rng.integers(1, 8 * nodes)), int(rng.choice([3, 30, 10**6]))
    supplies = rng.integers(-2, 3, nodes) * rng.integers(0, size // 3 + 1, nodes)
    supplies[0] -= supplies.sum() + (rng.random() < 0.03)
    return (
        *rng.integers(nodes, size=(2, arcs)),
        rng.integers(0, size, arcs),
        rng.integers(-size // 2, size, arcs),
        supplies,
    )


def assert_meets(flows, tails, heads, capacities, supplies):
    assert ((flows >= 0) & (flows <= capacities)).all()
    np.testing.assert_array_equal(
        np.bincount(tails, flows, len(supplies)) - np.bincount(heads, flows, len(supplies)), supplies
    )


@pytest.mark.parametrize("solver", race.SOLVERS)
def test_random_graphs(solver):
    feasible = 0
    for seed in range(400):
        tails, heads, capacities, costs, supplies = problem = random_problem(np.random.default_rng(seed))
        if (expected := oracle(*problem)) is None:
            with pytest.raises(ValueError, match="infeasible"):
                simcore.min_cost_flow(*problem, solver=solver)
            continue
        result, feasible = simcore.min_cost_flow(*problem, solver=solver), feasible + 1
        assert result.cost == expected == result.flows @ costs, seed
        assert_meets(result.flows, tails, heads, capacities, supplies)
    assert 50 < feasible < 350


@pytest.mark.parametrize(
    "solvers", [["race"], ["relaxation"], ["cost_scaling"], ["cost_scaling", "relaxation"]], ids="+".join
)
@pytest.mark.parametrize("patience", [UNLIMITED, 0, 200])
def test_every_step_of_a_sequence_of_changes(solvers, patience):
    nodes, arcs = 25, 150
    for seed in range(8):
        rng, (graph, spare) = np.random.default_rng(seed), (empty_graph(nodes, arcs, patience) for _ in range(2))
        table, supplies = np.zeros((arcs, 5), np.int64), np.zeros(nodes, np.int64)
        rows = np.array([(k, k, (k + 1) % nodes, 10**4, 500) for k in range(nodes)])  # a ring keeps it feasible
        for turn in range(30):
            extra = np.bincount(rng.integers(nodes, size=6), [1, 2, 3, -1, -2, -3], nodes).astype(np.int64)
            table[rows[:, 0]], supplies = rows, supplies + extra
            change(graph, rows, extra)
            race.solve_on_threads(graph, spare, race.SOLVERS[solvers[turn % len(solvers)]])
            flows = graph.arcs["residual"][1::2]
            assert flows @ table[:, 4] == oracle(*table.T[1:], supplies), (seed, turn)
            assert_meets(flows, *table.T[1:4], supplies)
            rows = table[numbers := rng.choice(np.arange(nodes, arcs), 20, replace=False)]
            rows[:, 0], rows[:, 3], rows[:, 4] = numbers, rng.integers(0, 6, 20), rng.integers(-20, 60, 20)
            moved = (rows[:, 1] == rows[:, 2]) | (rng.random(20) < 0.3)
            rows[moved, 1] = rng.integers(nodes, size=moved.sum())
            rows[moved, 2] = (rows[moved, 1] + rng.integers(1, nodes, moved.sum())) % nodes


@pytest.mark.parametrize("solver", race.SOLVERS)
@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("small_graph", 38),
        ("small_graph_neg_costs", 12),
        ("graph_4m_2crs_10j", 547),
        ("graph_100m_8j_100t_10p", 547488),
        ("graph_1000m_32j_100t_10p", 2089244),
    ],
)
def test_flowlessly_graphs(data, name, cost, solver):
    lines = [line.split() for line in (data / f"flow/{name}.in").read_text().splitlines() if line.strip()]
    tails, heads, lower, capacities, costs = np.array([line[1:6] for line in lines if line[0] == "a"], np.int64).T
    supplies = np.zeros(max(tails.max(), heads.max()) + 1, np.int64)
    for _, node, supply, *_ in (line for line in lines if line[0] == "n"):
        supplies[int(node)] = int(supply)
    assert not lower.any()
    assert simcore.min_cost_flow(tails, heads, capacities, costs, supplies, solver).cost == cost


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"costs": [2**61]}, "overflow"),
        ({"costs": [2**70]}, "64 bits"),
        ({"costs": [0.5]}, "integers"),
        ({"capacities": [2**62], "costs": [-1]}, "overflow"),
        ({"capacities": [-1]}, "negative"),
        ({"heads": [2]}, "nodes from 0 to 1"),
        ({"tails": [0, 0]}, "one entry"),
        ({"solver": "simplex"}, "unknown solver"),
    ],
)
def test_refusals(change, message):
    problem = {"tails": [0], "heads": [1], "capacities": [2**63 - 1], "costs": [3], "supplies": [2, -2]}
    assert simcore.min_cost_flow(**problem).cost == 6
    with pytest.raises(ValueError, match=message):
        simcore.min_cost_flow(**problem | change)
