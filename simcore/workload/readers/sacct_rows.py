"""Recognising sacct's output and splitting it into rows, although it escapes nothing."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from simcore.inputs.errors import InputError
from simcore.workload.readers.records import Records, gathered, lines_of, opening
from simcore.workload.readers.sacct_fields import STAMP, Splitter

EXPORT = (
    "export with: TZ=UTC sacct -a -X -D -P --noconvert -S FIRST_DAY -E LAST_DAY -o JobID,Submit,Eligible,Start,"
    "End,ElapsedRaw,TimelimitRaw,State,User,Account,Partition,QOS,AllocTRES,NodeList,ConsumedEnergyRaw"
)

_IDS = {"jobid", "jobidraw"}
_COUNTS = {"nnodes", "allocnodes", "alloccpus", "ncpus", "alloctres", "reqtres"}
_OURS = {"runtime", "nodes", "gpus", "max_gpus"}  # columns of a plain table, which sacct never has
_OF_TABLES = (",", ";", "\t")


def header_of(lines: list[str]) -> tuple[int, str, list[str]] | None:
    """Its place among the lines, its delimiter and its names."""
    for number, line in enumerate(lines[:20]):
        words = re.findall(r"\w+", line[:10_000].lower())
        between = re.search(r"""\w["']?(\W+?)["']?\w""", line[:10_000])
        if _IDS & set(words) and len(words) > 2 and between:
            delimiter = between[1] if between[1].isspace() else between[1].strip(" ")
            delimiter = "|" if "|" in line and "|" not in delimiter else delimiter
            names = [name.strip(" \t\"'").lower() for name in line.split(delimiter)]
            if _IDS & set(names):
                return number, delimiter, names
    return None


def is_sacct(content: bytes, is_mapped: bool) -> bool:
    """Also true of sacct's output in a form that cannot be read, so that the reader can say why.

    A table with sacct's headers whose columns the user has mapped is theirs, unless it lists job steps.
    """
    lines = opening(content)
    if found := header_of(lines):
        delimiter, names = found[1], set(found[2])
        if delimiter not in _OF_TABLES and "runtime" not in names:
            return True
        if names & _COUNTS and {"submit", "start"} <= names and not names & _OURS:
            return not is_mapped or re.search(rb"[0-9]\.(?:batch|extern)\b", content) is not None
    aligned = len(lines) > 1 and "JobID" in lines[0] and lines[1].startswith("---")
    return aligned or bool(lines and lines[0].count("|") > 3 and re.search(rf"\|{STAMP}", lines[0]))


def split_rows(content: bytes, wanted: Collection[str]) -> Records:
    """The `wanted` columns that there are."""
    first = opening(content)
    if (found := header_of(first)) is None or any(line.startswith("---") for line in first[found[0] + 1 :][:1]):
        raise InputError(f"needs sacct's header line and --parsable2; {EXPORT}")
    number, delimiter, names = found
    used = {name: place for place, name in reversed(list(enumerate(names))) if name in wanted}
    lines = (line for line in islice(lines_of(content), number + 1, None) if line.strip(delimiter + " "))
    lines = (line for line in lines if line.lstrip("\ufeff") != first[number])  # several exports joined end to end
    quoted = re.compile(f'(?:^|{re.escape(delimiter)})"[^"]*+"(?:{re.escape(delimiter)}|$)', re.MULTILINE)
    is_saved_again = delimiter in _OF_TABLES and quoted.search(content.decode("utf-8-sig", "replace").replace("\r", ""))
    records = _quoted(lines, delimiter, len(names)) if is_saved_again or first[number].startswith('"') else None
    records = records or Splitter(names, delimiter, list(used.values())).records(lines)
    return gathered((record and [record[place].strip() for place in used.values()] for record in records), list(used))


def _quoted(lines: Iterable[str], delimiter: str, width: int) -> Iterator[list[str] | None]:
    try:
        for record in csv.reader(lines, delimiter=delimiter[0]):
            yield record if len(record) == width else None
    except csv.Error:
        raise InputError(f"a quote is never closed; {EXPORT}") from None
