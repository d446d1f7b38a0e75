"""Splitting sacct's lines into fields, although free text may hold the delimiter or a line break.

Between the free fields lie blocks of others, whose looks tell where they are. A record is kept only if the fields that
are wanted come out the same wherever those blocks may lie.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

JOB_ID = re.compile(r"[0-9]+(?:_[0-9]+|_\[[^\]]*\]?|\+[0-9]+)?(?:\.[\w+-]+)?")
STAMP = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}"

_FREE_TEXT = {
    *("jobname", "comment", "admincomment", "systemcomment", "workdir", "submitline", "constraints", "extra"),
    *("stdin", "stdout", "stderr", "wckey", "licenses", "container"),
}
_LISTS = {"nodelist", "flags"}  # which hold commas
_KINDS = {
    JOB_ID.pattern: ("jobid", "jobidraw"),
    rf"{STAMP}|[0-9]{{9,10}}|Unknown|None|": ("submit", "eligible", "start", "end"),
    r"[0-9:.-]*|UNLIMITED|Partition_Limit|INVALID": ("elapsed", "elapsedraw", "timelimit", "timelimitraw", "suspended"),
    r"[0-9.]*[KMGT]?": ("nnodes", "allocnodes", "reqnodes", "alloccpus", "ncpus", "reqcpus", "consumedenergyraw"),
    r"[A-Z_]+(?: by [0-9]+)?\+?": ("state",),
    r"(?:[\w/:.-]+=\S*)?": ("alloctres", "reqtres"),
    r"[\w.,@$+-]*": ("user", "account", "group", "partition", "qos", "cluster"),
}
_LOOKS = {name: re.compile(rf" *(?:{pattern}) *").fullmatch for pattern, names in _KINDS.items() for name in names}
_WITH_COMMAS = re.compile(
    r"(?<![^,])(?:billing=[^,]*,)?[\w/:.-]+=[^,]*(?:,(?!billing=|cpu=)[\w/:.-]+=[^,]*)*|\[[\d,%:-]*+\]"
)
_HIDDEN_COMMA, _BREAK = "\x1e", "\n"
_MOST_LINES, _MOST_STRAYS = 20, 500  # with delimiters, in one record
_LEARNT_FROM = 2_000  # records


class _Block(NamedTuple):
    first: int  # column
    names: Sequence[str]


class Splitter:
    def __init__(self, names: Sequence[str], delimiter: str, wanted: Sequence[int]) -> None:
        self._names, self._delimiter, self._wanted = names, delimiter, wanted
        self._free = [name in _FREE_TEXT or (delimiter == "," and name in _LISTS) for name in names]
        runs = (list(places) for _, places in groupby(range(len(names)), self._free.__getitem__))
        self._blocks = [_Block(run[0], names[run[0] : run[-1] + 1]) for run in runs if not self._free[run[0]]]
        self._telling = [place for place, name in enumerate(names) if name in ("jobid", "jobidraw", "submit", "end")]
        self._seen: dict[int, set[str]] = {place: set() for place in wanted if names[place] in _LOOKS}

    def records(self, lines: Iterable[str]) -> Iterator[list[str] | None]:
        """None for each that cannot be split with certainty. Only the wanted fields are sure to be right."""
        width, has_free, learnt = len(self._names), any(self._free), 0
        pending: deque[list[str]] = deque()
        doubtful: list[list[str]] = []  # they wait for what the plain records teach
        for line in lines:
            fields = self._fields(line)
            if len(fields) == width and not (has_free and not self._looks_whole(fields)):
                yield from self._abandoned(pending)
                if (learnt := learnt + 1) < _LEARNT_FROM:
                    for place, seen in self._seen.items():
                        seen.add(fields[place])
                yield fields
            elif not has_free:
                yield None
            elif len(fields) > 1 or not pending:
                pending.append(fields)
                whole = self._completed(pending)
                if len(pending) > _MOST_LINES:
                    yield from self._abandoned(deque([pending.popleft()]))
                if whole is not None:
                    yield from self._abandoned(pending)
                    if (record := self._aligned(whole, by_values=False)) is None:
                        doubtful.append(whole)
                    else:
                        yield record
        yield from self._abandoned(pending)
        yield from (self._aligned(fields, by_values=True) for fields in doubtful)

    def _fields(self, line: str) -> list[str]:
        if self._delimiter != ",":
            return line.split(self._delimiter)
        hidden = _WITH_COMMAS.sub(lambda found: found[0].replace(",", _HIDDEN_COMMA), line)
        return [field.replace(_HIDDEN_COMMA, ",") for field in hidden.split(",")]

    def _looks_whole(self, fields: list[str]) -> bool:
        """So that a line which has as many strays as it has lost fields is not taken for a record."""
        return all(fields[place][:1].isdigit() or _LOOKS[self._names[place]](fields[place]) for place in self._telling)

    def _completed(self, pending: deque[list[str]]) -> list[str] | None:
        """The fields of the fewest last lines that make a record, which are then taken out."""
        fields: list[str] = []
        for count, line in enumerate(reversed(pending), 1):
            fields = [*line[:-1], line[-1] + _BREAK + fields[0], *fields[1:]] if fields else line
            if 0 <= len(fields) - len(self._names) <= _MOST_STRAYS and self._shifts(fields, False, False) is not None:
                for _ in range(count):
                    pending.pop()
                return fields
        return None

    def _abandoned(self, pending: deque[list[str]]) -> Iterator[None]:
        """Lines that came to nothing are a malformed record, unless they may be the tail of the last one's text."""
        is_tail = self._free[-1] and not any(re.search(STAMP, "".join(line)) for line in pending)
        yield from [None] * bool(pending and not is_tail)
        pending.clear()

    def _shifts(self, fields: list[str], from_right: bool, by_values: bool) -> list[int] | None:
        """How many strays lie before each block, with the blocks as far to one side as they go."""
        strays, found = len(fields) - len(self._names), []
        shift, step = (strays, -1) if from_right else (0, 1)
        for block in self._blocks[::step]:
            low = strays if block.first + len(block.names) == len(self._names) else 0
            high = strays if block.first else 0
            shift = min(shift, high) if from_right else max(shift, low)
            while low <= shift <= high and not self._fits(fields, block, shift, by_values):
                shift += step
            if not low <= shift <= high:
                return None
            found.append(shift)
        return found[::step]

    def _fits(self, fields: list[str], block: _Block, shift: int, by_values: bool) -> bool:
        for place, name in enumerate(block.names, block.first):
            field = fields[place + shift]
            if _BREAK in field or (name in _LOOKS and not _LOOKS[name](field)):
                return False
            if (
                by_values
                and name in ("user", "account", "partition", "qos")
                and field not in self._seen.get(place, [field])
            ):
                return False
        return True

    def _aligned(self, fields: list[str], by_values: bool) -> list[str] | None:
        records = []
        for shifts in (self._shifts(fields, side, by_values) for side in (False, True)):
            if shifts is None:
                return None
            record, after, before = [], 0, 0
            for block, shift in zip(
                [*self._blocks, _Block(len(self._names), ())], [*shifts, len(fields) - len(self._names)]
            ):
                between = fields[after + before : block.first + shift]
                record += [self._delimiter.join(between)] * (block.first - after)
                after, before = block.first + len(block.names), shift
                record += fields[block.first + shift : after + shift]
            records.append(record)
        return records[0] if all(records[0][place] == records[1][place] for place in self._wanted) else None
