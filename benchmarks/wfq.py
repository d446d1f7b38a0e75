"""The GPU kernels beside a straightforward compiled WFQ, in one process."""

from typing import Any

import numpy as np

import simcore
from benchmarks import wfq_baseline as baseline
from benchmarks.common import (
    GPUS,
    PHILLY,
    WFQ_OBJECTIVES,
    cpu_seconds,
    geometric_mean,
    philly,
    philly_files,
    published,
    table,
)

SAMPLE = 24


def random_policies(sizes: np.ndarray, queue_counts: tuple[int, int], rng: np.random.Generator) -> list[dict[str, Any]]:
    return [
        {
            "policy": "wfq",
            "thresholds": np.sort(np.quantile(sizes, rng.random(queues - 1))).tolist(),
            "weights": rng.uniform(0.01, 1, queues).tolist(),
            "min_efficiency": rng.random(),
            "relax_step": rng.uniform(0.01, 1),
        }
        for queues in rng.integers(queue_counts[0], queue_counts[1] + 1, SAMPLE)
    ]


def race(trace: str, policies: list[dict[str, Any]]) -> tuple[float, float]:
    """Seconds a policy for the baseline and for us. Each policy has its own call, so none is answered by another."""
    workload, theirs = philly(trace), baseline.read_trace(*philly_files(trace), 2001)
    expected, found = [], []

    def run_baseline() -> None:
        expected[:] = [baseline.objectives(theirs, 64, policy) for policy in policies]

    def run_ours() -> None:
        found[:] = [simcore.evaluate(workload, GPUS, [policy], WFQ_OBJECTIVES).to_numpy()[0] for policy in policies]

    baseline.objectives(theirs, 64, published()[0]["policy"])
    seconds = cpu_seconds(run_baseline, repeats=1) / len(policies), cpu_seconds(run_ours, repeats=2) / len(policies)
    # The baseline can preempt a job in the instant that its work runs out, so a few jobs end later there.
    np.testing.assert_allclose(np.median(np.subtract(found, expected), axis=0), 0, atol=0.01)
    np.testing.assert_allclose(found, expected, rtol=0.05, atol=0.01)
    return seconds


def main() -> None:
    rng = np.random.default_rng(0)
    everyone = [point["policy"] for point in published()]
    sample = everyone[:: len(everyone) // SAMPLE]
    rows, ratios = [], []
    for trace in PHILLY:
        times = (
            race(trace, sample),
            race(trace, random_policies(philly(trace)["size"], (2, 5), rng)),
        )
        ratios.append([theirs / ours for theirs, ours in times])
        rows.append(
            [trace, *(cell for theirs, ours in times for cell in (f"{ours * 1e3:.2f}", f"{theirs / ours:.1f}x"))]
        )
    means = [f"**{geometric_mean(column):.1f}x**" for column in zip(*ratios)]
    heading = ["Trace", "Published policies, ms", "Ratio", "Random, 2 to 5 queues, ms", "Ratio"]
    table(
        "WFQ with predictions, against the baseline", heading, [*rows, ["Geometric mean", "", means[0], "", means[1]]]
    )
    comparison_policies(rng)


def comparison_policies(rng: np.random.Generator) -> None:
    workload = philly("0e4a51")
    theirs, ours = race("0e4a51", random_policies(workload["size"], (1, 1), rng)[:8])
    rows = [["Single-queue WFQ", f"{ours * 1e3:.1f}", f"{theirs / ours:.0f} times as fast as the baseline"]]
    yardstick = race("0e4a51", [point["policy"] for point in published("0e4a51")])[0]
    for policy in ("srsf", "afs", "fair_share", "themis"):
        seconds = cpu_seconds(simcore.evaluate, workload, GPUS, [policy], WFQ_OBJECTIVES, repeats=2)
        rows.append(
            [policy, f"{seconds * 1e3:,.0f}", f"{seconds / yardstick:.1f} times the baseline's published policy"]
        )
    table("Other policies on 0e4a51, with predictions", ["Policy", "ms", "Ratio"], rows)


if __name__ == "__main__":
    main()
