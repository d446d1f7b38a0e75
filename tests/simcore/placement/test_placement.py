"""The placement simulator: each round against a plain statement of its costs, greedy against a twin, and invariants."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

import simcore
from simcore.inputs.limits import UNLIMITED
from simcore.model.scenario import Scenario
from simcore.placement.engine import AFTER_SOLVING, BEFORE_SOLVING
from simcore.placement.flow.race import solve_on_threads
from simcore.placement.simulator import Rounds
from simcore.placement.world import LINK_A_SLOT, REQUESTS
from tests.simcore.placement.test_flow import oracle

CLUSTER = {"machines": 10, "slots": 2, "machines_per_rack": 4}
POLICIES = {
    "quincy": {"policy": "quincy", "wait_cost": 0.05, "locality_threshold": 0.3},
    "preempting": {"policy": "quincy", "preemption": True, "core_cost": 5},
    "load_spreading": {"policy": "load_spreading"},
    "network_aware": {"policy": "network_aware"},
}


def scenario_for(seed, jobs=25, **cluster):
    cluster = CLUSTER | {"inputs": {"seed": seed}} | cluster
    return Scenario(
        simcore.build_workload({"synthetic": {"kind": "tasks", "jobs": jobs, "load": 0.8, "seed": seed}}, cluster),
        cluster,
    )


def remote(cell, task, machine):
    """The GB that a task fetches within its rack, and across racks."""
    blocks = [set(copies) for copies in cell.replicas[task].tolist() if machine not in copies]
    near = sum(any(holder // 4 == machine // 4 for holder in copies) for copies in blocks)
    return near, len(blocks) - near


def quincy_costs(cell, policy, task, state, now):
    """What each machine costs the task, and last what staying unscheduled does."""
    near, far = np.array([remote(cell, task, machine) for machine in range(10)]).T
    exact, in_rack = (
        policy.rack_cost * near + policy.core_cost * far,
        policy.rack_cost * (4 - far) + policy.core_cost * far,
    )
    least, costs = max(4 * policy.locality_threshold, 1), np.full(10, 4 * policy.core_cost)
    for rack in [rack for rack in sorted(range(3), key=lambda rack: far[4 * rack]) if 4 - far[4 * rack] >= least]:
        costs[4 * rack : 4 * rack + 4] = in_rack[4 * rack]
    for machine in [
        machine for machine in np.argsort(near + far, kind="stable")[:4] if 4 - near[machine] - far[machine] >= least
    ]:
        costs[machine] = exact[machine]
    running = state["machine"] >= 0
    costs = (
        np.rint(100 * np.r_[costs, policy.wait_cost * (state["waited"] + (0 if running else now - state["since"]))])
        + np.r_[[0] * 10, 1]
    )
    if running:
        costs += 0 if policy.preemption else 1e12
        costs[state["machine"]] = (
            np.rint(100 * (exact[state["machine"]] - policy.preemption * policy.wait_cost * (now - state["since"]))) - 1
        )
    return costs


def live_graph(graph):
    arcs, nodes = graph.arcs[: graph.meta["arcs"][0]], graph.meta["nodes"][0]
    tails, heads, flows = arcs["head"][1::2], arcs["head"][::2], arcs["residual"][1::2]
    supplies = graph.nodes["excess"][:nodes] + np.bincount(tails, flows, nodes) - np.bincount(heads, flows, nodes)
    return tails, heads, flows + arcs["residual"][::2], arcs["cost"][::2].copy(), supplies.astype(np.int64)


@pytest.mark.parametrize(("solver", "patience"), [("relaxation", UNLIMITED), ("relaxation", 0), ("cost_scaling", 0)])
@pytest.mark.parametrize("name", POLICIES)
def test_every_round_is_optimal_and_is_applied(name, solver, patience):
    scenario = scenario_for(1, jobs=14)
    cell, policy = scenario.simulator.cell, scenario.policy(POLICIES[name] | {"solver": solver})
    rounds = Rounds(cell, policy, UNLIMITED)
    world, graph = rounds.world, rounds.network.graph
    graph.meta["patience"] = patience
    while world.tallies["unfinished"].any():
        rounds.advance(BEFORE_SOLVING)
        problem, live = live_graph(graph), world.live[: world.clock["live"][0]]
        solve_on_threads(graph, rounds.spare, rounds.solver)
        cost = graph.arcs["residual"][1 : graph.meta["arcs"][0] : 2] @ problem[3]
        assert cost == oracle(*problem)
        before, used = world.tasks[live].copy(), world.machines["bandwidth"].copy()
        rounds.advance(AFTER_SOLVING)
        placed, loads = world.tasks["machine"][live], world.machines["tasks"]
        newly = (before["machine"] < 0) & (placed >= 0)
        if policy.policy == "quincy" and len(live):
            costs = np.array(
                [quincy_costs(cell, policy, task, state, world.clock["now"][0]) for task, state in zip(live, before)]
            )
            by_slot = costs[:, np.r_[np.repeat(np.arange(10), 2), [10] * len(live)]]
            assert cost == costs[np.arange(len(live)), placed].sum() == by_slot[linear_sum_assignment(by_slot)].sum()
        elif name == "load_spreading":
            assert (loads[placed[newly]] <= loads.min() + 1).all()
            assert (placed >= 0).all() or (loads == 2).all()
        elif name == "network_aware":
            assert (used[placed[newly]] + REQUESTS[cell.request_of[live[newly]]] <= 2 * LINK_A_SLOT).all()


@pytest.mark.parametrize("name", ["load_spreading", "network_aware"])
def test_a_burst_on_like_machines_takes_linear_work(name):
    works = []
    for machines in (2_500, 10_000):
        jobs = simcore.read_workload(pd.DataFrame({"submit": 0, "runtime": 60, "nodes": [10] * (machines // 4)}))
        scenario = Scenario(jobs, {"machines": machines, "slots": 4})
        rounds = Rounds(scenario.simulator.cell, scenario.policy(name), UNLIMITED)
        rounds.advance(BEFORE_SOLVING)
        graph = rounds.network.graph
        problem = live_graph(graph)
        solve_on_threads(graph, rounds.spare, rounds.solver)
        assert graph.arcs["residual"][1 : graph.meta["arcs"][0] : 2] @ problem[3] == oracle(*problem)
        works.append(graph.meta["work"][0])
    assert works[1] < 5 * works[0]


def test_greedy_equals_its_twin():
    for seed in range(4):
        scenario = scenario_for(seed)
        cell, replay = scenario.simulator.cell, scenario.replay(scenario.policy("greedy"), [])
        runs, now = [], 0.0
        for task, job in enumerate(np.repeat(cell.jobs, cell.jobs["tasks"])):
            now = max(now, job["submit"], *sorted(end for _, end, _, _ in runs)[-20:-19])
            loads = np.bincount([machine for _, end, _, machine in runs if end > now], minlength=10)
            time, _, machine = min(
                (np.dot(remote(cell, task, m), [8, 32]), loads[m], m) for m in range(10) if loads[m] < 2
            )
            runs.append((now, now + time + job["runtime"], task, machine))
        assert np.sort(replay.extra["runs"], order="task").tolist() == runs
        near, far = np.array([remote(cell, task, machine) for _, _, task, machine in runs]).T
        assert scenario.measure(replay, scenario.metric("cross_rack_gb")) == far.sum()
        assert scenario.measure(replay, scenario.metric("locality")) == pytest.approx(1 - (near + far).mean() / 4)


@pytest.mark.parametrize("solver", ["race", "cost_scaling"])
@pytest.mark.parametrize("name", POLICIES)
def test_no_slot_is_overfilled_every_task_ends_and_a_replay_repeats(name, solver):
    for seed, cluster in enumerate([{}, {"machines": 1}, {"machines": 9, "slots": 5}]):
        first, again = (
            scenario.replay(scenario.policy(POLICIES[name] | {"solver": solver}), [])
            for scenario in (scenario_for(seed, **cluster), scenario_for(seed, **cluster))
        )
        runs, jobs = first.extra["runs"], first.workload
        assert runs.tolist() == again.extra["runs"].tolist()
        together = (
            (runs["start"] <= runs["start"][:, None])
            & (runs["start"][:, None] < runs["end"])
            & (runs["machine"] == runs["machine"][:, None])
        )
        assert together.sum(axis=1).max() <= first.cluster.slots
        assert len(runs) == jobs["nodes"].sum() + first.extra["preemptions"].sum()
        assert (first.end >= first.start + jobs["runtime"]).all()
        assert name == "preempting" or not first.extra["preemptions"].any()
