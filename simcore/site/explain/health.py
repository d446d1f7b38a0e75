"""A site's waiting, idleness and requests as plain values, with the bottlenecks that they point to."""

from collections.abc import Callable
from typing import Any

import numpy as np

from simcore.inputs.times import HOUR
from simcore.metrics.periods import iso_time, waiting_over_time
from simcore.site.explain.bottlenecks import bottlenecks
from simcore.site.explain.ledger import USES, Ledger
from simcore.site.explain.looks import CAUSES
from simcore.site.explain.requests import excess_requests
from simcore.workload.table import Workload


def _capacity(seconds: np.ndarray) -> dict[str, Any]:
    """Summarise one resource's seconds by use."""
    idle = {name: float(seconds[use] / HOUR) for name, use in USES.items()}
    return {"capacity": float(seconds.sum() / HOUR), "used": idle.pop("used"), "idle": idle}


def _resources(seconds: np.ndarray) -> dict[str, Any]:
    return {
        name: _capacity(seconds[:, k]) if seconds[:, k].any() else None
        for k, name in enumerate(("cpu_hours", "gpu_hours"))
    }


def health(workload: Workload, progress: Callable[[int, int], None]) -> dict[str, Any]:
    """Measure all of a site's health that needs no replay. docs/health.md describes the keys."""
    site = workload.site
    ledger, (requests, notes) = Ledger(site, progress), excess_requests(site)
    waited, capacity = waiting_over_time(ledger.waited.sum(axis=1), CAUSES), _resources(ledger.uses.sum(axis=0))
    for column in ("partition", "account"):
        parts = {
            name: waiting_over_time(ledger.waited[:, rows].sum(axis=1), CAUSES)
            for name, rows in ledger.groups.groupby(column).indices.items()
        }
        waited[f"by_{column}"] = dict(sorted(parts.items(), key=lambda part: -part[1]["hours"]))
    for k, resource in enumerate(capacity.values()):
        if resource:
            resource["over_time"] = {name: (ledger.uses[:, use, k] / HOUR).tolist() for name, use in USES.items()}
    capacity["by_partition"] = {name: _resources(uses) for name, uses in zip(ledger.partitions, ledger.partition_uses)}
    return {
        "cluster": site.configuration.conf.settings.get("clustername"),
        "period": {
            "from": iso_time(ledger.edges[0]),
            "to": iso_time(ledger.edges[-1]),
            "edges": list(map(iso_time, ledger.edges)),
        },
        "jobs": int(site.runs["job_id"].nunique()),
        "looks": {"count": ledger.looks, "at_every_event": ledger.is_exact},
        "waited": waited,
        "capacity": capacity,
        "requests": requests,
        "findings": [
            {
                "kind": one.kind,
                "hours": float(one.seconds / HOUR),
                "text": one.text,
                "remedy": one.remedy,
                "change": one.change,
            }
            for one in bottlenecks(site, ledger)
        ],
        "notes": notes,
    }
