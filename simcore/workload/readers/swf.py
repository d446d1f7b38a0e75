"""The Standard Workload Format of the Parallel Workloads Archive."""

import io
import re
import warnings
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from simcore.inputs import limits
from simcore.inputs.durations import NUMBER
from simcore.inputs.errors import InputError, shown
from simcore.workload.clean import RawLog

FIELDS = 18
_ID, _SUBMIT, _WAIT, _RUNTIME, _ALLOCATED = range(5)
_REQUESTED, _TIME_LIMIT, _USER, _GROUP, _QUEUE = 7, 8, 11, 12, 14
_FIRST_ROW = re.compile(rb"^[ \t]*([^;\s][^\r\n]*)", re.MULTILINE)
_HEADER_LINE = re.compile(r"^[ \t]*;[ \t]*(\w+):[ \t]*(\S+)", re.MULTILINE)
_BOM = b"\xef\xbb\xbf"


def is_swf(content: bytes) -> bool:
    opening = content[: 2**20].removeprefix(_BOM).replace(b"\r", b"\n")
    row = _FIRST_ROW.search(opening)
    if row is None:
        return opening.lstrip().startswith(b";")
    fields = row[1].decode("latin-1").split()
    return len(fields) >= 5 and sum(bool(NUMBER.fullmatch(field)) for field in fields) > len(fields) / 2


def read_swf(content: bytes) -> RawLog:
    content = content.removeprefix(_BOM)
    try:
        with warnings.catch_warnings(action="ignore"):  # a file with no rows is reported below
            rows = np.loadtxt(_lines(content), comments=";", ndmin=2)
    except ValueError:
        raise _first_fault(content) from None
    if len(rows) == 0:
        raise InputError("it holds no jobs")
    if rows.shape[1] < FIELDS or not (rows.min() >= -limits.SECONDS and rows.max() <= 1e15):
        raise _first_fault(content)
    nodes = np.where(rows[:, _REQUESTED] > 0, rows[:, _REQUESTED], rows[:, _ALLOCATED])
    if rows[:, [_SUBMIT, _WAIT, _RUNTIME, _TIME_LIMIT]].max() > limits.SECONDS or nodes.max() > limits.UNITS:
        raise _first_fault(content)
    numbers = {
        "submit": np.where(rows[:, _SUBMIT] >= 0, rows[:, _SUBMIT], np.nan),
        "runtime": rows[:, _RUNTIME],
        "nodes": np.ceil(nodes),
        "requested_time": rows[:, _TIME_LIMIT],
        "wait": rows[:, _WAIT],
    }
    texts = {"job_id": pd.Series(rows[:, _ID].astype(np.int64))}
    for name, field in (("user", _USER), ("group", _GROUP), ("queue", _QUEUE)):
        texts[name] = pd.Series(rows[:, field].astype(np.int64), dtype="Int64").mask(rows[:, field] < 0)
    header = dict(_HEADER_LINE.findall(content[: 2**20].decode("latin-1").replace("\r", "\n")))
    capacity = _integer(header.get("MaxProcs"))
    capacity = capacity if capacity and 0 < capacity <= limits.UNITS else None
    return RawLog(numbers, texts, "swf", origin=_origin(header, float(rows[:, _SUBMIT].max())), capacity=capacity)


def _lines(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), "latin-1")  # only ASCII matters, whatever the comments are in


def _first_fault(content: bytes) -> InputError:
    width = 0
    for number, line in enumerate(_lines(content), 1):
        if fields := line.partition(";")[0].split():
            width = width or max(len(fields), FIELDS)
            if len(fields) != width:
                return InputError(f"line {number} has {len(fields)} fields, not {width}; complete or remove it")
            for position, field in enumerate(fields, 1):
                if not NUMBER.fullmatch(field):
                    return InputError(
                        f"line {number}, field {position}: {shown(field)} is not a number; -1 means unknown"
                    )
                if abs(float(field)) > (limits.UNITS if position - 1 in (_ALLOCATED, _REQUESTED) else limits.SECONDS):
                    return InputError(
                        f"line {number}, field {position}: {shown(field)} is beyond the limit; correct it"
                    )
    return InputError(f"is not SWF, which has {FIELDS} numbers on each line")


def _integer(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch("[-+]?[0-9]{1,11}", text) else None


def _origin(header: dict[str, str], last_submit: float) -> float | None:
    """When submit time 0 was, on the site's clock as it stood then."""
    start = _integer(header.get("UnixStartTime")) or 0
    if start <= 0 and last_submit < 5e8:
        return None
    try:
        offset = datetime.fromtimestamp(start, UTC).astimezone(ZoneInfo(header["TimeZoneString"])).utcoffset()
        return start + (offset.total_seconds() if offset else 0.0)
    except (KeyError, ValueError, OSError):
        return float(start + (_integer(header.get("TimeZone")) or 0))
