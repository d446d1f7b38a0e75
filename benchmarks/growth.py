"""How WFQ's time and memory grow with the number of jobs."""

import tracemalloc
from typing import Any

import numpy as np

import simcore
from benchmarks.common import GPUS, WFQ_OBJECTIVES, cpu_seconds, philly, published, table
from simcore.gpu.allocation.problem import build_problem
from simcore.gpu.settings import GpuCluster, Wfq
from simcore.gpu.wfq.engine import replay_wfq
from simcore.gpu.wfq.rules import rules_of


def peak_bytes(*arguments: Any) -> int:
    """Kernels allocate nothing, so Python's tracer sees all the memory of a replay."""
    tracemalloc.start()
    simcore.evaluate(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    everyone = [point["policy"] for point in published("6214e9")]
    policies, rows = everyone[:: len(everyone) // 6], []
    for limit in (2_000, 20_000, None):
        workload, cells = philly("6214e9", limit), []
        for metrics in (WFQ_OBJECTIVES[:1], WFQ_OBJECTIVES):
            seconds = np.mean([cpu_seconds(simcore.evaluate, workload, GPUS, [policy], metrics) for policy in policies])
            cells += [
                f"{seconds * 1e3:,.1f} ms",
                f"{peak_bytes(workload, GPUS, policies[:1], metrics) / len(workload):.0f} B",
            ]
        problem = build_problem(workload, GpuCluster(**GPUS))
        events = [replay_wfq(problem, rules_of(problem, Wfq(**policy)), True, 2**62)[1] for policy in policies]
        rows.append([f"{len(workload):,}", *cells, f"{np.mean(events) / len(workload):.0f}"])
    heading = ["Jobs", "Without predictions", "Memory a job", "Every job predicted", "Memory a job", "Events a job"]
    table("Growth on 6214e9, as the mean over published policies", heading, rows)


if __name__ == "__main__":
    main()
