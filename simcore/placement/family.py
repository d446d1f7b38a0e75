"""The `placement` family, and what can be measured on its replays."""

import numpy as np

from simcore.family import Family, Simulator, by_name
from simcore.metrics import COMMON, Quantity, Replay, Scope, per_job, share_of_run
from simcore.placement.models import Greedy, LoadSpreading, NetworkAware, PlacementCluster, Quincy
from simcore.workload.table import Workload


def _simulator(workload: Workload, cluster: PlacementCluster) -> Simulator:
    from simcore.placement.simulator import PlacementSimulator  # imports Numba

    return PlacementSimulator(workload, cluster)


def _utilization(replay: Replay, scope: Scope) -> float:
    (begin, end), runs = scope.period(replay), replay.extra["runs"]
    busy = np.clip(runs["end"], begin, end) - np.clip(runs["start"], begin, end)
    return float(busy.sum()) / ((end - begin) * replay.cluster.capacity)


def _locality(replay: Replay, scope: Scope) -> float:
    return float(replay.extra["local"][scope.jobs].sum() / replay.workload["nodes"][scope.jobs].sum())


FAMILY = Family(
    name="placement",
    cluster=PlacementCluster,
    policies=by_name(Quincy, LoadSpreading, NetworkAware, Greedy),
    quantities={
        **COMMON,
        "preemptions": Quantity(
            "Times a task of the job was stopped",
            "",
            per_job(lambda replay: replay.extra["preemptions"]),
            log_scale=False,
        ),
        "utilization": share_of_run("Slots in use", _utilization),
        "locality": share_of_run("Input that was on the machine where its task finished", _locality, by_job=True),
        "cross_rack_gb": Quantity(
            "Input fetched from other racks",
            "GB",
            lambda replay, scope: replay.extra["cross_rack"][scope.jobs].sum(),
            whole_run=True,
            by_job=True,
            log_scale=False,
        ),
    },
    simulator=_simulator,
    objectives=("jct.avg", "cross_rack_gb"),
    baselines={name: {"policy": name} for name in ("greedy", "quincy")},
    summary=(
        "jct.avg",
        "jct.p99",
        "wait.avg",
        "wait.max",
        "preemptions.sum",
        "utilization",
        "locality",
        "cross_rack_gb",
    ),
    size_column="nodes",
)
