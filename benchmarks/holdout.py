"""Whether a policy picked on the first 70% of a log does well on the rest."""

import tempfile
from contextlib import suppress
from typing import Any

import numpy as np

import search
import simcore
from benchmarks.common import batch_log, table
from search.experiment.periods import training_jobs
from search.lane import policy_text
from simcore.replay import Bench

SEEDS = range(5)
METRICS = ["bounded_slowdown.avg", "wait.max"]
# The pick is the least slowdown in training among the policies that meet a rule there.
RULES = {
    "max 1.0": ["wait.max <= base"],
    "max 1.1": ["wait.max <= 1.1 * base"],
    "max 1.1, p99.9 1.0": ["wait.max <= 1.1 * base", "wait.p99.9 <= base"],
}


def held_out_changes(log: str, space: str, baselines: dict[str, Any], seed: int, budget: int) -> dict[Any, np.ndarray]:
    """Against the baseline `base`: the change in each metric for the pick, and for each other baseline."""
    settings = {"workload": {"trace": batch_log(log)}, "cluster": {"nodes": "from_log"}, "objectives": METRICS}
    settings |= {"baselines": baselines, "searches": {"s": {"space": space}}, "seeds": [seed], "budget": budget}
    with tempfile.TemporaryDirectory() as out:
        run = search.run(
            settings | {"validation": {"holdout": 0.3}, "metrics": ["wait.p99.9"]},
            out,
            executor="threads",
            progress=False,
        )
        policies = dict(run.baselines()[["baseline", "policy"]].to_numpy())
        for name, rule in RULES.items():
            with suppress(simcore.InputError):  # no policy meets it
                policies[name] = policy_text(run.pick(rule, METRICS[0]))
    # A pick under a third metric need not be on the frontier, so the held-out jobs are scored here.
    workload = simcore.read_workload(batch_log(log))
    held = {label: later_metrics(workload, policy) for label, policy in policies.items()}
    return {label: values / held["base"] - 1 for label, values in held.items()}


def later_metrics(workload: simcore.Workload, policy: str) -> np.ndarray:
    bench = Bench(workload, {"nodes": "from_log"})
    replay, jobs = bench.replay(bench.policy(policy), []), len(bench.workload)
    return np.array(
        [bench.measure(replay, bench.metric(name), np.arange(jobs) >= training_jobs(jobs, 0.3)) for name in METRICS]
    )


def compare(space: str, baselines: dict[str, Any], budget: int) -> None:
    rows = []
    for log in ("KTH", "theta_2022"):
        runs = [held_out_changes(log, space, baselines, seed, budget) for seed in SEEDS]
        for rule in RULES:
            cells = [runs[0][label] for label in list(baselines)[1:]] + [run.get(rule) for run in runs]
            rows.append([log, rule, *("none" if cell is None else "{:+.0%} / {:+.0%}".format(*cell) for cell in cells)])
    heading = ["Log", "Rule", *list(baselines)[1:], *(f"Seed {seed}" for seed in SEEDS)]
    table(f"Space {space}: held-out change in mean bounded slowdown / longest wait", heading, rows)


def main() -> None:
    compare("batch", {"base": "easy", "Untuned wfp": "wfp"}, 512)
    compare("slurm", {"base": {"policy": "slurm", "bf_window": 43_200}}, 256)


if __name__ == "__main__":
    main()
