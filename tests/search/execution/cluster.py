"""Real Ray nodes and drivers, inside a network namespace that leads nowhere. Processes are ended by id."""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import search
from simcore import InputError
from simcore.kernel.cache import cache_root
from tests.support import AS_ROOT, COMMAND, isolated

HOSTS = ["192.0.2.11", "192.0.2.12", "192.0.2.13", "192.0.2.14"]
ADDRESS = f"{HOSTS[0]}:6379"
RAY = [sys.executable, "-m", "ray.scripts.scripts"]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


def stored(directory):
    try:
        return len(search.open_run(directory).evaluations())
    except InputError:
        return 0


def alive(processes):
    def lives(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if lives(process)]


def kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()


def evaluating(process):
    """The Ray workers below `process` that are in the middle of a task."""
    found = []
    for child in process.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [child] * " ".join(child.cmdline()).startswith("ray::evaluate")
    return found


class Network:
    def __init__(self):
        addresses = " && ".join(f"ip addr add {host}/32 dev lo" for host in HOSTS)
        self._holder = psutil.Popen(
            isolated("sh", "-c", f"{addresses} && echo ready && exec cat"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"ready\n"
        self.home = Path(tempfile.mkdtemp(prefix="sf", dir="/tmp"))  # short, since Ray's sockets go below it
        (self.home / ".ray").mkdir()
        (self.home / ".ray/auth_token").write_text(secrets.token_hex(32))
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")
        self._started = [self._holder]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self._started:
            kill_tree(process)
        shutil.rmtree(self.home, ignore_errors=True)

    def start(self, *command, **environment):
        """Its output goes to the file `log` of the process returned."""
        quiet = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled://",
            "RAY_TMPDIR": str(self.home),
        }
        kept = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        environment = (
            kept
            | quiet
            | {"HOME": str(self.home), "SCHEDFRONT_CACHE": str(cache_root()), "TMPDIR": str(self.home)}
            | environment
        )
        enter = [
            "nsenter",
            "--target",
            self._holder.pid,
            "--net",
            *["--user", "--preserve-credentials"] * bool(AS_ROOT),
        ]
        log = self.home / f"log-{len(self._started)}"
        with log.open("w") as output:
            process = psutil.Popen(
                list(map(str, [*enter, *command])), env=environment, cwd=self.home, stdout=output, stderr=output
            )
        process.log = log
        self._started.append(process)
        return process

    def node(self, number, cpus, gpus=0, **environment):
        """Node 0 is the head."""
        role = ["--head", "--port=6379", "--include-dashboard=false"] if number == 0 else [f"--address={ADDRESS}"]
        options = [
            "--block",
            f"--num-cpus={cpus}",
            f"--num-gpus={gpus}",
            "--min-worker-port=0",
            "--max-worker-port=0",
            "--object-store-memory=100000000",
        ]
        process = self.start(
            *RAY, "start", *role, *options, f"--node-ip-address={HOSTS[number]}", PYTHONUNBUFFERED="1", **environment
        )
        wait_until(lambda: "Ray runtime started" in process.log.read_text() or process.poll() is not None)
        assert process.poll() is None, process.log.read_text()
        return process

    def driver(self, experiment, out, *options, **environment):
        return self.start(*COMMAND, "run", experiment, "--out", out, *options, **environment)


def finished(process, seconds=240):
    """The exit code and output."""
    return process.wait(seconds), process.log.read_text()
