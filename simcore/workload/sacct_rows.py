"""Recognising sacct's output and splitting it into rows, although it escapes nothing."""

import re
from collections.abc import Collection, Iterator

import pandas as pd

from simcore.errors import InputError
from simcore.workload.files import check_length

EXPORT = (
    "export with: TZ=UTC sacct -a -X -D -P --array --noconvert -S FIRST_DAY -E LAST_DAY -o JobID,Submit,Eligible,Start,"
    "End,ElapsedRaw,TimelimitRaw,State,User,Account,Partition,QOS,AllocTRES,NodeList,ConsumedEnergyRaw"
)
JOB_ID = re.compile(r"[0-9]+(?:_[0-9]+|_\[[^\]]*\]?|\+[0-9]+)?(?:\.[\w+-]+)?")
STAMP = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}"

_FREE_TEXT = {
    *("jobname", "comment", "admincomment", "systemcomment", "workdir", "submitline", "constraints", "extra"),
    *("stdin", "stdout", "stderr", "wckey"),
}


def _header(line: str) -> list[str]:
    return [name.strip().lower() for name in line.split("|")]


def is_sacct(content: bytes) -> bool:
    """Also true of sacct's output in a form that cannot be read, so that the reader can say why."""
    lines = content[: 2**16].decode("utf-8-sig", "replace").strip().splitlines()[:20]
    if any(
        {"jobid", "jobidraw"} & set(names := _header(line)) and len(names) > 2 and "runtime" not in names
        for line in lines
    ):
        return True
    aligned = len(lines) > 1 and "JobID" in lines[0] and lines[1].startswith("---")
    return aligned or bool(lines and lines[0].count("|") > 3 and re.search(rf"\|{STAMP}", lines[0]))


def _records(lines: list[str], names: list[str]) -> Iterator[list[str]]:
    """Each record's fields. Nothing is escaped, so a line break in free text continues on the next line."""
    free = [position for position, name in enumerate(names) if name in _FREE_TEXT]
    id_at = names.index("jobid" if "jobid" in names else "jobidraw")
    record: list[str] = []
    for line in filter(str.strip, lines):
        fields = line.split("|")
        if not free:
            begins = True
        elif id_at < free[0]:
            begins = len(fields) > max(id_at, 1) and JOB_ID.fullmatch(fields[id_at].strip()) is not None
        else:
            begins = len(record) >= len(names) and (len(fields) >= len(names) or free[-1] < len(names) - 1)
        if fields[0].strip().lower() == names[0] and _header(line) == names:
            continue  # several exports joined end to end
        if begins or not record:
            yield from [record] if record else []
            record = fields
        else:
            record += fields[1:]
    yield from [record] if record else []


def split_rows(text: str, wanted: Collection[str]) -> tuple[pd.DataFrame, int]:
    """The `wanted` columns, and how many rows could not be split with certainty."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    check_length(len(lines))
    first = next((k for k, line in enumerate(lines[:20]) if {"jobid", "jobidraw"} & set(_header(line))), None)
    if first is None:
        raise InputError(f"needs sacct's header line and --parsable2; {EXPORT}")
    names = _header(lines[first])
    free = [position for position, name in enumerate(names) if name in _FREE_TEXT]
    used = {name: position for position, name in enumerate(names) if name in wanted}
    # A stray | is in some free-text field: fields before the first and after the last are still where they should be.
    repairable = bool(free) and not any(free[0] < position < free[-1] for position in used.values())
    positions = [position - len(names) if free and position > free[-1] else position for position in used.values()]
    rows, malformed = [], 0
    for record in _records(lines[first + 1 :], names):
        if len(record) == len(names) or (len(record) > len(names) and repairable):
            rows.append([record[position].strip() for position in positions])
        else:
            malformed += 1
    return pd.DataFrame(rows, columns=list(used), dtype="str"), malformed
