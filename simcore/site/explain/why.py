"""Splitting one job's recorded wait among its causes."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from simcore.inputs.errors import InputError, counted, shown, some
from simcore.inputs.times import as_date, format_duration
from simcore.metrics.periods import iso_time
from simcore.site.audit.shadow import Shadow
from simcore.site.engine import records
from simcore.site.explain import looks
from simcore.site.explain.ahead import Ahead, Rivals
from simcore.site.explain.limit_words import meaning_of, name_of, setting_of
from simcore.site.explain.looks import CAUSE_OF_INTERRUPTION, CAUSES, Look, Onlooker, moments
from simcore.site.explain.sooner import Trials, other_requests
from simcore.site.reading.jobs import job_numbers
from simcore.site.settings.description import Site
from simcore.workload.table import Workload

_MOST_LOOKS = 600
_SHORTAGES = {
    records.SHORT_OF_CPUS: "too few CPUs were free on the nodes that suit it",
    records.SHORT_OF_MEMORY: "nodes had CPUs free for it, but too little memory",
    records.SHORT_OF_GRES: "too few of the GPUs or other GRES that it asked for were free",
    records.SHORT_OF_NODES: "no set of free nodes met its constraints",
}


@dataclass
class _Spell:
    """A stretch of a wait that has one cause."""

    begin: int
    end: int
    cause: int
    detail: str
    ahead: list[Ahead] = field(default_factory=list)  # at each look, if the cause is priority
    shortages: Counter[str] = field(default_factory=Counter)


def _runs_of(site: Site, job_id: str) -> tuple[pd.DataFrame, list[str]]:
    """Find a job's runs, and any notes on how it was chosen."""
    runs, notes = site.runs, []
    is_it = runs["job_id"] == job_id
    if not is_it.any() and re.fullmatch("[0-9]{1,15}", job_id):
        if len(tasks := runs[runs["array"] == int(job_id)]):
            waits = (tasks[["start", "end"]].min(axis=1).fillna(site.closes) - tasks["eligible"]).fillna(-1)
            is_it = runs["job_id"] == (task := tasks["job_id"][waits.idxmax()])
            notes.append(f"{job_id} is an array, so this is {task}, the task that waited longest")
        else:
            is_it = runs["job_id"].isin(runs["job_id"][runs["raw_id"] == int(job_id)])
    if not is_it.any():
        raise InputError(
            f"the site has no job {shown(job_id)}; give an id as sacct shows it, such as {runs['job_id'].iloc[-1]}, "
            f"of a job from {as_date(site.opens, 0)} to {as_date(site.closes, 0)}"
        )
    numbers = job_numbers(runs[is_it].reset_index(drop=True))
    if numbers.nunique() > 1:
        notes.append(f"Slurm used the id {job_id} for {numbers.nunique()} jobs, and this is the last")
    return runs[is_it][(numbers == numbers.iloc[-1]).to_numpy()], notes


def _reservation(site: Site, number: int, user: str, with_names: bool) -> str:
    """Name a reservation. Slurm names one that was given no name after its first user."""
    one = site.reservations[number]
    owner = one.name.rpartition("_")[0]
    is_private = not with_names and owner != user and owner in site.runs["user"].cat.categories
    name = "another user's reservation" if is_private else f"the reservation {one.name}"
    return f"{name} ({counted(len(one.nodes), 'node[s]')}, {as_date(one.begin, 0)} to {as_date(one.end, 0)})"


