"""Applying the `Jobs` rules of a policy to the jobs that are replayed, and reading back what became of each."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from simcore.inputs.errors import InputError, KeyedError, at, counted, unknown
from simcore.site.settings.description import (
    WHOLE_MEMORY,
    YEAR,
    Configuration,
    Request,
    Site,
    default_memory,
    per_gpu_default,
)
from simcore.site.settings.hardware import Hardware
from simcore.site.settings.job_changes import JobChange, JobSelection, NewRequest, new_memory, new_time_limit, time_in
from simcore.slurmconf.values import seconds
from simcore.workload.table import Workload

MOST_PIECES = 2_000_000  # that splitting may add
_REQUESTED = ["partitions", "qos_listed", "request", "limit", "piece"]


class ChangedJobs(NamedTuple):
    """The jobs as a policy's rules leave them.

    `table` lacks the dropped jobs, and has a row for each piece of a split one. Its column `whole` is the label of the
    job's own row, which is its first piece, and `is_cut` marks the jobs that now reach their time limit.
    """

    site: Site  # with the requests that the rules made
    table: pd.DataFrame
    notices: list[str]


def time_limits(jobs: pd.DataFrame, site: Site) -> pd.Series:
    """Return each job's time limit in seconds. A job that gave none has its partition's, as the site is today."""
    partitions = site.configuration.conf.partitions
    most = {name: float(seconds(keys.get("maxtime"), YEAR)) for name, keys in partitions.items()}
    return jobs["limit"].fillna(jobs["partition"].astype(object).map(most).astype(float)).fillna(YEAR)


def changed_jobs(table: pd.DataFrame, rules: Sequence[JobChange], site: Site, after: Configuration) -> ChangedJobs:
    """Apply the rules in order, each to the jobs as the earlier ones left them. Refuse a rule that changes no job."""
    site, notices = replace(site, requests=list(site.requests)), []
    jobs = table.assign(
        qos_listed=table.get("qos_listed", table["qos"]), limit=table["limit"].astype(float), piece=np.inf
    )
    jobs = jobs.astype(dict.fromkeys(("partition", "partitions", "qos", "qos_listed"), object) | {"request": np.int64})
    for number, rule in enumerate(rules):
        with at("Jobs", number):
            chosen = _selected(jobs, rule.where, site, after)
            if rule.drop:
                jobs, count = jobs[~chosen], int(chosen.sum())
            else:
                # The tasks of an array share one request, so a change to one of them is a change to all.
                chosen |= jobs["first_task"].isin(jobs["first_task"][chosen]) & (jobs["first_task"] >= 0)
                old, new = jobs[chosen], _changed(jobs[chosen], rule, site, after)
                count = int((old[_REQUESTED].fillna(0) != new[_REQUESTED].fillna(0)).any(axis=1).sum())
                jobs = pd.concat([jobs[~chosen], new]).loc[jobs.index]
            if not count:
                raise InputError("has no effect, since the jobs that it selects already ask for that; remove it")
        notices.append(f"the rule for {rule.where.in_words()} changes {counted(count, 'job[s]')}")
    limits = time_limits(jobs, site)
    is_cut = (limits < time_limits(table, site)[jobs.index]) & (jobs["runtime"] > limits) & jobs["limit"].notna()
    jobs = jobs.assign(whole=jobs.index, is_cut=is_cut, runtime=jobs["runtime"].mask(is_cut, limits))
    if any(rule.memory for rule in rules):
        notices.append("a job is taken to run just as well with the memory that a rule gives it")
    if any(rule.split for rule in rules):
        jobs = _in_pieces(jobs, limits, first_label=len(site.jobs))
        notices.append("a split job is taken to lose no time to checkpoints; its wait is the sum of its pieces' waits")
    return ChangedJobs(site, jobs, notices)


def _selected(jobs: pd.DataFrame, where: JobSelection, site: Site, after: Configuration) -> pd.Series:
    """Mark the jobs that a rule selects. Those that started before the period opened are beyond its reach."""
    chosen = jobs["start"].isna()
    for key, names in where.names().items():
        if key == "job":
            arrays = [int(name) for name in names if name.isdecimal() and len(name) < 16]
            chosen &= jobs["job_id"].astype("str").isin(names) | jobs["array"].isin(arrays)
            known = {*site.jobs["job_id"].astype("str"), *map(str, np.intersect1d(site.jobs["array"], arrays))}
        else:
            chosen &= jobs[key].isin(names)
            known = {*site.jobs[key].unique(), *{"partition": after.conf.partitions, "qos": after.qos}.get(key, ())}
        for name in (name for name in names if name not in known):
            problem = f"the site has no job {name}" if key == "job" else unknown(key, name, sorted(known))
            raise KeyedError(("where", key), problem)
    for key, (low, high) in where.ranges().items():
        if key == "time_limit":
            chosen &= time_limits(jobs, site).between(low, high)
        else:
            asked = [one.all_gpus_per_node * one.nodes if key == "gpus" else getattr(one, key) for one in site.requests]
            chosen &= jobs["request"].map(pd.Series(asked)).between(low, high)
    if not chosen.any():
        raise KeyedError(("where",), f"the rule has no effect, since the period has no {where.in_words()}; widen it")
    return chosen


def _changed(jobs: pd.DataFrame, rule: JobChange, site: Site, after: Configuration) -> pd.DataFrame:
    """Make a rule's changes to all of these jobs."""
    limits = time_limits(jobs, site)
    for name in (name for name in rule.partitions if name not in after.conf.partitions):
        raise KeyedError(("partition",), unknown("partition", name, after.conf.partitions))
    if rule.partitions:
        jobs = jobs.assign(partition=rule.partitions[0], partitions=",".join(rule.partitions))
    if rule.qos:
        if rule.qos not in after.qos:
            raise KeyedError(("qos",), unknown("QOS", rule.qos, filter(None, after.qos)))
        jobs = jobs.assign(qos=rule.qos, qos_listed=rule.qos)
    if rule.memory:
        jobs = jobs.assign(request=_with_memory(jobs, new_memory(rule.memory), site, after))
    if rule.time_limit:
        limits = _new_limits(jobs, limits, new_time_limit(rule.time_limit))
        jobs = jobs.assign(limit=limits)
    if rule.cap_time:
        most = _whole_minutes(time_in(rule.cap_time))
        jobs = jobs.assign(limit=jobs["limit"].mask(limits > most, most))
    if rule.split:
        most = _whole_minutes(time_in(rule.split))
        jobs = jobs.assign(piece=jobs["piece"].mask(np.minimum(limits, jobs["piece"]) > most, most))
        jobs = jobs.assign(limit=jobs["limit"].mask(limits > most, limits))
    return jobs


