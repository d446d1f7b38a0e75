"""Splitting one Workload's recorded wait among its causes."""

import re
from typing import Any

import numpy as np
import pandas as pd

from simcore.inputs.errors import InputError, counted, shown, some
from simcore.inputs.times import format_duration
from simcore.kueue.explain import record as causes
from simcore.kueue.explain.record import CAUSES, Moments, Record, Wait
from simcore.kueue.settings.history import PENDING
from simcore.kueue.settings.requests import Claim
from simcore.metrics.periods import iso_time
from simcore.workload.table import Workload


def _row_of(workload: Workload, job_id: str) -> tuple[int, list[str]]:
    """Find a Workload by NAMESPACE/NAME, by its name alone, or by its Job's. Return its row, and any notes."""
    jobs = workload.site.jobs
    namespace, _, name = job_id.rpartition("/")
    # Kueue names a Workload after the kind and name of its owner, with five characters of a hash.
    patterns = re.escape(name), rf"[a-z]+-{re.escape(name)}-[0-9a-f]{{5}}"
    matches = (
        jobs["job_id"].str.fullmatch(f"{re.escape(namespace)}/{one}" if namespace else f"(.*/)?{one}")
        for one in patterns
    )
    found = next((jobs[rows] for rows in matches if rows.any()), None)
    if found is None:
        raise InputError(
            f"the folder has no Workload {shown(job_id)}; write NAMESPACE/NAME, as in {jobs['job_id'].iloc[-1]}"
        )
    if found["namespace"].nunique() > 1:
        raise InputError(f"{shown(job_id)} could be {some(found['job_id'].unique())}; write NAMESPACE/NAME")
    if reason := found["dropped"].iloc[-1]:
        raise InputError(
            f"the wait of {found['job_id'].iloc[-1]} cannot be explained, since it is among those {reason}"
        )
    notes = [f"{len(found)} Workloads answer to {job_id}, and this is the last"] * (len(found) > 1)
    return int(np.flatnonzero(workload["record"] == found.index[-1])[0]), notes


def _shortage(record: Record, claims: list[Claim], room: np.ndarray) -> str:
    """Say what the first claim without room lacked in each of its flavors, given the `room` in each slot."""
    for claim in claims:
        lacks = {
            flavor: [name for name, amount in claim.needs if amount > room[record.tree.slots[flavor, name]]]
            for flavor in filter(None, claim.options)
        }
        if all(lacks.values()):
            return " and ".join(f"{', '.join(names)} in {flavor}" for flavor, names in lacks.items())
    return "quota for all its pod sets together"


def _obstacle(record: Record, moments: Moments, spell: int, job: pd.Series) -> str:
    """Name what kept a job from quota that stood idle."""
    tree, claims = record.tree, record.claims[job["team"], job["request"]]
    node = tree.queues[job["team"]]
    if tree.parents[node] < 0:
        return f"{job['team']} is in no cohort, and so cannot borrow"
    while tree.parents[node] >= 0:
        room = np.minimum(moments.idle[spell], tree.ceiling[node] - moments.usage[spell, node])
        if not record.fits(claims, room[None])[0]:
            return f"the borrowingLimit of {tree.names[node]} did not allow it"
        node = tree.parents[node]
    return f"that was behind a lendingLimit, or outside the cohort {tree.names[node]}"


def _detail(record: Record, moments: Moments, wait: Wait, index: int) -> str:
    job, spell, cause = record.jobs.loc[wait.job], wait.spells.start + index, wait.causes[index]
    if cause == causes.PREEMPTED:
        times = counted(int(job["evictions"]), "time[s]")
        return f"It was admitted, but evicted {times}, which cost {format_duration(job['lost'])} of running."
    if cause == causes.LIMIT:
        return f"Enough quota stood idle, but {_obstacle(record, moments, spell, job)}."
    if cause == causes.SCHEDULER:
        return "It had room, and Kueue was about to admit it."
    if cause == causes.UNEXPLAINED:
        return "The quotas had room for it. Something that is not modelled held it, or the quotas were different then."
    if wait.has_room[index]:
        return "It had room, but the head of a StrictFIFO queue was waiting, and had to go first."
    room = moments.available[spell, record.tree.queues[job["team"]]]
    shortage = _shortage(record, record.claims[job["team"], job["request"]], room)
    place = "It was first in line, but" if cause == causes.RESOURCES else "Other jobs of its queue were ahead, and"
    return f"{place} there was too little {shortage}."


def why(workload: Workload, job_id: str) -> dict[str, Any]:
    """Explain one Workload's wait. docs/health.md describes the keys."""
    (row, notes), record = _row_of(workload, job_id), Record(workload)
    job, seconds = record.jobs.loc[row], dict.fromkeys(CAUSES, 0.0)
    claims = record.claims[job["team"], job["request"]]
    halved = [claim._replace(needs=tuple((name, -(-amount // 2)) for name, amount in claim.needs)) for claim in claims]
    timeline: list[dict[str, Any]] = []
    sooner = None
    for moments in record.moments(np.unique([job["submit"], job["until"]])):
        wait = next(one for one in record.waits(moments) if one.job == row)
        edges = moments.edges[wait.spells.start : wait.spells.stop + 1]
        firsts = np.flatnonzero(np.diff(wait.causes, prepend=-1))
        for first, last in zip(firsts, [*firsts[1:], len(wait.causes)]):
            cause = CAUSES[wait.causes[first]]
            seconds[cause] += float(edges[last] - edges[first])
            if not (timeline and timeline[-1]["cause"] == cause):
                longest = int(first + np.diff(edges[first : last + 1]).argmax())
                timeline.append({"from": iso_time(edges[first]), "to": None, "cause": cause})
                timeline[-1]["detail"] = _detail(record, moments, wait, longest)
            timeline[-1]["to"] = iso_time(edges[last])
        has_room = record.fits(halved, moments.available[wait.spells, record.tree.queues[job["team"]]])
        chances = np.flatnonzero(has_room & ~wait.has_room & (wait.causes != causes.PREEMPTED))
        if sooner is None and len(chances) and record.history.requests[job["request"]].gpus != 1:
            sooner = float(edges[chances[0]])
    is_strict = record.history.queues.cluster_queues[job["team"]]["spec"].get("queueingStrategy") == "StrictFIFO"
    smaller = [] if sooner is None or is_strict else [sooner]
    return {
        **{"job_id": job["job_id"], "partition": job["team"], "wait": float(job["until"] - job["submit"])},
        "state": "pending" if job["state"] == PENDING else "cancelled" if np.isnan(job["start"]) else "started",
        **{"causes": seconds, "timeline": timeline, "last_reason": job["reason"], "notes": notes},
        "not_eligible": {"from": iso_time(job["submit"]), "to": iso_time(job["submit"]), "seconds": 0, "detail": ""},
        "sooner": [
            {"change": "half of each resource", "option": "asking for fewer or smaller pods"}
            | {"start": iso_time(start), "seconds": float(job["until"] - start)}
            for start in smaller
        ],
    }