class _Watch:
    """Follows one run through its wait."""

    def __init__(self, site: Site, run: pd.DataFrame, with_names: bool) -> None:
        self._with_names, self._run = with_names, run.iloc[0]
        peaks = site.usage_of_jobs(site)[0]["peak_memory_mb"][site.jobs["line"] == self._run["line"]]
        self._site, alternatives, rows = other_requests(site, run, peaks.max())
        self._shadow = shadow = Shadow(self._site, rows)
        self._onlooker, self._job = Onlooker(shadow), int(shadow.runs.index.get_indexer(run.index)[0])
        self._rivals, self.trials = Rivals(self._onlooker, self._job), Trials(self._onlooker, self._job, alternatives)
        self._earlier = np.flatnonzero(shadow.units[: self._job] == shadow.units[self._job])
        self.patience, self.is_exact = shadow.patience, True

    def _own(self, look: Look) -> tuple[int, int]:
        """Return which of a look's sets has the job, and how many tasks of its array were waiting before it."""
        earlier = int((self._onlooker.run.state.progress["state"][self._earlier] == records.WAITING).sum())
        sets = np.flatnonzero(self._shadow.units[look.job] == self._shadow.units[self._job])
        if not len(sets):
            return -1, earlier
        return int(sets[min(int(look.jobs[sets].cumsum().searchsorted(earlier, side="right")), len(sets) - 1)]), earlier

    def _detail(self, look: Look, at: int) -> str:
        cause, site = look.cause[at], self._site
        if cause in (looks.LIMIT, looks.LICENSE):
            limit = setting_of(self._shadow.options.limits.counted[look.counter[at]], site.configuration)
            if cause == looks.LICENSE:
                return f"It needed {name_of(limit)}, and too few were free."
            return f"It was held by the limit {name_of(limit)}, which allows {meaning_of(limit)}."
        if cause == looks.RESERVATION and look.reservation[at] >= 0:
            name = _reservation(site, look.reservation[at], self._run["user"], self._with_names)
            return f"It could not have reached its time limit without using nodes of {name}."
        if cause == looks.RESOURCES:
            waited_for = "the jobs that it preempted had yet to stop"
            return f"It was first in line, but {_SHORTAGES.get(look.short_of[at], waited_for)}."
        return {
            looks.RESERVATION: "Too few of the nodes of its reservation could take it.",
            looks.DOWN: "The nodes that could have taken it were down or drained.",
            looks.PRIORITY: "",
            looks.SCHEDULER: "There was room for it, and it waited for a pass of the scheduler to reach it.",
            looks.UNEXPLAINED: "The model would have started it, and the site's files do not say why Slurm did not.",
        }[cause]

    def spells(self, begin: int, end: int) -> list[_Spell]:
        """Explain the wait from `begin` to `end`."""
        allocated = int(min(end, self._shadow.runs["start"].fillna(end).iloc[self._job]))
        opens, found = min(max(begin, self._site.opens), allocated), []
        if begin < opens:
            found.append(_Spell(begin, opens, looks.UNEXPLAINED, "This was before the period that was collected."))
        times, self.is_exact = moments(self._site, self._shadow, opens, allocated, _MOST_LOOKS)
        for time, following in pairwise(times.tolist()):
            look = self._onlooker.look(time)
            at, earlier = self._own(look)
            cause, detail = looks.UNEXPLAINED, "The model does not have it in the queue then."
            if at >= 0:
                cause, detail = int(look.cause[at]), self._detail(look, at)
            if not found or (found[-1].cause, found[-1].detail) != (cause, detail):
                found.append(_Spell(time, following, cause, detail))
            found[-1].end = following
            if cause == looks.PRIORITY:
                found[-1].ahead.append(self._rivals.now(earlier))
                with_room = "there was room for it, but the nodes were kept for those"
                found[-1].shortages[with_room if look.has_room[at] else _SHORTAGES[look.short_of[at]]] += (
                    following - time
                )
            if cause not in (looks.SCHEDULER, looks.UNEXPLAINED):
                self.trials.try_at(time)
        if allocated < end:
            found.append(_Spell(max(allocated, begin), end, looks.RESOURCES, "Its nodes were powering up."))
        for spell in (spell for spell in found if spell.ahead):
            spell.detail = _behind(spell, self._with_names)
        return found


def _behind(spell: _Spell, with_names: bool) -> str:
    counts = [one.jobs for one in spell.ahead]
    factors = sum((one.factors for one in spell.ahead), Counter[str]())
    users = sum((one.users for one in spell.ahead), Counter[str]())
    jobs = counted(max(counts), "job[s] [was|were]")
    jobs = jobs if min(counts) == max(counts) else f"From {min(counts):,} to {jobs}"
    whose = f" (of {some((user for user, _ in users.most_common()), 3)})" if with_names and users else ""
    factor = f", {'mostly ' * (len(factors) > 1)}by {factors.most_common(1)[0][0]}" if factors else ""
    return f"{jobs} ahead of it{whose}{factor}, and {spell.shortages.most_common(1)[0][0]}."


