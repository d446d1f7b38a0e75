"""A row for each run that sacct recorded. A job that was requeued has several, and one that never started has one.

`submit`, `eligible`, `start` and `end` are NaN where they have not come. `partitions` are those that the job listed,
`request` indexes the site's requests, and `cpus`, `nodes` and `gpus` are what it had. `array` is an array's id, or -1.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from simcore.inputs import limits
from simcore.inputs.durations import clock_seconds
from simcore.inputs.errors import InputError, shown
from simcore.site.reading import requests
from simcore.site.reading.folder import Folder, some
from simcore.site.reading.rows import SACCT, read_rows
from simcore.site.settings.description import ROOT, YEAR, Request
from simcore.site.settings.hardware import Hardware
from simcore.slurmconf.conf import Conf
from simcore.slurmconf.submit_line import scheduling_options
from simcore.slurmconf.values import amount, names

_TEXTS = ("user", "account", "partition", "qos", "reservation", "nodelist", "jobname", "reason")
_TIMES = ("submit", "eligible", "start", "end")
_WANTED = {
    "jobid",
    "jobidraw",
    "state",
    "priority",
    "submitline",
    "elapsedraw",
    "timelimit",
    "timelimitraw",
    *_TIMES,
    *_TEXTS,
    *requests.COLUMNS,
}
_WITHOUT = {
    "SubmitLine": "dependencies and array throttles stay put: each job becomes eligible when it really did",
    "Eligible": "jobs are eligible when they are submitted, unless their submit lines say otherwise",
    "ReqTRES": "jobs are taken to have asked for what they were given",
    "User": "all jobs are one user's",
    "Account": "all jobs are root's",
    "QOS": "no job has one",
    "State": "no job is known to have been requeued",
    "NodeList": "jobs that ran when the period opened are placed afresh, and no audit can be made",
}
_MOST_TASKS = 10_000  # of an array that is still waiting
UNMODELLED_OPTIONS = (
    "licenses",
    "switches",
    "contiguous",
    "spread-job",
    "time-min",
    "deadline",
    "oversubscribe",
    "hint",
    "threads-per-core",
)


def read_runs(folder: Folder, conf: Conf) -> tuple[pd.DataFrame, list[Request]]:
    table = read_rows(folder, _WANTED)
    for name, assumed in _WITHOUT.items():
        if name.lower() not in table or (name == "SubmitLine" and table["submitline"].eq("").all()):
            folder.note(f"{SACCT} has no {name}, so {assumed}")
    if not {"reqtres", "alloctres", "ncpus", "reqcpus"} & set(table):
        raise InputError(
            f"{SACCT}, line 1: has no ReqTRES, AllocTRES or NCPUS, so jobs' sizes are not known; "
            "run `schedfront collect`"
        )
    table = table.assign(**dict.fromkeys(_WANTED - set(table), ""))
    table = _one_row_a_run(folder, table)
    runs = pd.DataFrame({name: _times(table[name]) for name in _TIMES}, table.index)
    _check_times(folder, runs)
    runs["elapsed"] = np.where(
        (elapsed := _each(table["elapsedraw"], amount)) >= 0,
        np.fmin(elapsed, runs["end"] - runs["start"]),
        runs["end"] - runs["start"],
    )
    runs["limit"] = np.fmin(60 * _each(table["timelimitraw"], amount), _each(table["timelimit"], clock_seconds))
    runs["limit"] = np.minimum(runs["limit"].where(runs["limit"] > 0), 10 * YEAR)
    runs["state"] = table["state"].str.replace(r" .*", "", regex=True).astype("category")
    runs["billing"] = _each(table["alloctres"].str.extract(r"billing=([0-9]{1,12})", expand=False).fillna(""), amount)
    runs["priority"] = pd.to_numeric(table["priority"], errors="coerce").astype(float)
    runs["job_id"], runs["raw_id"] = table["jobid"], np.fmax(_each(table["jobidraw"], amount), -1)
    usual = next((name for name, keys in conf.partitions.items() if keys.get("default", "").upper() == "YES"), "all")
    for name, blank in (("user", "unknown"), ("account", ROOT), ("partition", usual)):
        table[name] = table[name].mask(table[name] == "", blank)
    listed = table["partition"]
    table["partition"] = listed.str.replace(r",.*", "", regex=True)
    for name in _TEXTS:
        runs[name] = table[name].astype("category")
    found = _add_options(runs, table.assign(listed=listed), conf)
    runs["billing"] = runs["billing"].fillna(runs["cpus"])
    return _with_each_task(runs[runs["submit"].notna()]), found


def _each(column: pd.Series, convert: Callable[[str], Any]) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    return np.array([convert(text) for text in distinct], float)[codes]


def _one_row_a_run(folder: Folder, table: pd.DataFrame) -> pd.DataFrame:
    if (odd := ~table["jobid"].str.fullmatch(r"[0-9]{1,12}(?:_[0-9]{1,9}|_\[.*|\+[0-9]+)?(?:\..*)?")).any():
        raise InputError(
            f"{SACCT}, line {odd.idxmax()}: {shown(table['jobid'][odd.idxmax()])} is not a job id; correct or remove it"
        )
    is_step = table["jobid"].str.contains(r"^[^\[]*\.", regex=True)
    repeated = table.duplicated(["jobid", "submit", "start"], keep="last")
    for left_out, what in ((is_step, "job steps"), (repeated & ~is_step, "repeats of a run")):
        if left_out.any():
            folder.note(f"{left_out.sum():,} rows of {SACCT} are {what}, and are left out")
    return table[~(is_step | repeated)] if (is_step | repeated).any() else table


def _times(column: pd.Series) -> pd.Series:
    stamps = pd.to_datetime(
        column.where(column.str.fullmatch(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")), format="ISO8601", errors="coerce"
    )
    seconds = (stamps - pd.Timestamp(0, unit="s")).dt.total_seconds()
    seconds = seconds.fillna(column.where(column.str.fullmatch("[0-9]{9,10}")).astype(float))
    if (bad := seconds.isna() & ~column.isin(("", "Unknown", "None"))).any():
        raise InputError(
            f"{SACCT}, line {bad.idxmax()}: {shown(column[bad.idxmax()])} is not a time like 2025-03-01T14:30:00; "
            "collect again, and keep spreadsheets away from the file"
        )
    return seconds


def _check_times(folder: Folder, runs: pd.DataFrame) -> None:
    """Times that contradict each other are put in order."""
    middle = runs["submit"].median()
    if (far := (runs[["submit", "start", "end"]] - middle).abs().max(axis=1) > limits.SITE_YEARS * YEAR / 2).any():
        raise InputError(
            f"{SACCT}, line {far.idxmax()}: is decades from the other jobs, "
            f"and they may span {limits.SITE_YEARS} years; correct or remove it"
        )
    if (lost := runs["submit"].isna()).any():
        folder.note(f"{SACCT}, line {some(runs.index[lost])}: has no Submit, and is left out")
    if (odd := (runs["start"] < runs["submit"]) | (runs["end"] < runs["start"])).any():
        folder.note(
            f"{SACCT}, line {some(runs.index[odd])}: its times are out of order, "
            "so each is taken to be no earlier than the one before"
        )
    runs["start"] = np.maximum(runs["start"], runs["submit"])
    runs["end"] = runs["end"].mask(runs["end"] < runs["start"], runs["start"])
    runs["eligible"] = np.maximum(runs["eligible"], runs["submit"]).mask(
        runs["start"].notna() & ~(runs["eligible"] <= runs["start"]), runs["submit"]
    )


def _add_options(runs: pd.DataFrame, table: pd.DataFrame, conf: Conf) -> list[Request]:
    """What submit lines and requests say. Each distinct one is worked out once."""
    hardware, known, found = Hardware(conf), dict[Any, Any](), dict[Request, int]()
    columns: dict[str, list[Any]] = {
        name: []
        for name in (
            "request",
            "partitions",
            "dependency",
            "throttle",
            "nice",
            "requeues",
            "is_held",
            "ignored",
            "reservation",
        )
    }
    kinds = table.groupby([*requests.COLUMNS, "listed"], sort=False).ngroup()
    rows = table[[*requests.COLUMNS, "listed"]][~kinds.duplicated()].to_dict("records")
    for number, kind, line, recorded in zip(table.index, kinds.tolist(), table["submitline"], table["reservation"]):
        options, row = scheduling_options(line), rows[kind]
        if (key := (kind, *map(options.get, requests.OPTIONS))) not in known:
            try:
                request, size = requests.request_of(row, options, conf, hardware)
            except InputError as error:
                raise InputError(f"{SACCT}, line {number}: {error}; correct or remove it") from None
            known[key] = (found.setdefault(request, len(found)), *size)
        asked, nice = options.get("partition", ""), options.get("nice", "0") or "100"
        columns["request"].append(known[key])
        columns["partitions"].append(asked if "," in asked and row["partition"] in names(asked) else row["listed"])
        columns["dependency"].append(options.get("dependency", ""))
        columns["throttle"].append(
            int(match[1]) if (match := re.search(r"%([0-9]{1,9})$", options.get("array", ""))) else 0
        )
        columns["nice"].append(int(nice) if re.fullmatch(r"-?[0-9]{1,10}", nice) else 0)
        columns["requeues"].append(1 if "requeue" in options else 0 if "no-requeue" in options else -1)
        columns["reservation"].append(recorded or options.get("reservation", ""))  # sacct leaves some blank
        columns["is_held"].append("hold" in options or "begin" in options)
        columns["ignored"].append(
            ",".join(
                name
                for name in UNMODELLED_OPTIONS
                if name in options or (name == "licenses" and "license/" in row["reqtres"])
            )
        )
    runs[["request", "cpus", "nodes", "gpus"]] = np.array(columns.pop("request"), np.int64).reshape(-1, 4)
    for name, values in columns.items():
        runs[name] = pd.Categorical(values) if values and isinstance(values[0], str) else values
    return list(found)


def _with_each_task(runs: pd.DataFrame) -> pd.DataFrame:
    """The tasks of an array that never started share a row, such as `12_[4-9%2]`."""
    ids = runs["job_id"]
    shared = ids.str.contains("_[", regex=False)
    runs = runs.assign(line=runs.index)
    if shared.any():
        tasks = runs[shared].assign(job_id=ids[shared].map(_task_ids)).explode("job_id").dropna(subset="job_id")
        runs = pd.concat([runs[~shared], tasks.astype({"job_id": "str"})])
    parts = runs["job_id"].str.extract(r"^([0-9]+)(?:_([0-9]+))?").astype(float)
    runs = runs.assign(number=parts[0].astype(np.int64), task=parts[1].fillna(-1).astype(np.int64))
    runs = runs.assign(
        array=runs["number"].where(runs["task"] >= 0, -1),
        raw_id=runs["raw_id"].where(runs["raw_id"] >= 0, runs["number"]),
    )
    return runs.sort_values(["submit", "number", "task"], kind="stable").reset_index(drop=True)


def _task_ids(text: str) -> list[str]:
    array, _, ranges = text.partition("_[")
    tasks: list[int] = []
    for first, last, stride in re.findall(
        r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([0-9]{1,9}))?)?", ranges.partition("%")[0]
    ):
        tasks += range(int(first), int(last or first) + 1, int(stride or 1) or 1)[: _MOST_TASKS - len(tasks)]
    return [f"{array}_{task}" for task in tasks]
