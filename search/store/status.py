"""Whether a run's driver is at work, as far as its directory shows."""

import fcntl
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from search.store import files

BEAT = 1.0  # seconds between writes


class Status(NamedTuple):
    """It is there from a launch's start until its report is written. Times are epoch seconds."""

    time: float
    stage: str  # or `interrupted` or `failed`, once the driver has gone
    done: int
    rate: float | None  # evaluations a second, lately
    workers: int
    busy: int
    quiet: float  # seconds since the last result
    longest: float  # of the evaluations so far
    error: str | None = None


def write_status(directory: Path, status: Status) -> None:
    """It is worth neither a wait for the disk nor an error."""
    temporary = directory / f".{files.STATUS}.tmp"
    try:
        temporary.write_text(json.dumps(status._asdict()))
        temporary.replace(directory / files.STATUS)
    except OSError:
        with suppress(OSError):
            temporary.unlink()


def read_status(directory: Path) -> Status | None:
    with suppress(OSError, ValueError, KeyError):
        stored = json.loads((directory / files.STATUS).read_bytes())
        return Status(*(stored[name] for name in Status._fields))
    return None


def is_held(directory: Path) -> bool:
    """Whether a driver has the run's lock."""
    try:
        with (directory / files.LOCK).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
