"""BBSched and its rivals on Theta 2022, the genetic solver's hit rate, and the power learner's accuracy."""

import tempfile
from typing import Any

import numpy as np
import pandas as pd

import search
import simcore
from benchmarks.common import ROOT, THETA_CLUSTER, batch_log, table, theta
from simcore.batch import Bbsched
from simcore.batch.resources import BB, NODES, build_machine
from simcore.batch.selection.probe import pareto_set
from simcore.inputs.limits import UNLIMITED
from simcore.model.scenario import Scenario

SEEDS = range(3)
BUDGET = 128
SCENARIOS = ("S1", "S2", "S3", "S4")
METRICS = ["utilization", "bb_utilization", "wait.avg", "wait.max"]
TIGHT_BB_GB = 420_000
# The four scenarios as the log stands, and then the heaviest with a third of the burst buffer.
CASES = [*((scenario, THETA_CLUSTER["bb_gb"]) for scenario in SCENARIOS), ("S4", TIGHT_BB_GB)]


def one_seed(scenario: str, bb_gb: int, seed: int) -> pd.DataFrame:
    overrides = {
        "workload.trace": str(batch_log("theta_2022")),
        "workload.burst_buffer": scenario,
        "workload.seed": seed,
    }
    overrides |= {"cluster.bb_gb": bb_gb, "budget": BUDGET, "seeds": [seed]}
    with tempfile.TemporaryDirectory() as out:
        run = search.run(
            ROOT / "experiments/bbsched.yaml", out, executor="threads", overrides=overrides, progress=False
        )
        rows, frontier = run.baselines().set_index("baseline")[METRICS], run.frontier()
    rows.loc["searched: least wait"] = frontier.sort_values("wait.avg")[METRICS].iloc[0]
    rows.loc["searched: most nodes"] = frontier.sort_values(["utilization", "wait.avg"], ascending=[False, True])[
        METRICS
    ].iloc[0]
    return rows


def comparison() -> None:
    columns = []
    for scenario, bb_gb in CASES:
        runs = pd.concat(one_seed(scenario, bb_gb, seed) for seed in SEEDS).groupby(level=0, sort=False)
        means, spread = runs.mean(), (runs["wait.avg"].max() - runs["wait.avg"].min()) / 2
        columns.append(
            {
                name: f"{100 * nodes:.1f} / {100 * bb:.1f} / {wait / 3600:.1f} ±{spread[name] / 3600:.1f}"
                for name, (nodes, bb, wait, _) in means.iterrows()
            }
        )
        if (scenario, bb_gb) == ("S4", THETA_CLUSTER["bb_gb"]):
            longest = {name: f"{value / 86400:.1f}" for name, value in means["wait.max"].items()}
    heading = ["Method", *SCENARIOS, "S4, 420 TB", "Longest wait in S4 (days)"]
    rows = [[name, *(column[name] for column in columns), longest[name]] for name in longest]
    table("Node utilisation (%) / burst-buffer utilisation (%) / mean wait (h)", heading, rows)


def windows(scenario: str, count: int) -> Any:
    """Windows met in a replay under BBSched in which there is a choice to make, each with its machine and free."""
    scenario = Scenario(theta(scenario), THETA_CLUSTER)
    machine = build_machine(scenario.workload, scenario.cluster)
    replay = scenario.simulator.replay(Bbsched(), False, UNLIMITED)
    demand = np.column_stack([machine.jobs["nodes"], machine.extras["bb"]])
    for now in np.random.default_rng(0).permutation(np.unique(replay.start)):
        free = machine.capacity.copy()
        free[[NODES, BB]] -= demand[(replay.start < now) & (now < replay.end)].sum(axis=0)
        window = np.flatnonzero((machine.jobs["submit"] <= now) & (now <= replay.start))[:20]
        fitting = window[(demand[window] <= free[:2]).all(axis=1)]
        if (demand[fitting].sum(axis=0) > free[:2]).any():
            yield machine, fitting.tolist(), free
            if (count := count - 1) == 0:
                return


def genetic_solver() -> None:
    outcomes = []
    for scenario in SCENARIOS:
        for seed, window in enumerate(windows(scenario, 500)):
            found, exact = (pareto_set(*window, Bbsched(solver=solver, seed=seed)) for solver in ("genetic", "exact"))
            same = {tuple(np.round(point, 10)) for point in found.values()} == {
                tuple(np.round(point, 10)) for point in exact.values()
            }
            outcomes.append((len(window[1]), same))
    sizes, same = np.array(outcomes).T
    bands = [(low, high, (low <= sizes) & (sizes <= high)) for low, high in ((2, 5), (6, 10), (11, 20), (2, 20))]
    rows = [[f"{low} to {high}", inside.sum(), f"{same[inside].mean():.1%}"] for low, high, inside in bands]
    table("How often the genetic solver finds the exact Pareto set", ["Jobs that fit", "Windows", "Exact"], rows)


def learner() -> None:
    periods, rows = [(0, 1), (1, 3), (3, 7), (7, 14), (14, 26), (26, 60), (60, 400)], []
    for name in ("theta_2022", "KTH"):
        cluster, accuracy = {"nodes": "from_log", "power_cap_w": 2.8e6}, []
        for seed in SEEDS:
            scenario = Scenario(
                simcore.build_workload({"trace": str(batch_log(name)), "power": True, "seed": seed}, cluster), cluster
            )
            metric = scenario.metric("power_error.avg")
            replay = scenario.replay(scenario.policy("power_aware"), [metric])
            days = replay.start / 86400
            accuracy.append(
                [100 - scenario.measure(replay, metric, (low <= days) & (days < high)) for low, high in periods]
            )
        rows.append([name, *(f"{value:.1f}" for value in np.mean(accuracy, axis=0))])
    heading = ["Log", *(f"{low} to {high}" for low, high in periods[:-1]), "Later"]
    table("The learner's accuracy (100 less power_error.avg) for jobs started in each span of days", heading, rows)


def main() -> None:
    genetic_solver()
    learner()
    comparison()


if __name__ == "__main__":
    main()
