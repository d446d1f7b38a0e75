"""When every job now present will start and end, by playing the cluster forward with no further arrivals."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from simcore.dates import as_date
from simcore.errors import InputError, naming
from simcore.families import family_of
from simcore.forecast.history import moment
from simcore.limits import UNLIMITED
from simcore.models import parse
from simcore.replay import Bench, ClusterLike, PolicyLike
from simcore.workload.clean import RawLog, clean
from simcore.workload.curve_file import read_curves
from simcore.workload.read import ReadOptions
from simcore.workload.sheet import Source, column_key, load
from simcore.workload.table import Workload, list_drops
from simcore.workload.tabular import expected_headers, read_table

_QUEUED = ("PD", "PENDING", "Q", "QUEUED", "WAITING")


def finish(
    snapshot: Source,
    cluster: ClusterLike,
    policy: PolicyLike,
    *,
    at: float | str | None = None,
    curves: Source | None = None,
    columns: Mapping[str, str] | None = None,
    decimal: Literal[".", ","] | None = None,
) -> pd.DataFrame:
    """For each job of a table of running and queued jobs: `start` and `end` on its clock, and `start_in` and `end_in`.

    Batch jobs have `submit`, `nodes`, `requested_time`, and a `start` if they are running; each is taken to run as
    long as it requested. GPU jobs have `submit`, `max_gpus`, `size`, and `remaining` if some work is done.
    `at` is the moment of the snapshot, by default the latest time in it.
    """
    options = parse(ReadOptions, {"columns": columns, "decimal": decimal})
    family, mapping = family_of(cluster).name, dict(options.columns or {})
    if family not in ("batch", "gpu"):
        raise InputError("a snapshot can be played forward on a cluster sized by nodes or by gpus")
    known = read_curves(curves, decimal)
    with naming(snapshot):
        raw = _read(snapshot, family, mapping, decimal)
        jobs = clean(raw, known)
        if jobs.dropped:
            raise InputError(f"some jobs are incomplete ({list_drops(jobs.dropped)}); fill them in or remove them")
    zero = float(raw.numbers["submit"].min())
    started = jobs["submit"] + jobs.columns.get("wait", np.full(len(jobs), np.nan))
    if at is None:
        now = float(np.nanmax(np.r_[jobs["submit"], started]))
    else:
        now = moment(at, jobs.origin) - (zero if jobs.origin is None else 0)
    if now < jobs["submit"][-1]:
        raise InputError(
            "a job of the snapshot was submitted after its moment; give a later one, on the snapshot's clock"
        )
    started = np.where(started > now, np.nan, started)  # a start that is yet to come is somebody's estimate
    start, end = (_batch if family == "batch" else _gpu)(jobs, started, now, cluster, policy)
    start = np.where(np.isnan(started), start, started)
    on_clock = {
        name: times + zero if jobs.origin is None else [as_date(t, jobs.origin) for t in times]
        for name, times in (("start", start), ("end", end))
    }
    return pd.DataFrame(
        {"job_id": jobs["job_id"], **on_clock, "start_in": np.maximum(start - now, 0), "end_in": end - now}
    )


def _read(snapshot: Source, family: str, mapping: dict[str, str], decimal: Literal[".", ","] | None) -> RawLog:
    """The snapshot as a log in which each job is as long as it requested, or as the work it has left."""
    sheet, remaining = load(snapshot, expected_headers(mapping)), column_key(mapping.pop("remaining", "remaining"))
    request, size, start = (column_key(mapping.get(name, name)) for name in ("requested_time", "size", "start"))
    cells = sheet.cells.drop(columns="end", errors="ignore")
    if "state" in sheet:
        state = sheet["state"].astype("str").str.upper()
        ended = ~state.isin(("", "R", "RUNNING", "CG", "COMPLETING", "CF", "CONFIGURING", *_QUEUED)) & state.notna()
        sheet.refuse(sheet["state"], ended, "is neither running nor queued; remove the row")
        if family == "batch" and "wait" not in sheet and "wait" not in mapping:
            unstarted = cells[start].isna() | cells[start].eq("") if start in sheet else True
            sheet.refuse(sheet["state"], state.isin(("R", "RUNNING")) & unstarted, "has no start; give its time")
        if start in sheet:  # squeue gives queued jobs an estimated start
            cells[start] = cells[start].mask(state.isin(_QUEUED))
    if family == "batch":
        if request not in sheet and "runtime" not in sheet and "runtime" not in mapping:
            raise InputError("has no requested_time column; add one, or map it with --column requested_time=ITS_NAME")
        mapping |= {"runtime": request} if request in sheet else {}
    elif remaining in sheet and size in sheet:
        cells[remaining] = cells[remaining].mask(cells[remaining].isna() | cells[remaining].eq(""), cells[size])
        mapping |= {"size": remaining, "size_estimate": size}
    return read_table(replace(sheet, cells=cells), mapping, decimal, None)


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