def _whole_minutes(time: float) -> float:
    return 60.0 * math.ceil(time / 60)


def _new_limits(jobs: pd.DataFrame, limits: pd.Series, new: NewRequest) -> pd.Series:
    """Work out time limits, in whole minutes. One that follows the run time is never above what the job asked for."""
    if new.times is None:
        return pd.Series(_whole_minutes(new.number), jobs.index)
    if new.times == "requested":
        return (60 * np.ceil(new.number * limits / 60)).clip(60, YEAR)
    longest = jobs.groupby("first_task")["runtime"].transform("max").where(jobs["first_task"] >= 0, jobs["runtime"])
    return (60 * np.ceil(new.number * longest / 60)).clip(60, limits)


def _with_memory(jobs: pd.DataFrame, new: NewRequest, site: Site, after: Configuration) -> list[int]:
    """Add requests with other memory to the site's, and return the number of each job's."""
    numbers, hardware = {request: number for number, request in enumerate(site.requests)}, Hardware(after.conf)
    pairs, changed = list(zip(jobs["request"], jobs["partition"])), {}
    for number, partition in dict.fromkeys(pairs):
        request = site.requests[number]
        if new.times is None:
            request = request._replace(mem_per_node=math.ceil(new.number), mem_per_cpu=0)
        else:
            per_node, per_cpu = (
                math.ceil(new.number * mb) for mb in requested_memory(request, partition, after, hardware)
            )
            request = request._replace(mem_per_node=per_node, mem_per_cpu=per_cpu)
        if numbers.setdefault(request, len(site.requests)) == len(site.requests):
            site.requests.append(request)
        changed[number, partition] = numbers[request]
    return [changed[pair] for pair in pairs]