def _interruption(before: pd.Series, end: int) -> _Spell:
    """Describe the time from the start of a run that was cut short until the job next started."""
    what = "it was preempted" if before["state"] == "PREEMPTED" else "one of its nodes failed"
    ran, again = format_duration(before["end"] - before["start"]), format_duration(end - before["end"])
    detail = f"It ran for {ran} until {what}, lost that work, and waited another {again}."
    return _Spell(int(before["start"]), end, CAUSE_OF_INTERRUPTION[before["state"]], detail)


def _not_eligible(site: Site, run: pd.Series, until: float) -> dict[str, Any]:
    """Describe the time from a job's submission until it became eligible."""
    job = site.jobs[site.jobs["job_id"] == run["job_id"]].iloc[-1]
    if run["reservation"]:
        cause = f"its reservation, {run['reservation']}, had not begun, or it was held"
    elif job["throttle"] > 0:
        cause = f"its array runs at most {counted(int(job['throttle']), 'task[s]')} at once"
    elif len(job["after"]) or run["reason"].startswith("Dependency"):
        cause = "it depended on another job"
    else:
        cause = "it was held, had a begin time, or depended on another job"
    seconds = int(until - run["submit"])
    detail = f"It was not eligible to start, since {cause}." if seconds > 0 else None
    return {"from": iso_time(run["submit"]), "to": iso_time(until), "seconds": max(seconds, 0), "detail": detail}


def why(workload: Workload, job_id: str, with_names: bool) -> dict[str, Any]:
    """Explain a job's wait, from when it was first eligible to its last start, as docs/health.md describes."""
    site = workload.site
    runs, notes = _runs_of(site, job_id.strip())
    is_cut = runs["state"].isin(list(CAUSE_OF_INTERRUPTION)).to_numpy() & runs["start"].notna().to_numpy()
    if earlier := int(np.flatnonzero(np.r_[True, ~is_cut[:-1]])[-1]):
        notes.append("the job was requeued by hand or by itself, so this is its wait since then")
    runs = runs.iloc[earlier:]
    first, last = runs.iloc[0], runs.iloc[-1]
    leaves = runs[["start", "end"]].min(axis=1).fillna(site.closes).astype(int).tolist()
    eligible = int(np.fmin(first["eligible"], leaves[0]))
    spells, sooner = list[_Spell](), []
    if eligible < leaves[0]:
        watch = _Watch(site, runs.iloc[:1], with_names)
        spells = watch.spells(eligible, leaves[0])
        sooner = [
            {"change": one.change, "option": one.option, "start": iso_time(time), "seconds": leaves[0] - time}
            for one, time in watch.trials.found
            if leaves[0] - time > watch.patience
        ]
        if not watch.is_exact:
            step = format_duration((leaves[0] - eligible) / _MOST_LOOKS)
            notes.append(f"the queue was looked at every {step}, so the times are no more exact than that")
    spells += [_interruption(run, end) for (_, run), end in zip(runs.iterrows(), leaves[1:]) if end > run["start"]]
    causes = dict.fromkeys(CAUSES, 0)
    for spell in spells:
        causes[CAUSES[spell.cause]] += spell.end - spell.begin
    return {
        "job_id": str(last["job_id"]),
        "state": "started" if pd.notna(last["start"]) else "cancelled" if pd.notna(last["end"]) else "pending",
        "partition": str(last["partition"]),
        "wait": leaves[-1] - eligible,
        "causes": causes,
        "timeline": [
            {"from": iso_time(one.begin), "to": iso_time(one.end), "cause": CAUSES[one.cause], "detail": one.detail}
            for one in spells
        ],
        "not_eligible": _not_eligible(site, first, eligible),
        "sooner": sooner,
        "last_reason": str(first["reason"]),
        "notes": notes,
    }
