"""How a log is divided for validation: into periods, blocks and size classes."""

from itertools import pairwise
from typing import Any

import numpy as np

from simcore.durations import format_duration
from simcore.errors import KeyedError
from simcore.replay import Bench
from simcore.workload.table import Workload

BLOCK_COUNTS = (32, 16, 12, 8)
_SIZE_CLASSES = 5


def training_jobs(jobs: int, holdout: float | None) -> int:
    """How many of the earliest jobs the search sees."""
    seen = jobs if holdout is None else round(jobs * (1 - holdout))
    if holdout is not None and not 0 < seen < jobs:
        raise KeyedError(("validation", "holdout"), f"leaves no job in one period, of {jobs:,} in all; use more jobs")
    return seen


def block_edges(seen: int, jobs: int, count: int) -> np.ndarray:
    """Blocks of the held-out jobs have equal numbers of jobs, so the mean of their means is the whole mean."""
    return np.linspace(seen, jobs, count + 1).round().astype(int)


def size_edges(sizes: np.ndarray) -> list[float]:
    """The upper ends of a few classes, equally wide on a log scale but for outliers."""
    low, high = np.percentile(sizes, [2, 99.5])
    inner = [float(f"{edge:.2g}") for edge in np.geomspace(low, high, _SIZE_CLASSES + 1)[1:-1]]
    classes = np.searchsorted(inner, sizes)
    return [float(sizes[classes == index].max()) for index in np.unique(classes)]


def describe_periods(whole: Bench, seen: int) -> dict[str, Any]:
    """What the report says of the division, as plain values."""
    workload, column = whole.workload, whole.family.size_column
    sizes = workload[column][:seen]
    show = format_duration if column == "size" else "{:,.0f}".format
    classes = []
    for low, high in pairwise([-np.inf, *size_edges(sizes)]):
        members = sizes[(low < sizes) & (sizes <= high)]
        label = show(high) if members.min() == high else f"{show(members.min())} to {show(high)}"
        classes.append({"label": label, "jobs": len(members)})
    description = {
        "size_column": column,
        "size_classes": classes,
        "training": _period(workload.take(slice(seen)), whole),
    }
    if seen < len(workload):
        description["held_out"] = _period(workload.take(slice(seen, None)), whole)
    return description


def _period(workload: Workload, bench: Bench) -> dict[str, Any]:
    return {"jobs": len(workload), "span": workload.span, "load": workload.load(bench.cluster.capacity)}
