"""What a piece's processes leave in its folder."""

import fcntl
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Ending(NamedTuple):
    """Of a run, as its keeper saw it."""

    code: int | None = None  # None if no keeper saw it
    stopped: bool = True  # it was asked to, and so is not finished whatever its code
    seconds: float = 0.0  # until it ended or was asked to
    at: float | None = None

    @classmethod
    def of(cls, text: str) -> "Ending":
        with suppress(ValueError):
            return cls(**json.loads(text))
        return cls()


def recorded_ending(record: Path) -> Ending | None:
    """None while any process of the run lives. If its keeper has yet to start, it never will."""
    record.parent.mkdir(parents=True, exist_ok=True)
    with record.open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        file.seek(0)
        if not (text := file.read()):
            file.write("{}")
            file.flush()
        return Ending.of(text)._replace(at=record.stat().st_mtime)


def reported_share(progress: Path) -> float | None:
    """A file that is half written, or holds anything but a number from 0 to 1, reports nothing."""
    with suppress(OSError, ValueError), progress.open("rb") as file:
        share = float(file.read(100))
        return share if 0 <= share <= 1 else None
    return None
