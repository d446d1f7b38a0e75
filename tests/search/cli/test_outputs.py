"""What the commands leave on a disk that is full, and smaller faults of theirs."""

import gzip
import json
import os
import resource
import subprocess
import sys

import pytest

import simcore
from simcore.inputs.saving import save_folder
from tests.support import COMMAND, schedfront

JOBS = simcore.build_workload({"synthetic": "hpc", "limit": 600}, {"nodes": 64})
KERNEL = """
from simcore.kernel.jit import kernel

@kernel
def double(x):
    return 2 * x

print(double(21))
"""


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simcore.simulate(JOBS, {"nodes": 64}, "easy").as_recorded().jobs.to_csv("jobs.csv", index=False)


def without_room(*command, **environment):
    """No file can grow past 100 bytes. Python would leave its own bytecode cut short."""
    return subprocess.run(
        command,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1", **environment},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )


def test_a_failed_write_leaves_the_older_file_and_no_other(tmp_path):
    (tmp_path / "out.csv").write_text("older")
    for arguments in (("simulate", "--policy=easy", "--jobs-out=out.csv"), ("init",)):
        done = without_room(*COMMAND, *arguments, "jobs.csv", "--nodes=64")
        assert (done.returncode, "cannot be written" in done.stderr) == (2, True), done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"jobs.csv", "out.csv"}
    assert (tmp_path / "out.csv").read_text() == "older"


def test_an_empty_folder_is_filled_where_it_is_or_left_empty(tmp_path):
    (folder := tmp_path / "given").mkdir(mode=0o700)
    before = folder.stat()
    with pytest.raises(simcore.InputError, match="cannot be written"):
        save_folder(folder, {"a": b"1", "no/such": b"2"})
    assert list(folder.iterdir()) == []
    save_folder(folder, {"a": b"1", "b": b"2"})
    with pytest.raises(simcore.InputError, match="cannot be written"):
        save_folder(folder, {"a": b"3"})
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"a": b"1", "b": b"2"}
    assert (folder.stat().st_ino, folder.stat().st_mode) == (before.st_ino, before.st_mode)


def test_a_gzipped_table_is_one(tmp_path):
    schedfront("simulate", "jobs.csv", "--nodes=64", "--policy=easy", "--jobs-out=out.csv.gz")
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).startswith(b"job_id,")


@pytest.mark.parametrize("cache", ["cache", "jobs.csv/cache"], ids=["full", "impossible"])
def test_without_a_cache_it_runs_and_says_so(tmp_path, cache):
    (tmp_path / "script.py").write_text(KERNEL)
    done = without_room(sys.executable, "script.py", SCHEDFRONT_CACHE=cache)
    assert (done.stdout, "runs without the cache" in done.stderr) == ("42\n", True), done.stderr
    assert not list(tmp_path.rglob("*.nb[ci]"))


def test_policy_site_is_the_site_files(tmp_path):
    (tmp_path / "site.yaml").write_text("{cluster: {nodes: 64}, policy: {policy: easy, priority: sjf}}")
    ours, named = (
        json.loads(schedfront("simulate", "jobs.csv", "--cluster=site.yaml", "--json", "--policy", name).out)
        for name in ("site", "sjf")
    )
    assert json.dumps(ours).replace('"site"', '"sjf"') == json.dumps(named)


def test_a_reservation_on_a_short_history_comes_with_a_warning():
    result = schedfront(
        "forecast", "reserve", "jobs.csv", "--nodes=2", "--time=1h", "--start-in=1d", "--probability=0.5"
    )
    assert "warning: the history is short (600 jobs" in result.out + result.err
