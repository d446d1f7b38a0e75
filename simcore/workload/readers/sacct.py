"""The output of Slurm's `sacct --parsable2` or `--parsable`."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd

from simcore.inputs import limits
from simcore.inputs.durations import clock_seconds
from simcore.inputs.errors import InputError
from simcore.workload.clean import RawLog
from simcore.workload.readers.sacct_rows import EXPORT, JOB_ID, STAMP, split_rows

Unit = Literal["nodes", "cpus", "gpus"]
SHARED_NODES = "jobs overlap on single nodes, so this site shares them; read the log with unit: cpus"
_NO_TIME = ("", "Unknown", "None")
_NO_LIMIT = ("UNLIMITED", "Partition_Limit")
_COUNT = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?)([KMGTP]?)")
_COUNT_COLUMNS = {"nodes": ("nnodes", "allocnodes", "reqnodes"), "cpus": ("alloccpus", "ncpus", "reqcpus"), "gpus": ()}
_TEXTS = {"user": "user", "group": "account", "queue": "partition", "qos": "qos"}
_USED = {
    *("jobid", "jobidraw", "submit", "eligible", "start", "end", "elapsed", "elapsedraw", "timelimit", "timelimitraw"),
    *("alloctres", "reqtres", "consumedenergyraw", "state", "nodelist", *_TEXTS.values()),
    *_COUNT_COLUMNS["nodes"],
    *_COUNT_COLUMNS["cpus"],
}


def _amount(text: str) -> float:
    """A count that Slurm may have shortened: `1.50K` is 1,536."""
    match = _COUNT.fullmatch(text)
    return round(float(match[1]) * 1024 ** " KMGTP".index(match[2] or " ")) if match else np.nan


def _tracked(tres: str, what: str) -> float:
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
        return sum(_amount(count) for key, count in amounts.items() if key.startswith("gres/gpu:"))
    return _amount(amounts.get({"nodes": "node", "cpus": "cpu", "gpus": "gres/gpu"}[what], ""))


def _each(column: pd.Series, convert: Callable[[str], float | None]) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    return np.array([convert(text) for text in distinct], float)[codes]


class _Columns:
    def __init__(self, table: pd.DataFrame) -> None:
        self._table, self.absent = table, np.full(len(table), np.nan)
        self.malformed = np.zeros(len(table), bool)

    def times(self, name: str) -> np.ndarray:
        if name not in self._table:
            return self.absent
        text = self._table[name]
        stamps = pd.to_datetime(text.where(text.str.fullmatch(STAMP)), format="ISO8601", errors="coerce")
        seconds = (
            (stamps - pd.Timestamp(0, unit="s"))
            .dt.total_seconds()
            .fillna(text.where(text.str.fullmatch("[0-9]{9,10}")).astype(float))
        )
        self.malformed |= (seconds.isna() & ~text.isin(_NO_TIME)).to_numpy()
        return seconds.to_numpy(float)

    def duration(self, name: str, raw_unit: float) -> np.ndarray:
        """From the `Raw` column if there is one. `UNLIMITED` and the like are unknown."""
        if f"{name}raw" in self._table:
            return raw_unit * _each(self._table[f"{name}raw"], _amount)
        return _each(self._table[name], clock_seconds) if name in self._table else self.absent

    def unlimited(self) -> np.ndarray:
        """1 for a job that set no time limit, as opposed to one whose limit the log does not give."""
        name = "timelimitraw" if "timelimitraw" in self._table else "timelimit"
        return np.where(self._table[name].isin(_NO_LIMIT), 1.0, np.nan) if name in self._table else self.absent

    def resource(self, what: str) -> np.ndarray:
        """From the first column that gives it, job by job."""
        plain = [_each(self._table[name], _amount) for name in _COUNT_COLUMNS.get(what, ()) if name in self._table]
        tres = [
            _each(self._table[name], lambda text: _tracked(text, what))
            for name in ("alloctres", "reqtres")
            if name in self._table
        ]
        if not plain + tres and what != "bb":
            raise InputError(f"has no column that counts {what}; add AllocTRES, or {EXPORT}")
        result = self.absent
        for values in (*plain[:2], *tres[:1], *plain[2:], *tres[1:]):
            result = np.where(result > 0, result, values)
        return result


def read_sacct(text: str, unit: Unit | None) -> RawLog:
    table, malformed = split_rows(text, _USED)
    if not {"submit", "start"} <= set(table) or not {"end", "elapsed", "elapsedraw"} & set(table):
        raise InputError(f"needs the columns Submit, Start, and End or Elapsed; {EXPORT}")
    ids = table["jobid" if "jobid" in table else "jobidraw"]
    repeated = table.duplicated()  # exports of consecutive periods both list the jobs that span their border
    table, ids = table[~repeated], ids[~repeated]
    repeats = int(repeated.sum())
    is_step = ids.str.contains(".", regex=False)
    table, ids = table[~is_step].reset_index(drop=True), ids[~is_step].reset_index(drop=True)
    columns = _Columns(table)
    submit, eligible, start, end = map(columns.times, ("submit", "eligible", "start", "end"))
    submit = np.where(np.isnan(eligible) | (eligible > start), submit, eligible)
    elapsed = columns.duration("elapsed", 1)
    runtime = np.where(np.isnan(start) | (start == end), np.nan, np.where(np.isnan(elapsed), end - start, elapsed))
    numbers = {"submit": submit, "runtime": runtime, "wait": start - submit, "nodes": columns.resource(unit or "nodes")}
    numbers |= {"requested_time": columns.duration("timelimit", 60), "bb_gb": columns.resource("bb")}
    numbers["unlimited"] = columns.unlimited()
    unended = np.isnan(end) if "end" in table else np.zeros(len(table), bool)
    if "state" in table:
        unended = unended | table["state"].str.match("RUNNING|PENDING|SUSPENDED").to_numpy()
    notices = [f"{is_step.sum():,} job steps were left out, since they are not jobs"] * bool(is_step.any())
    if unit in (None, "nodes"):
        shared = "nodelist" in table and _overlap(table["nodelist"], start, runtime, numbers["nodes"])
        notices += [SHARED_NODES] if shared else _add_power(table, numbers)
    bounds = {"nodes": limits.UNITS, "bb_gb": limits.AMOUNT, "power_w": limits.AMOUNT}
    bad = columns.malformed | ~ids.str.fullmatch(JOB_ID.pattern).to_numpy(bool)
    for name, values in numbers.items():
        bad = bad | (np.abs(values) > bounds.get(name, limits.SECONDS))
    if bad.all() and len(bad):
        raise InputError(
            f"no row can be read; times must look like 2024-04-03T14:30:00, which a spreadsheet or SLURM_TIME_FORMAT "
            f"may have changed. Read it with format: table and its columns mapped, or {EXPORT}"
        )
    texts = {
        "job_id": ids,
        **{name: table[column].mask(table[column] == "") for name, column in _TEXTS.items() if column in table},
    }
    dropped = +Counter({"malformed": malformed + int(bad.sum()), "listed twice": repeats})
    kept = {name: values[~bad] for name, values in numbers.items()}
    return RawLog(
        kept,
        {name: values[~bad] for name, values in texts.items()},
        "sacct",
        unended[~bad],
        dict(dropped),
        tuple(notices),
        0.0,
    )


def _overlap(node_lists: pd.Series, start: np.ndarray, runtime: np.ndarray, nodes: np.ndarray) -> bool:
    """Whether one-node jobs ever share a node for more than a minute."""
    jobs = pd.DataFrame({"node": node_lists, "start": start, "end": start + runtime})[(nodes == 1) & (runtime > 60)]
    jobs = jobs.sort_values("start")
    return bool((jobs["start"] + 60 < jobs.groupby("node")["end"].shift()).any())


def _add_power(table: pd.DataFrame, numbers: dict[str, np.ndarray]) -> list[str]:
    """Energy is a job's own only where it had its nodes to itself. 0 means that none was measured."""
    if "consumedenergyraw" not in table:
        return []
    ran = (numbers["runtime"] > 0) & (numbers["nodes"] > 0)
    watts = _each(table["consumedenergyraw"], _amount) / np.where(ran, numbers["runtime"], np.nan)
    measured = watts > 0
    if not measured.any():
        return []
    numbers["power_w"] = np.where(
        measured, watts, np.median(watts[measured] / numbers["nodes"][measured]) * numbers["nodes"]
    )
    missing = int((ran & ~measured).sum())
    return [f"{missing:,} jobs have no measured energy, and are given the median power a node"] * bool(missing)
