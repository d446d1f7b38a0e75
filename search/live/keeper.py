"""Runs one piece of a job, and outlives whatever started it for long enough to stop the piece properly.

It is a script that needs only the standard library. Its order comes as a line of JSON, and the end of its input asks
it to stop. It and the job's processes hold a lock on the run's record, so that no one starts another copy meanwhile.
"""

import ctypes
import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_DEATH_SIGNAL, _SUBREAPER = 1, 36  # for prctl
_DYING_NODE = 1.0  # seconds after a fatal signal in which it may turn out to have been meant for the whole node
_POLL = 0.005


def _children() -> list[int]:
    """Those that left the job's process group are among them, since this process adopts its orphans."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            found += [int(stat.parent.name)] * (int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid())
    return found


def _reap(job: subprocess.Popen[bytes]) -> bool:
    """Returns whether any process is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == job.pid:
                job.returncode = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _end(job: subprocess.Popen[bytes], grace: float) -> None:
    deadline = time.monotonic() + grace
    with suppress(ProcessLookupError):
        os.killpg(job.pid, signal.SIGTERM)
    while _reap(job):
        if time.monotonic() > deadline:
            for child in _children():
                os.kill(child, signal.SIGKILL)
        time.sleep(_POLL)


def _run(order: dict[str, Any], record: int) -> dict[str, Any]:
    prctl = ctypes.CDLL(None).prctl
    prctl(_SUBREAPER, 1)
    signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    for kind in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(kind, lambda *_: None)
    began, is_asked = time.monotonic(), False
    with Path(order["output"]).open("ab") as output:
        try:
            job = subprocess.Popen(
                order["command"],
                cwd=order["folder"],
                env=order["environment"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[record],
                process_group=0,
                preexec_fn=lambda: prctl(_DEATH_SIGNAL, signal.SIGKILL),
            )
        except OSError as error:
            output.write(os.fsencode(f"schedfront: cannot start the job: {error}\n"))
            return {"code": 127, "stopped": False, "seconds": 0.0}
    while job.returncode is None and not is_asked:
        is_asked = 0 in select.select([0, signals], [], [])[0] or signal.SIGTERM in os.read(signals, 4096)
        _reap(job)
    seconds, is_stopped = time.monotonic() - began, job.returncode is None
    if not is_stopped and job.returncode < 0:
        is_stopped = is_asked or bool(select.select([0], [], [], _DYING_NODE)[0])
    _end(job, order["grace"])
    code = job.returncode if job.returncode >= 0 else 128 - job.returncode
    return {"code": code, "stopped": is_stopped, "seconds": seconds}


def main() -> None:
    order = json.loads(sys.stdin.buffer.readline())
    if os.fork():  # Ray kills a worker's own children without warning
        return
    os.setsid()
    with Path(order["record"]).open("a") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        if not os.fstat(record.fileno()).st_size:  # or else a controller has given up on this run
            outcome = json.dumps(_run(order, record.fileno()))
            with suppress(OSError):  # a full disk: the agent still hears of it
                os.write(record.fileno(), outcome.encode())
            fcntl.flock(record, fcntl.LOCK_UN)
            with suppress(BrokenPipeError):
                os.write(1, outcome.encode())


if __name__ == "__main__":
    main()
