"""Playing a batch queue forward, with each job as long as it requested."""

from typing import Any

import numpy as np

from simcore.inputs.errors import InputError
from simcore.inputs.limits import UNLIMITED
from simcore.model.family import Snapshots
from simcore.model.scenario import Scenario
from simcore.model.settings import ClusterLike, PolicyLike
from simcore.workload.readers.sheet import Sheet, column_key
from simcore.workload.readers.snapshot import RUNNING, is_blank, states
from simcore.workload.table import Workload


def _columns(sheet: Sheet, mapping: dict[str, str]) -> dict[str, str]:
    request, start = (column_key(mapping.get(name, name)) for name in ("requested_time", "start"))
    if "state" in sheet and "wait" not in sheet and "wait" not in mapping:
        unstarted = is_blank(sheet[start]) if start in sheet else True
        sheet.refuse(sheet["state"], states(sheet).isin(RUNNING) & unstarted, "has no start; give its time")
    if request not in sheet and "runtime" not in sheet and "runtime" not in mapping:
        raise InputError("has no requested_time column; add one, or map it with --column requested_time=ITS_NAME")
    return mapping | ({"runtime": request} if request in sheet else {})


def _play(
    jobs: Workload, started: np.ndarray, now: float, cluster: ClusterLike, policy: PolicyLike
) -> tuple[np.ndarray, np.ndarray]:
    running = ~np.isnan(started)
    left = np.where(running, np.maximum(started + jobs["requested_time"] - now, 1e-3), jobs["requested_time"])
    order = np.argsort(~running, kind="stable")
    scenario = Scenario(jobs.with_columns(runtime=left, requested_time=left).take(order), cluster)
    if len(scenario.workload) < len(jobs):
        raise InputError(f"some jobs are {' or '.join(scenario.workload.dropped)}; check the cluster")
    simulator: Any = scenario.simulator
    replay, back = (
        simulator.replay(scenario.policy(policy), False, UNLIMITED, now, int(running.sum())),
        np.argsort(order),
    )
    return replay.start[back], replay.end[back]


SNAPSHOTS = Snapshots(_columns, _play)
