"""Splitting `sacct.psv` into fields. Nothing in it is escaped, and constraints and submit lines often hold a `|`."""

import io
import re
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from simcore.inputs.errors import InputError, some
from simcore.site.reading.folder import Folder
from simcore.workload.readers.records import opening
from simcore.workload.readers.sacct_rows import header_of

SACCT = "sacct.psv"
_SEPARATOR, _BAR = b"\x1f", b"\x1a"
_CHUNK = 20_000  # rows
_ID = rb"[0-9]+(?:_[0-9]+|_\[[^|]*|\+[0-9]+)?(?:\.[\w+-]+)?"
_TIME = rb"[0-9][0-9T:-]+|Unknown|None|"
# What a field looks like tells where the free text beside it ends.
_PATTERNS = {
    **dict.fromkeys(("jobname", "comment", "admincomment", "systemcomment", "workdir", "extra"), rb".*?"),
    **dict.fromkeys(("submit", "eligible", "start", "end"), _TIME),
    **dict.fromkeys(("jobid", "jobidraw"), _ID),
    **dict.fromkeys(("suspended", "elapsed"), rb"[0-9:-]+"),
    "constraints": rb"(?:[^| ]+(?:\|[^| ]+)*?)?",
    "submitline": rb"[^| ]*(?:sbatch|srun|salloc).*|[^|]*",
}


def read_rows(folder: Folder, wanted: Collection[str]) -> pd.DataFrame:
    """The `wanted` columns that there are, as text, indexed by line."""
    content = folder.content(SACCT)
    if content is None:
        raise InputError(f"{SACCT}, line 1: the file is empty; run `schedfront collect` again")
    found = header_of(opening(content)[:1])
    if (
        found and found[1] != "|"
    ):  # `--delimiter`. A bar in the text is then no delimiter, and waits under another byte.
        content = _with_bars(content, found[1])
    lines = ((number, line.strip()) for number, line in enumerate(io.BytesIO(content), 1) if line.strip(b"| \t\n"))
    first, header = next(lines, (1, b""))
    names = [name.strip().lower() for name in header.decode("utf-8", "replace").split("|")]
    if missing := [name for name in ("JobID", "Submit", "Start", "End") if name.lower() not in names]:
        raise InputError(
            f"{SACCT}, line {first}: is not the heading of sacct --parsable2 with {some(missing)}; "
            "run `schedfront collect`"
        )
    broken: list[int] = []
    records, kept = (
        _records(lines, header, names, broken),
        {str(k): name for k, name in enumerate(names) if name in wanted and name not in names[:k]},
    )
    chunks, numbers = [], list[int]()
    while chunk := list(islice(records, _CHUNK)):
        numbers += (number for number, _ in chunk)
        text = b"\n".join(record for _, record in chunk).replace(_BAR, b"|").decode("utf-8", "replace").encode() + b"\n"
        chunks.append(
            pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(len(names)))), use_threads=False, block_size=len(text) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=_SEPARATOR.decode(), quote_char=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(kept, pa.string()), include_columns=list(kept)),
            )
        )
    if broken:
        folder.note(
            f"{SACCT}, line {some(broken)}: cannot be split into {len(names)} fields, and is left out; "
            "it may be cut short"
        )
    if not chunks:
        raise InputError(
            f"{SACCT}, line {broken[0] if broken else first + 1}: no job can be read; collect a longer period"
        )
    table = pa.concat_tables(chunks).to_pandas().rename(columns=kept).set_axis(numbers)
    return table.apply(lambda column: column.str.strip())


def _with_bars(content: bytes, delimiter: str) -> bytes:
    if delimiter == ",":
        raise InputError(
            f"{SACCT}, line 1: has commas as its delimiter, which its fields also hold; run `schedfront collect`"
        )
    return content.replace(delimiter.encode(), _SEPARATOR).replace(b"|", _BAR).replace(_SEPARATOR, b"|")


def each(column: pd.Series, convert: Callable[[str], Any]) -> np.ndarray:
    """Convert each distinct text once."""
    codes, distinct = pd.factorize(column)
    return np.array([convert(text) for text in distinct], float)[codes]


def _records(
    lines: Iterator[tuple[int, bytes]], header: bytes, names: list[str], broken: list[int]
) -> Iterator[tuple[int, bytes]]:
    """Each record on one line, split by `_SEPARATOR`. The first lines of any that cannot be split go to `broken`."""
    pattern = re.compile(rb"\|".join(b"(%s)" % _PATTERNS.get(name, rb"[^|]*") for name in names))
    for number, record in _joined(lines, header, names):
        record = record.replace(_SEPARATOR, b" ")
        if (bars := record.count(b"|")) == len(names) - 1:
            yield number, record.replace(b"|", _SEPARATOR)
        elif len(names) <= bars < len(names) + 200 and (match := pattern.fullmatch(record)):
            yield number, _SEPARATOR.join(match.groups())
        else:
            broken.append(number)


def _joined(lines: Iterator[tuple[int, bytes]], header: bytes, names: list[str]) -> Iterator[tuple[int, bytes]]:
    """A line break in free text carries a record on to a line that does not begin as records do."""
    begins = re.compile(rb"(?:[^|]*\|){%d}%s(?:\||$)" % (names.index("jobid"), _ID)).match
    number, parts = 0, list[bytes]()
    for at, line in lines:
        if line == header:
            continue
        if parts and (begins(line) or line.count(b"|") >= len(names) - 1):
            yield number, b" ".join(parts)
            parts = []
        number = number if parts else at
        parts.append(line)
    if parts:
        yield number, b" ".join(parts)
