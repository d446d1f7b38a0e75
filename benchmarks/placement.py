"""Scheduling rounds beside OR-Tools on the same graphs, and what searching Quincy's costs gains."""

import copy
import tempfile
import time
from typing import Any

import numpy as np
import pandas as pd
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow

import search
import simcore
from benchmarks.common import ROOT, table
from simcore.inputs.limits import UNLIMITED
from simcore.model.scenario import Scenario
from simcore.placement.engine import AFTER_SOLVING, BEFORE_SOLVING
from simcore.placement.flow.race import SOLVERS, solve_on_threads
from simcore.placement.simulator import Rounds

SLOTS = 13
POLICIES = {"quincy": {"preemption": True}, "load_spreading": {}, "network_aware": {}}


def or_tools(graph: Any) -> tuple[float, int]:
    """The time of the solve alone, and the optimal cost."""
    arcs, nodes = graph.arcs[: graph.meta["arcs"][0]], graph.meta["nodes"][0]
    tails, heads, flows = arcs["head"][1::2], arcs["head"][::2], arcs["residual"][1::2]
    supplies = graph.nodes["excess"][:nodes] + np.bincount(tails, flows, nodes) - np.bincount(heads, flows, nodes)
    capacities, problem = flows + arcs["residual"][::2], SimpleMinCostFlow()
    problem.add_arcs_with_capacity_and_unit_cost(
        *(column[capacities > 0] for column in (tails, heads, capacities, arcs["cost"][::2]))
    )
    problem.set_nodes_supplies(np.arange(nodes), supplies.astype(np.int64))
    began = time.perf_counter()
    assert problem.solve() == problem.OPTIMAL
    return time.perf_counter() - began, problem.optimal_cost()


def one_round(rounds: Rounds, solver: str, compare: bool = False) -> tuple[float, float]:
    """Seconds to update, solve and read the placements; and OR-Tools' seconds."""
    graph, began = rounds.network.graph, time.perf_counter()
    rounds.advance(BEFORE_SOLVING)
    updating = time.perf_counter() - began
    theirs, cost = or_tools(graph) if compare else (np.nan, None)
    began = time.perf_counter()
    solve_on_threads(graph, rounds.spare, SOLVERS[solver])
    solving = time.perf_counter() - began
    assert (
        not compare
        or cost
        == graph.arcs["residual"][1 : graph.meta["arcs"][0] : 2] @ graph.arcs["cost"][: graph.meta["arcs"][0] : 2]
    )
    began = time.perf_counter()
    rounds.advance(AFTER_SOLVING)
    return updating + solving + time.perf_counter() - began, theirs


def latencies(policy: str, machines: int, load: float, endings: bool = False) -> list[str]:
    """Fill the cluster to `load`, and ten minutes later time the same round under each solver.

    8 tasks arrive for every 100 machines, and with `endings` as many end. Each has already waited a minute, so
    that it would rather run anywhere than stay unscheduled.
    """
    new, old = machines * 8 // 1000, round(machines * SLOTS * load / 10)
    jobs = pd.DataFrame({"submit": np.repeat([0.0, 600.0], [old, new]), "runtime": 1e6, "nodes": 10})
    scenario = Scenario(simcore.read_workload(jobs), {"machines": machines, "slots": SLOTS, "machines_per_rack": 50})
    simulator: Any = scenario.simulator
    filled = Rounds(simulator.cell, scenario.policy({"policy": policy, **POLICIES[policy]}), UNLIMITED)
    filled.world.tasks["waited"] = 60
    one_round(filled, "cost_scaling")
    filled.world.clock["now"] = 599.0
    filled.world.tasks["end"][: 10 * new * endings] = 600.0
    times = {}
    for solver in SOLVERS:
        rounds = copy.deepcopy(filled)
        times[solver] = one_round(rounds, solver, compare=solver == "race")
    (ours, theirs), clock = times["race"], rounds.world.clock[0]
    cells = [f"{times[solver][0] * 1e3:,.1f}" for solver in ("relaxation", "cost_scaling", "race")]
    name = policy + ", with endings" * endings
    return [
        name,
        f"{machines:,}",
        f"{load:.0%}",
        f"{clock['waiting']:,}",
        *cells,
        f"{theirs * 1e3:,.0f}",
        f"{theirs / ours:.1f}x",
    ]


def gains() -> None:
    with tempfile.TemporaryDirectory() as out:
        run = search.run(ROOT / "experiments/placement.yaml", out, executor="threads", progress=False)
        held, frontier = run.validation().query("check == 'holdout'").set_index("policy"), run.frontier()
        named = {row.baseline: (row.policy, run.baselines().iloc[row.Index]) for row in run.baselines().itertuples()}
    named |= {
        name: (row["policy"], row)
        for name, row in (("least jct.avg", frontier.iloc[0]), ("least cross_rack_gb", frontier.iloc[-1]))
    }
    rows = [
        [
            name,
            *(
                f"{values[metric]:,.0f}"
                for values in (seen, held.loc[policy])
                for metric in ("jct.avg", "cross_rack_gb")
            ),
        ]
        for name, (policy, seen) in named.items()
    ]
    table(
        "The bundled experiment",
        ["Policy", "jct.avg (s)", "cross_rack_gb", "Held out: jct.avg", "Held out: cross_rack_gb"],
        rows,
    )


def main() -> None:
    full = 149_000 / (12_500 * SLOTS)
    cases = [(500, full), (2500, 0.5), (2500, 0.75), (2500, full), (2500, 0.99), (12_500, full)]
    latencies("quincy", 500, 0.99)  # compile
    rows = [latencies(policy, *case) for policy in POLICIES for case in (*cases, (12_500, full, True))]
    table(
        "One round, in ms",
        ["Policy", "Machines", "Load", "Left waiting", "Relaxation", "Cost scaling", "Race", "OR-Tools", "Ratio"],
        rows,
    )
    gains()


if __name__ == "__main__":
    main()
