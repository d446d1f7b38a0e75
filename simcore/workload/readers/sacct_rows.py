"""Recognising sacct's output and splitting it into rows, although it escapes nothing."""

import csv
import re
from collections.abc import Collection, Iterator

import pandas as pd

from simcore.inputs.errors import InputError
from simcore.inputs.files import check_length

EXPORT = (
    "export with: TZ=UTC sacct -a -X -D -P --noconvert -S FIRST_DAY -E LAST_DAY -o JobID,Submit,Eligible,Start,"
    "End,ElapsedRaw,TimelimitRaw,State,User,Account,Partition,QOS,AllocTRES,NodeList,ConsumedEnergyRaw"
)
JOB_ID = re.compile(r"[0-9]+(?:_[0-9]+|_\[[^\]]*\]?|\+[0-9]+)?(?:\.[\w+-]+)?")
STAMP = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}"

_IDS = {"jobid", "jobidraw"}
_COUNTS = {"nnodes", "allocnodes", "alloccpus", "ncpus", "alloctres", "reqtres"}
_OURS = {"runtime", "nodes", "gpus", "max_gpus"}  # columns of a plain table, which sacct never has
_FREE_TEXT = {
    *("jobname", "comment", "admincomment", "systemcomment", "workdir", "submitline", "constraints", "extra"),
    *("stdin", "stdout", "stderr", "wckey"),
}


def _header(line: str) -> list[str]:
    return [name.strip().lower() for name in line.split("|")]


def _other_delimiter(lines: list[str]) -> tuple[int, str] | None:
    """The header's line and the delimiter of an export made with `--delimiter`, or saved again by a spreadsheet."""
    for number, line in enumerate(lines[:20]):
        for delimiter in ",;\t|":
            names = {name.strip(' "').lower() for name in line.split(delimiter)}
            if names & _IDS and names & _COUNTS and {"submit", "start"} <= names and not names & _OURS:
                return number, delimiter
    return None


def is_sacct(content: bytes, is_mapped: bool) -> bool:
    """Also true of sacct's output in a form that cannot be read, so that the reader can say why.

    A table with sacct's headers whose columns the user has mapped is theirs, unless it lists job steps.
    """
    lines = content[: 2**16].decode("utf-8-sig", "replace").strip().splitlines()[:20]
    if any(_IDS & set(names) and len(names) > 2 and "runtime" not in names for names in map(_header, lines)):
        return True
    if _other_delimiter(lines):
        return not is_mapped or re.search(rb"[0-9]\.(?:batch|extern)\b", content) is not None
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
    first = next((k for k, line in enumerate(lines[:20]) if _IDS & set(_header(line))), None)
    if first is None and (found := _other_delimiter(lines)):
        return _split_quoted(lines[found[0] :], found[1], wanted)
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


def _split_quoted(lines: list[str], delimiter: str, wanted: Collection[str]) -> tuple[pd.DataFrame, int]:
    """Any field may hold this delimiter, so a row with too many cannot be repaired."""
    try:
        header, *records = csv.reader(lines, delimiter=delimiter)
    except csv.Error:
        raise InputError(f"a quote is never closed; {EXPORT}") from None
    records = [record for record in records if record != header and any(map(str.strip, record))]
    used = {name: at for at, written in enumerate(header) if (name := written.strip().lower()) in wanted}
    rows = [[record[at].strip() for at in used.values()] for record in records if len(record) == len(header)]
    return pd.DataFrame(rows, columns=list(used), dtype="str"), len(records) - len(rows)
