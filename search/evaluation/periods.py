"""How a log is divided for validation: into periods, blocks and size classes."""

from typing import Any

import numpy as np

from simcore.inputs.errors import KeyedError
from simcore.metrics.classes import size_classes
from simcore.model.scenario import Scenario
from simcore.workload.table import Workload

BLOCK_COUNTS = (32, 16, 12, 8)


def training_jobs(jobs: int, holdout: float | None) -> int:
    """How many of the earliest jobs the search sees."""
    seen = jobs if holdout is None else round(jobs * (1 - holdout))
    if holdout is not None and not 0 < seen < jobs:
        raise KeyedError(("validation", "holdout"), f"leaves no job in one period, of {jobs:,} in all; use more jobs")
    return seen


def block_edges(seen: int, jobs: int, count: int) -> np.ndarray:
    """Blocks of the held-out jobs have equal numbers of jobs, so the mean of their means is the whole mean."""
    return np.linspace(seen, jobs, count + 1).round().astype(int)


def describe_periods(whole: Scenario, seen: int) -> dict[str, Any]:
    """What the report says of the division, as plain values."""
    workload, column = whole.workload, whole.family.size_column
    by_size = size_classes(workload.take(slice(seen)), column)
    classes = [{"label": label, "jobs": int(members.sum())} for label, members in by_size.items()]
    description = {
        "size_column": column,
        "size_classes": classes,
        "training": _period(workload.take(slice(seen)), whole),
        "last_job": last_job(workload),
    }
    if seen < len(workload):
        description["held_out"] = _period(workload.take(slice(seen, None)), whole)
    return description


def last_job(workload: Workload) -> dict[str, Any]:
    """By which a later log of the same site shows where it is new."""
    return {"job_id": str(workload["job_id"][-1]), "submit": float(workload["submit"][-1] + (workload.origin or 0))}


def _period(workload: Workload, scenario: Scenario) -> dict[str, Any]:
    return {"jobs": len(workload), "span": workload.span, "load": workload.load(scenario.cluster.capacity)}
