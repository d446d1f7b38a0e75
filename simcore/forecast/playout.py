"""When every job now present will start and end, by playing the cluster forward with no further arrivals."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from simcore.errors import InputError
from simcore.families import family_of
from simcore.forecast.history import as_date, moment
from simcore.replay import UNLIMITED, Bench, ClusterLike, PolicyLike
from simcore.workload.clean import clean
from simcore.workload.read import Source, naming, read_curves, read_sheet
from simcore.workload.sheet import column_key
from simcore.workload.table import Workload
from simcore.workload.tabular import read_table


def finish(
    snapshot: Source,
    cluster: ClusterLike,
    policy: PolicyLike,
    *,
    at: float | str | None = None,
    curves: Source | None = None,
    columns: Mapping[str, str] | None = None,
    decimal: Any = None,
) -> pd.DataFrame:
    """For each job of a table of running and queued jobs: `start` and `end` on its clock, and `start_in` and `end_in`.

    Batch jobs have `submit`, `nodes`, `requested_time`, and a `start` if they are running; each is taken to run as
    long as it requested. GPU jobs have `submit`, `max_gpus`, `size`, and `remaining` if some work is done.
    `at` is the moment of the snapshot, by default the latest time in it.
    """
    family, mapping = family_of(cluster).name, dict(columns or {})
    if family not in ("batch", "gpu"):
        raise InputError("a snapshot can be played forward on a cluster sized by nodes or by gpus")
    known = read_curves(curves, decimal)
    with naming(snapshot):
        sheet = read_sheet(snapshot, mapping)
        sheet = replace(sheet, cells=sheet.cells.drop(columns="end", errors="ignore"))
        if family == "batch" and column_key(mapping.get("requested_time", "requested_time")) in sheet:
            mapping["runtime"] = mapping.get("requested_time", "requested_time")
        if family == "gpu" and "remaining" in sheet and "size" in sheet:
            mapping |= {"size": "remaining", "size_estimate": "size"}
        raw = read_table(sheet, mapping, decimal, None)
        jobs = clean(raw, known)
        if jobs.dropped:
            raise InputError("some jobs are incomplete: " + ", ".join(f"{n} {why}" for why, n in jobs.dropped.items()))
    zero = float(raw.numbers["submit"].min())
    started = jobs["submit"] + jobs.columns.get("wait", np.full(len(jobs), np.nan))
    latest = float(np.nanmax(np.r_[jobs["submit"], started]))
    now = latest if at is None else moment(at, jobs.origin) - (zero if jobs.origin is None else 0)
    if now < latest:
        raise InputError("the snapshot holds times later than its moment; give a later one")
    start, end = (_batch if family == "batch" else _gpu)(jobs, started, now, cluster, policy)
    start = np.where(np.isnan(started), start, started)
    on_clock = {
        name: times + zero if jobs.origin is None else [as_date(t, jobs.origin) for t in times]
        for name, times in (("start", start), ("end", end))
    }
    return pd.DataFrame(
        {"job_id": jobs["job_id"], **on_clock, "start_in": np.maximum(start - now, 0), "end_in": end - now}
    )


def _batch(
    jobs: Workload, started: np.ndarray, now: float, cluster: ClusterLike, policy: PolicyLike
) -> tuple[np.ndarray, np.ndarray]:
    running = ~np.isnan(started)
    left = np.where(running, np.maximum(started + jobs["requested_time"] - now, 1e-3), jobs["requested_time"])
    order = np.argsort(~running, kind="stable")
    bench = Bench(jobs.with_columns(runtime=left, requested_time=left).take(order), cluster)
    if len(bench.workload) < len(jobs):
        raise InputError(f"some jobs are {' or '.join(bench.workload.dropped)}; check the cluster")
    simulator: Any = bench.simulator
    replay, back = simulator.replay(bench.policy(policy), False, UNLIMITED, now, int(running.sum())), np.argsort(order)
    return replay.start[back], replay.end[back]


def _gpu(
    jobs: Workload, started: np.ndarray, now: float, cluster: ClusterLike, policy: PolicyLike
) -> tuple[np.ndarray, np.ndarray]:
    """Each job arrives now, in order, with its work left. Under WFQ its whole size still decides its queue."""
    bench = Bench(jobs.with_columns(submit=np.full(len(jobs), now)), cluster)
    parsed = bench.policy(policy)
    if parsed.policy != "wfq":
        bench = bench.with_jobs(bench.workload.with_columns(size_estimate=jobs["size"]))
    replay = bench.replay(parsed, [])
    return replay.start, replay.end
