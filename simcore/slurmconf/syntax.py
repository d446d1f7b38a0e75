"""The syntax of `slurm.conf`, which the output of `scontrol show config` nearly shares."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from simcore.inputs.errors import InputError, shown

_TIME = re.compile(r"(?:(\d{1,6})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?", re.ASCII)

PAIR = re.compile(r'(?<!\S)(\w+)\s*=\s*("[^"]*"|\S*)')
_INCLUDE = re.compile(r"\s*include\s+(.*)", re.IGNORECASE)


class Line(NamedTuple):
    number: int  # of its last part, if it is continued
    text: str  # without its comment

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each key as it is spelt, and its value."""
        return [(key, value.strip('"')) for key, value in PAIR.findall(self.text)]

    @property
    def leftover(self) -> str:
        """Whatever is in no pair."""
        return PAIR.sub("", self.text).strip()

    @property
    def included(self) -> str | None:
        """The file that an `Include` names."""
        return match[1].strip() if (match := _INCLUDE.match(self.text)) else None


def conf_lines(text: str) -> Iterator[Line]:
    pending = ""
    for number, raw in enumerate(text.splitlines(), 1):
        line = pending + re.split(r"(?<!\\)#", raw)[0].rstrip()
        pending = line[:-1] if line.endswith("\\") else ""
        if not pending:
            yield Line(number, line)
    if pending:
        yield Line(number, pending)


def comma_list(value: str) -> list[str]:
    return [item for item in value.split(",") if item]


def slurm_minutes(text: str) -> int:
    """Slurm's `minutes`, `minutes:seconds`, `hours:minutes:seconds` and `days-hours[:minutes[:seconds]]`."""
    match = _TIME.fullmatch(text)
    if match is None:
        raise InputError(f"{shown(text)} is not a Slurm time, such as 7-0 or 12:00:00")
    units = (3600, 60, 1) if match[1] or match[4] else (60, 1, 0)
    seconds = 86400 * int(match[1] or 0) + sum(unit * int(part or 0) for unit, part in zip(units, match.groups()[1:]))
    return -(-seconds // 60)


def is_conf(path: Path) -> bool:
    """Whether a file is named like a `slurm.conf`, or a copy of one."""
    return ".conf" in path.suffixes and path.suffix not in (".yaml", ".json")
