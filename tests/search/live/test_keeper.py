import json
import os
import subprocess
import sys

import psutil
import pytest

from search.live import keeper
from search.live.records import recorded_ending
from tests.search.execution.cluster import alive, wait_until


def keep(folder, script, grace=30):
    order = {"command": ["sh", "-c", script], "folder": str(folder), "environment": dict(os.environ), "grace": grace}
    order |= {"output": str(folder / "output"), "record": str(folder / "record")}
    process = subprocess.Popen([sys.executable, "-I", "-S", keeper.__file__], stdin=-1, stdout=-1, bufsize=0)
    process.stdin.write(json.dumps(order).encode() + b"\n")
    return process


def pid(folder):
    return psutil.Process(int(wait_until(lambda: (folder / "output").exists() and (folder / "output").read_text())))


@pytest.mark.parametrize(("script", "code"), [("exit 0", 0), ("exit 3", 3), ("kill -9 $$", 137)])
def test_an_end_of_its_own(tmp_path, script, code):
    process = keep(tmp_path, script)
    assert json.loads(process.stdout.read())["code"] == code
    assert recorded_ending(tmp_path / "record")[:2] == (code, False)


def test_exit_0_is_no_end_once_asked_to_stop(tmp_path):
    process = keep(tmp_path, "trap 'exit 0' TERM; echo $$; while :; do sleep 0.01; done")
    pid(tmp_path)
    assert recorded_ending(tmp_path / "record") is None
    process.communicate()
    assert recorded_ending(tmp_path / "record")[:2] == (0, True)


def test_what_ignores_the_request_or_leaves_the_group_is_killed(tmp_path):
    process = keep(tmp_path, "trap '' TERM; setsid sh -c 'echo $$; exec sleep 100' & wait", grace=0.2)
    stray = pid(tmp_path)
    process.communicate()
    assert (recorded_ending(tmp_path / "record")[:2], alive([stray])) == ((137, True), [])


def test_the_job_dies_with_its_keeper(tmp_path):
    process = keep(tmp_path, "echo $$; exec sleep 100")
    (job := pid(tmp_path)).parent().kill()
    assert process.stdout.read() == b""
    assert wait_until(lambda: recorded_ending(tmp_path / "record")).code is None
    wait_until(lambda: not alive([job]), 5)


def test_a_run_that_was_given_up_never_starts(tmp_path):
    recorded_ending(tmp_path / "record")
    assert (keep(tmp_path, "true").stdout.read(), (tmp_path / "output").exists()) == (b"", False)
