"""The `gpu` family."""

from simcore.family import Family, Simulator, by_name
from simcore.gpu.metrics import QUANTITIES
from simcore.gpu.models import Afs, FairShare, Fifo, GpuCluster, Srsf, Themis, Wfq
from simcore.workload.table import Workload


def _simulator(workload: Workload, cluster: GpuCluster) -> Simulator:
    from simcore.gpu.simulator import GpuSimulator  # imports Numba

    return GpuSimulator(workload, cluster)


FAMILY = Family(
    name="gpu",
    cluster=GpuCluster,
    policies=by_name(Wfq, Fifo, Srsf, Themis, FairShare, Afs),
    quantities=QUANTITIES,
    simulator=_simulator,
    objectives=("jct.avg", "pred_error.avg"),
    baselines={name: {"policy": name} for name in ("fifo", "srsf", "afs")},
    summary=(
        *("jct.avg", "jct.p50", "jct.p99", "jct.max", "wait.avg", "wait.max", "pred_error.avg", "pred_error.p99"),
        *("slowdown.avg", "unfairness.avg", "preemptions.avg"),
    ),
    size_column="size",
    job_columns=("predicted_end",),
    always_predicts=True,
)
