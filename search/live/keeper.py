"""A keeper runs one piece of a job, and outlives its agent for long enough to stop the piece properly.

This script, which needs only the standard library, forks one for each socket that it is sent. The order comes on that
as a line of JSON, and the end of input asks for a stop. A keeper and its job's processes hold a lock on the run's
record, so that no one starts another copy meanwhile.
"""

import ctypes
import fcntl
import json
import os
import select
import signal
import socket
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


def _keep() -> None:
    os.setsid()
    order = json.loads(sys.stdin.buffer.readline())
    with Path(order["record"]).open("a") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        if not os.fstat(record.fileno()).st_size:  # or else a controller has given up on this run
            outcome = json.dumps(_run(order, record.fileno()))
            with suppress(OSError):  # a full disk: the agent still hears of it
                os.write(record.fileno(), outcome.encode())
            fcntl.flock(record, fcntl.LOCK_UN)
            with suppress(ConnectionError):
                os.write(0, outcome.encode())


def main() -> None:
    if os.fork():  # Ray kills a worker's own children without warning
        return
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    agent = socket.socket(fileno=os.dup(0))
    while links := socket.recv_fds(agent, 1, 1)[1]:
        if not os.fork():
            agent.close()
            os.dup2(links[0], 0)
            _keep()
            os._exit(0)
        os.close(links[0])


if __name__ == "__main__":
    main()
