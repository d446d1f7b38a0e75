"""What Slurm makes of jobs as they were submitted: their order, and the time limits that it plans with."""

import numpy as np
import pandas as pd

from simcore.batch.settings.cluster import BatchCluster
from simcore.inputs.dates import DAY
from simcore.workload.table import Workload

_YEAR = 365 * DAY


def seniority(workload: Workload) -> np.ndarray:
    """Each job's place in the order of submission; empty if that is the order of arrival.

    A job of an sacct log arrives when it becomes eligible, but its id was given out when it was submitted.
    """
    by_arrival = np.empty(0, np.int64)
    if workload.format != "sacct":
        return by_arrival
    ids = workload["job_id"]
    if ids.dtype.kind == "i":
        order = np.argsort(ids, kind="stable")
    else:
        parts = pd.Series(ids).str.extract(r"([0-9]+)(?:[_+]([0-9]+))?").astype(float).fillna(0)
        order = np.lexsort((parts[1], parts[0]))
    return by_arrival if (np.diff(order) > 0).all() else np.argsort(order).astype(np.int64)


def planned_limits(workload: Workload, cluster: BatchCluster) -> np.ndarray:
    """The smaller of a job's limit and its partition's, or a year with neither; never less than the job ran."""
    limits = np.where(workload.columns.get("unlimited", 0), np.inf, workload["requested_time"])
    for name, partition in cluster.partitions.items():
        if partition.max_time_s:
            limits = np.where(workload.among("queue", (name,)), np.minimum(limits, partition.max_time_s), limits)
    return np.maximum(np.where(np.isinf(limits), _YEAR, limits), workload["runtime"])
