"""What lies where in a state folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from simcore.inputs.database import LIVE_STATE

LOCK, LOG = "controller.lock", "controller.log"
_SOCKET = "controller.socket"


class PieceFolder(NamedTuple):
    """Of an elastic job, or of one trial."""

    files: Path  # the job's own
    output: Path
    progress: Path

    def record(self, run: int) -> Path:
        return self.output.with_name(f"run-{run}")


def database_of(state: Path) -> Path:
    return state / LIVE_STATE


def job_folder(state: Path, job: int) -> Path:
    return state / "jobs" / str(job)


def piece_folder(state: Path, job: int, piece: int) -> PieceFolder:
    top = job_folder(state, job) / str(piece)
    return PieceFolder(top / "files", top / "output.log", top / "progress")


@contextmanager
def socket_of(state: Path) -> Iterator[Path]:
    """By way of a descriptor, since a socket's path may have only about 105 bytes."""
    descriptor = os.open(state, os.O_PATH | os.O_DIRECTORY)
    try:
        yield Path(f"/proc/self/fd/{descriptor}", _SOCKET)
    finally:
        os.close(descriptor)
