"""What a log's recorded starts suggest about the site's rules. Each function lists guesses for `descent` to try."""

from typing import Any

import numpy as np

from simcore.inputs.dates import HOUR, MONDAY, WEEK_HOURS, as_date
from simcore.metrics.classes import JobClass
from simcore.workload.table import Workload
from simcore.workload.usage import in_use_at_starts, recorded_times

_FEWEST_JOBS = 30
_QUANTILES = (1.0, 0.99, 0.95, 0.85)


def downtime(workload: Workload, shortest: float) -> list[list[Any]]:
    """Outages in which nothing ran although a job had been waiting for `shortest`."""
    start, end = recorded_times(workload)
    order = np.argsort(start, kind="stable")
    idle_from, until = np.maximum.accumulate(np.r_[0.0, end[order]])[:-1], start[order]
    longest_waiting = np.minimum.accumulate(workload["submit"][order][::-1])[::-1]
    outages = until - np.maximum(idle_from, longest_waiting) >= shortest

    return [
        [as_date(time, workload.origin) or time for time in outage]
        for outage in zip(idle_from[outages].tolist(), until[outages].tolist())
    ]


def partitions(workload: Workload, whole: Workload) -> dict[str, Any]:
    """Each queue's peak use, raised if need be to the largest job that it ever took."""
    peaks = in_use_at_starts(workload, workload["nodes"], workload["queue"])
    return {
        name: {"nodes": int(max(peaks[members].max(), whole["nodes"][whole["queue"] == code].max()))}
        for code, name in enumerate(workload.labels["queue"])
        if (members := workload["queue"] == code).any()
    }


def running_limits(workload: Workload, of: dict[str, Any], per: str) -> list[dict[str, Any]]:
    """Limits on jobs or nodes that the log never, or seldom, exceeds."""
    members = workload.take(JobClass(**of).members(workload))
    if len(members) < _FEWEST_JOBS:
        return []
    limits = []
    for what, amounts in (("jobs", np.ones(len(members), np.int64)), ("nodes", members["nodes"])):
        in_use = in_use_at_starts(members, amounts, None if per == "all" else members[per])
        for most in dict.fromkeys(np.quantile(in_use, _QUANTILES, method="higher").tolist()):
            limits.append({**({"of": of} if of else {}), "per": per, what: most})
    return limits


def tiers_by(workload: Workload, column: str) -> list[list[dict[str, Any]]]:
    """Names ranked by their mean recorded wait, in bands of a factor of ten or of three."""
    codes = workload[column]
    counts = np.bincount(codes[codes >= 0], minlength=len(workload.labels[column]))
    waits = np.bincount(codes[codes >= 0], workload["wait"][codes >= 0], len(counts)) / np.maximum(counts, 1)
    relative = np.where(counts >= _FEWEST_JOBS, (workload["wait"].mean() + 60) / (waits + 60), 1.0)
    names, guesses = np.array(workload.labels[column]), []
    for factor in (10, 3):
        bands = np.round(np.log(relative) / np.log(factor)).astype(int)
        guesses.append(
            [
                {"of": {column: names[bands == band].tolist()}, "tier": band}
                for band in sorted(set(bands.tolist()) - {0}, reverse=True)
            ]
        )
    return guesses


def start_hours(workload: Workload, of: dict[str, Any]) -> list[dict[str, Any]]:
    """The hours in which a class of jobs started far less often than in its busiest, taken as closed to it."""
    members = workload.take(JobClass(**of).members(workload))
    if len(members) < 10 * _FEWEST_JOBS or workload.origin is None:
        return []
    hours = ((recorded_times(members)[0] + workload.origin - MONDAY) // HOUR).astype(int)
    by_day = np.bincount(hours % WEEK_HOURS, minlength=WEEK_HOURS).reshape(7, 24)
    rates, guesses = by_day[:5].mean(axis=0), []
    for share in (0.5, 1.0):
        is_open = rates >= share * rates.mean()
        edges = np.flatnonzero(np.diff(np.r_[0, is_open, 0])).reshape(-1, 2).tolist()
        if not is_open.all():
            guesses.append({"of": of, "weekdays": edges})
    peak = int(rates.argmax())
    if rates[peak] > 2 * rates.mean():  # jobs held until a set hour are released in a rush
        guesses += [{"of": of, "weekdays": [[peak, (peak + length) % 24]]} for length in (6, 10, 14)]
    return guesses


def wide_classes(capacity: int) -> list[dict[str, Any]]:
    """Jobs of at least a fifth of the machine, and of at least half."""
    return [{"nodes": [max(capacity // part, 2), None]} for part in (5, 2)]


def likely_classes(workload: Workload, capacity: int) -> list[dict[str, Any]]:
    """Classes that sites commonly treat apart: long jobs, wide jobs, narrow jobs and busy queues."""
    requests = np.unique(np.quantile(workload["requested_time"], (0.4, 0.6, 0.8), method="lower"))
    classes: list[dict[str, Any]] = [{"requested_time": [float(request) + 1, None]} for request in requests]
    classes += [*wide_classes(capacity), {"nodes": [None, max(capacity // 5, 2) - 1]}]
    return classes + [{"queue": [queue]} for queue in workload.busiest("queue")[:4]]
