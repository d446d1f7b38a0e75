"""Whether a policy picked on the first 70% of a log does well on the rest."""

import tempfile
from typing import Any

import numpy as np

import search
from benchmarks.common import batch_log, table
from search.lane import policy_text

SEEDS = range(5)
METRICS = ["bounded_slowdown.avg", "wait.max"]
ALLOWANCES = (1.0, 1.1)  # on the longest wait in training, as a multiple of the baseline's


def held_out_changes(log: str, space: str, baselines: dict[str, Any], seed: int, budget: int) -> dict[Any, np.ndarray]:
    """Against the baseline `base`: the change in each metric for the pick, and for each other baseline."""
    settings = {"workload": {"trace": batch_log(log)}, "cluster": {"nodes": "from_log"}, "objectives": METRICS}
    settings |= {"baselines": baselines, "searches": {"s": {"space": space}}, "seeds": [seed], "budget": budget}
    with tempfile.TemporaryDirectory() as out:
        run = search.run(settings | {"validation": {"holdout": 0.3}}, out, executor="threads", progress=False)
        policies = dict(run.baselines()[["baseline", "policy"]].to_numpy())
        policies |= {most: policy_text(run.pick(f"wait.max <= {most} * base", METRICS[0])) for most in ALLOWANCES}
        held = run.validation().query("check == 'holdout'").set_index("policy")[METRICS]
    return {label: (held.loc[policy] / held.loc[policies["base"]] - 1).to_numpy() for label, policy in policies.items()}


def compare(space: str, baselines: dict[str, Any], budget: int) -> None:
    rows = []
    for log in ("KTH", "theta_2022"):
        runs = [held_out_changes(log, space, baselines, seed, budget) for seed in SEEDS]
        for most in ALLOWANCES:
            cells = [runs[0][label] for label in list(baselines)[1:]] + [run[most] for run in runs]
            rows.append([log, f"{most:g}", *("{:+.0%} / {:+.0%}".format(*cell) for cell in cells)])
    heading = ["Log", "Allowance", *list(baselines)[1:], *(f"Seed {seed}" for seed in SEEDS)]
    table(f"Space {space}: held-out change in mean bounded slowdown / longest wait", heading, rows)


def main() -> None:
    compare("batch", {"base": "easy", "Untuned wfp": "wfp"}, 512)
    compare("slurm", {"base": {"policy": "slurm", "bf_window": 43_200}}, 256)


if __name__ == "__main__":
    main()