def requested_memory(request: Request, partition: str, after: Configuration, hardware: Hardware) -> tuple[int, int]:
    """Return the MB that a request has for each node and for each CPU. All of a node is taken as the smallest's."""
    per_node, per_cpu = request.mem_per_node, request.mem_per_cpu
    if not (per_node or per_cpu):
        for_gpus = request.all_gpus_per_node * per_gpu_default(after.conf, partition, "defmempergpu")
        per_node, per_cpu = (for_gpus, 0) if for_gpus else default_memory(after.conf, partition)
    if per_node == WHOLE_MEMORY:
        sizes = hardware.each([node.mem for node in hardware.kinds])
        per_node = int(sizes.min(where=hardware.partitions.get(partition, True), initial=sizes.max()))
    return per_node, per_cpu


def _in_pieces(jobs: pd.DataFrame, limits: pd.Series, first_label: int) -> pd.DataFrame:
    """Turn each split job into a chain, in which a piece becomes eligible when the one before it ends."""
    length = jobs["piece"].clip(upper=limits)
    counts = np.ceil(jobs["runtime"].clip(upper=limits) / length).clip(lower=1).astype(np.int64)
    if (counts - 1).sum() > MOST_PIECES:
        raise KeyedError(("Jobs",), f"would add more than {MOST_PIECES:,} pieces, the limit; split into longer ones")
    pieces = jobs.loc[jobs.index.repeat(counts)]
    whole, place = pieces["whole"].to_numpy(), pieces.groupby("whole").cumcount().to_numpy()
    each, is_later, is_last = length[whole].to_numpy(), place > 0, place == counts[whole].to_numpy() - 1
    labels = np.where(is_later, first_label + is_later.cumsum() - 1, whole)
    # Whatever waited for the end of a job, or of its array, now waits for the last piece too.
    endings: dict[int, list[tuple[int, bool]]] = defaultdict(list)
    for row in np.flatnonzero(is_later & is_last):
        first_task = int(pieces["first_task"].iat[row])
        for source in (int(whole[row]), *[-1 - first_task] * (first_task >= 0)):
            endings[source].append((int(labels[row]), False))
    after = [
        ((int(labels[row - 1]), False),)
        if is_later[row]
        else (*own, *(last for source, at_start in own if not at_start for last in endings.get(source, ())))
        for row, own in enumerate(pieces["after"])
    ]
    return pieces.set_axis(labels).assign(
        runtime=np.where(is_last, pieces["runtime"].to_numpy() - place * each, each),
        limit=np.where(pieces["piece"] < np.inf, np.minimum(each, limits[whole] - place * each), pieces["limit"]),
        hold=np.where(is_later, 0, pieces["hold"]),
        first_task=np.where(is_later, -1, pieces["first_task"]),
        after=pd.Series(after, labels, dtype=object),
    )


def as_whole_jobs(
    first: dict[str, np.ndarray], progress: np.ndarray, table: pd.DataFrame, workload: Workload
) -> dict[str, np.ndarray]:
    """Add the later pieces of split jobs to what is known of their `first`. A dropped job's times are NaN."""
    pieces = pd.DataFrame(
        {
            "end": progress["end"] - (workload.origin or 0.0),
            "later_waits": (progress["start"] - progress["eligible"]) * (table["whole"] != table.index).to_numpy(),
            **{name: progress[name] for name in ("lost", "stops")},
            "unfinished": table["is_cut"].to_numpy(),
        }
    )
    ways = {"end": "max", "later_waits": "sum", "lost": "sum", "stops": "sum", "unfinished": "any"}
    whole = pieces.groupby(table["whole"].to_numpy()).agg(ways).reindex(workload["record"])
    is_dropped = whole["end"].isna().to_numpy()
    return {
        **{name: np.where(is_dropped, np.nan, first[name]) for name in ("start", "eligible")},
        **{name: whole[name].fillna(0).to_numpy() for name in ("later_waits", "lost", "stops")},
        "end": whole["end"].to_numpy(),
        "partition": np.where(is_dropped, "", first["partition"]),
        "cpus": first["cpus"] * ~is_dropped,
        "unfinished": whole["unfinished"].ne(False).to_numpy(),
    }
