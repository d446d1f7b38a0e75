"""The `batch` family."""

from simcore.batch.cluster import BatchCluster
from simcore.batch.metrics import QUANTITIES
from simcore.batch.policies import (
    Bbsched,
    BinPacking,
    Conservative,
    Constrained,
    Easy,
    Fcfs,
    PowerAware,
    Slurm,
    Weighted,
)
from simcore.family import Family, Simulator, by_name
from simcore.workload.table import Workload


def _simulator(workload: Workload, cluster: BatchCluster) -> Simulator:
    from simcore.batch.simulator import BatchSimulator  # imports Numba

    return BatchSimulator(workload, cluster)


FAMILY = Family(
    name="batch",
    cluster=BatchCluster,
    policies=by_name(Fcfs, Easy, Conservative, Slurm, Bbsched, Weighted, Constrained, BinPacking, PowerAware),
    quantities=QUANTITIES,
    simulator=_simulator,
    objectives=("bounded_slowdown.avg", "wait.max"),
    baselines={
        "easy": {"policy": "easy"},
        "sjf": {"policy": "easy", "priority": "sjf"},
        "wfp": {"policy": "easy", "priority": "wfp"},
    },
    summary=(
        *("wait.avg", "wait.p50", "wait.p95", "wait.p99", "wait.max", "jct.avg", "bounded_slowdown.avg"),
        *("weighted_wait", "user_wait.max", "utilization", "bb_utilization", "ssd_utilization", "ssd_waste"),
        *("cap_success", "peak_power", "makespan"),
    ),
    size_column="nodes",
)
