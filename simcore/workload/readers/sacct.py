"""From a scheduler's accounting, in sacct's columns, to jobs."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from simcore.inputs import limits
from simcore.inputs.counting import counted
from simcore.inputs.durations import clock_seconds
from simcore.inputs.errors import InputError, unknown
from simcore.workload.clean import RawLog
from simcore.workload.readers.clocks import clock_doubts, in_utc, months_in_digits, offset_at
from simcore.workload.readers.energy import add_power, share_nodes
from simcore.workload.readers.options import ReadOptions
from simcore.workload.readers.records import Records
from simcore.workload.readers.sacct_fields import JOB_ID, STAMP
from simcore.workload.readers.sacct_pieces import cut_doubts, joined
from simcore.workload.readers.sacct_rows import EXPORT

SHARED_NODES = "jobs overlap on single nodes, so this site shares them; read the log with unit: cpus"
_NO_TIME = ("", "Unknown", "None")
_NO_LIMIT = ("UNLIMITED", "Partition_Limit")
_COUNT = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?)([KMGTP]?)")
_COUNT_COLUMNS = {"nodes": ("nnodes", "allocnodes", "reqnodes"), "cpus": ("alloccpus", "ncpus", "reqcpus"), "gpus": ()}
_TEXTS = {"user": "user", "group": "account", "queue": "partition", "qos": "qos"}
COLUMNS = {
    *("jobid", "jobidraw", "submit", "eligible", "start", "end", "elapsed", "elapsedraw", "timelimit", "timelimitraw"),
    *("alloctres", "reqtres", "consumedenergyraw", "state", "nodelist", "suspended", "cluster", *_TEXTS.values()),
    *_COUNT_COLUMNS["nodes"],
    *_COUNT_COLUMNS["cpus"],
}


def _amount(text: str) -> float:
    """A count that Slurm may have shortened: `1.50K` is 1,536."""
    match = _COUNT.fullmatch(text)
    return round(float(match[1]) * 1024 ** " KMGTP".index(match[2] or " ")) if match else np.nan


def _exact(text: str) -> float:
    """Slurm shortens exactly only to a whole or a half."""
    return _amount(text) if re.fullmatch(r"[0-9.]*|[1-9][0-9]*(?:\.[05]0)?[KMGTP]", text) else np.nan


def _tracked(tres: str, what: str, amount: Callable[[str], float]) -> float:
    """One resource from a TRES string. Burst buffer is in GiB."""
    amounts = dict(item.partition("=")[::2] for item in tres.split(","))
    if what == "bb":  # MiB, unless it has a unit
        sizes = [
            _amount(size if size[-1:].isalpha() else f"{size}M")
            for key, size in amounts.items()
            if key.startswith("bb/")
        ]
        return sum(sizes) / 2**30 if sizes else np.nan
    if what == "gpus" and "gres/gpu" not in amounts:  # the untyped entry already counts the typed ones
        return sum(amount(count) for key, count in amounts.items() if key.startswith("gres/gpu:"))
    return amount(amounts.get({"nodes": "node", "cpus": "cpu", "gpus": "gres/gpu"}[what], ""))


def _each(column: pd.Series, convert: Callable[[str], float | None]) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    return np.array([convert(text) for text in distinct], float)[codes]


def seconds_of(text: pd.Series) -> np.ndarray:
    """Since 1970, by the clock that wrote them. NaN for what is no time."""
    text = months_in_digits(text)
    stamps = pd.to_datetime(text.where(text.str.fullmatch(STAMP)), format="ISO8601", errors="coerce")
    seconds = (stamps - pd.Timestamp(0, unit="s")).dt.total_seconds()
    return seconds.fillna(text.where(text.str.fullmatch("[0-9]{9,10}")).astype(float)).to_numpy(float)


def duration_of(table: pd.DataFrame, name: str = "elapsed", raw_unit: float = 1) -> np.ndarray:
    """From the `Raw` column where that has it. `UNLIMITED` and the like are unknown."""
    found = raw_unit * _each(table[f"{name}raw"], _amount) if f"{name}raw" in table else np.full(len(table), np.nan)
    return np.where(np.isnan(found), _each(table[name], clock_seconds), found) if name in table else found


def _unlimited(table: pd.DataFrame) -> np.ndarray:
    """1 for a job that set no time limit, as opposed to one whose limit the log does not give."""
    name = "timelimitraw" if "timelimitraw" in table else "timelimit"
    return np.where(table[name].isin(_NO_LIMIT) if name in table else np.zeros(len(table)), 1.0, np.nan)


def _resource(table: pd.DataFrame, what: str, amount: Callable[[str], float] = _amount) -> np.ndarray:
    """From the first column that gives it, job by job."""
    plain = [_each(table[name], amount) for name in _COUNT_COLUMNS.get(what, ()) if name in table]
    tres = [
        _each(table[name], lambda text: _tracked(text, what, amount))
        for name in ("alloctres", "reqtres")
        if name in table
    ]
    if not plain + tres and what != "bb":
        raise InputError(f"has no column that counts {what}; choose another unit, or from Slurm {EXPORT}")
    result = np.full(len(table), np.nan)
    for values in (*plain[:2], *tres[:1], *plain[2:], *tres[1:]):
        result = np.where(result > 0, result, values)
    return result


def _counts(table: pd.DataFrame, unit: str, notices: list[str]) -> np.ndarray:
    """A column with the exact count is preferred to one in which it was rounded to something like 1.02K."""
    exact, rounded = _resource(table, unit, _exact), _resource(table, unit)
    counts = np.where(abs(exact - rounded) <= np.maximum(6, rounded / 100), exact, rounded)
    is_rounded = ~np.isnan(rounded) & (counts != exact)
    if (is_rounded & (rounded < 1000)).any():
        raise InputError(f"its counts of {unit} are rounded to thousands, which loses them; export with --noconvert")
    if is_rounded.any():
        told = counted(int(is_rounded.sum()), "job[s] [has|have] a count rounded like 1.02K")
        notices.append(f"{told}, which may be 0.5% out; export with --noconvert")
    return counts


def _of_one_cluster(table: pd.DataFrame, name: str | None) -> tuple[pd.DataFrame, int]:
    """And how many rows are of others."""
    found = sorted(set(table["cluster"].unique()) - {""}) if "cluster" in table else []
    if name is None and len(found) > 1:
        raise InputError(f"has the jobs of several clusters ({', '.join(found[:10])}); choose one with --cluster-name")
    if name is not None and name not in found:
        raise InputError(unknown("cluster", name, found) if found else "names no cluster; drop cluster_name")
    return (table, 0) if name is None else (table[table["cluster"] == name], int((table["cluster"] != name).sum()))


def _moments(table: pd.DataFrame, zone: str | None, notices: list[str]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """And which rows have a time that cannot be read."""
    names, malformed = (
        [name for name in ("submit", "eligible", "start", "end") if name in table],
        np.zeros(len(table), bool),
    )
    moments = {name: seconds_of(table[name]) for name in names}
    for name in names:
        malformed |= np.isnan(moments[name]) & ~table[name].isin(_NO_TIME).to_numpy()
    held = duration_of(table) + np.nan_to_num(duration_of(table, "suspended"))
    if table["submit"].str.contains(":", regex=False).any():
        if zone is not None:
            moments, told = in_utc(moments, zone, held, job_numbers(table["jobid"]))
            notices += told
        notices += clock_doubts(moments, held, zone)
    return dict.fromkeys(("eligible", "end"), np.full(len(table), np.nan)) | moments, malformed


def job_numbers(ids: pd.Series) -> np.ndarray:
    return ids.str.extract("^([0-9]{1,15})", expand=False).astype(float).to_numpy()


def _queues(listed: pd.Series, kept: str | None, ran: np.ndarray, notices: list[str]) -> pd.Series:
    """sacct may give all the partitions that a job was sent to."""
    if not (count := int((listed.str.contains(",", regex=False) & ran).sum())):
        return listed
    which = "the first" if kept is None else "the one that is kept, if it is among them"
    notices.append(counted(count, "job[s] list[s|] several partitions, and [is|are] taken to have run in ") + which)
    return listed.map({text: kept if kept in text.split(",") else text.partition(",")[0] for text in listed.unique()})


def read_accounting(records: Records, format: str, options: ReadOptions) -> RawLog:
    table, notices = records.table, list[str]()
    if not {"submit", "start"} <= set(table) or not {"end", "elapsed", "elapsedraw"} & set(table):
        raise InputError(f"needs the columns Submit, Start, and End or Elapsed; {EXPORT}")
    table, elsewhere = _of_one_cluster(
        table if "jobid" in table else table.rename(columns={"jobidraw": "jobid"}), options.cluster_name
    )
    repeated = table.duplicated()  # exports of consecutive periods both list the jobs that span their border
    is_step = table["jobid"].str.contains(".", regex=False) & ~repeated
    if is_step.any():
        notices.append(counted(int(is_step.sum()), "job step[s] [was|were] left out, since steps are not jobs"))
    table, told = joined(table[~(repeated | is_step)], seconds_of, duration_of)
    table, notices = table.reset_index(drop=True), notices + told
    moments, bad = _moments(table, options.timezone, notices)
    submit, eligible, start, end = (moments[name] for name in ("submit", "eligible", "start", "end"))
    notices += cut_doubts(submit, start, end) if format.startswith("sacct") else []
    submit = np.where(np.isnan(eligible) | (eligible > start), submit, eligible)
    elapsed, between = duration_of(table), end - start - np.nan_to_num(duration_of(table, "suspended"))
    runtime = np.where(np.isnan(start) | (start == end), np.nan, np.where(np.isnan(elapsed), between, elapsed))
    unit = options.unit or ("cpus" if format == "sge" else "nodes")
    numbers = {"submit": submit, "runtime": runtime, "wait": start - submit, "nodes": _counts(table, unit, notices)}
    numbers |= {"requested_time": duration_of(table, "timelimit", 60), "bb_gb": _resource(table, "bb")}
    numbers["unlimited"] = _unlimited(table)
    unended = np.isnan(end) if "end" in table else np.zeros(len(table), bool)
    if "state" in table:
        unended = unended | table["state"].str.match("RUNNING|PENDING|SUSPENDED").to_numpy()
    if unit == "nodes" and "nodelist" in table and share_nodes(table["nodelist"], start, runtime, numbers["nodes"]):
        notices.append(SHARED_NODES)
    elif unit == "nodes" and "consumedenergyraw" in table:
        notices += add_power(_each(table["consumedenergyraw"], _amount), numbers)
    bounds = {"nodes": limits.UNITS, "bb_gb": limits.AMOUNT, "power_w": limits.AMOUNT}
    bad = bad | ~table["jobid"].str.fullmatch(JOB_ID.pattern).to_numpy(bool)
    for name, values in numbers.items():
        bad = bad | (np.abs(values) > bounds.get(name, limits.SECONDS))
    if bad.all() and format == "sacct" and (len(bad) or records.malformed):
        raise InputError(
            "no row can be read; no field may hold the delimiter, and times must look like 2024-04-03T14:30:00, which "
            f"a spreadsheet or SLURM_TIME_FORMAT may have changed. Read it with format: table and its columns mapped, "
            f"or {EXPORT}"
        )
    if format == "jobcomp" and np.isnan(submit).all():
        raise InputError(f"has no SubmitTime, which older versions of Slurm left out; {EXPORT}")
    if "partition" in table:
        table["partition"] = _queues(table["partition"], options.partition, runtime > 0, notices)
    texts = {name: table[column].mask(table[column] == "") for name, column in _TEXTS.items() if column in table}
    dropped = {"malformed": records.malformed + int(bad.sum()), "listed twice": int(repeated.sum())}
    return RawLog(
        numbers={name: values[~bad] for name, values in numbers.items()},
        texts={name: values[~bad] for name, values in {"job_id": table["jobid"], **texts}.items()},
        format=format,
        unended=unended[~bad],
        dropped=dict(+Counter(dropped | {"of another cluster": elsewhere})),
        notices=tuple(notices),
        origin=offset_at(np.fmin.reduce(submit[~bad], initial=np.inf), options.timezone),
    )
