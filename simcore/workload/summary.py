"""What a workload looks like, for `inspect` and for reports."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np

from simcore.workload.table import Workload


def summarise(workload: Workload, capacity: int | None = None) -> dict[str, Any]:
    """Plain values only, so that the result can be stored as JSON."""
    capacity = capacity or workload.capacity
    first = None
    if workload.origin is not None and 0 <= workload.origin < 1e11:
        first = (datetime(1970, 1, 1) + timedelta(seconds=workload.origin)).isoformat(" ", "seconds")
    quantities = [name for name in ("runtime", "nodes", "size", "requested_time", "wait") if name in workload]
    return {
        "format": workload.format,
        "jobs": len(workload),
        "dropped": dict(workload.dropped),
        "notices": list(workload.notices),
        "first_submit": first,
        "span": workload.span,
        "mean_demand": workload.load(1),
        "capacity": capacity,
        "load": workload.load(capacity) if capacity else None,
        "columns": list(workload.columns),
        "distinct": {name: len(labels) for name, labels in workload.labels.items()},
        "sizes": {name: spread(workload[name]) for name in quantities},
    }


def spread(values: np.ndarray) -> dict[str, float]:
    points = np.nanpercentile(values, [0, 50, 95, 100])
    return {"avg": float(np.nanmean(values)), **dict(zip(("min", "p50", "p95", "max"), map(float, points)))}
