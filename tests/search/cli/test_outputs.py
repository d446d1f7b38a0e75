"""What the commands leave on a disk that is full, and smaller faults of theirs."""

import gzip
import json
import os
import resource
import subprocess
import sys

import pytest

import simcore
from tests.support import schedfront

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


def no_room(size=100):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failed_write_leaves_the_older_file_and_no_other(tmp_path, name):
    (tmp_path / name).write_text("older")
    no_room()
    try:
        result = schedfront("simulate", "jobs.csv", "--nodes=64", "--policy=easy", "--jobs-out", name)
        fresh = schedfront("init", "jobs.csv", "--nodes=64")
    finally:
        no_room(resource.RLIM_INFINITY)
    assert (result.code, fresh.code, "cannot be written" in result.err) == (2, 2, True)
    assert ((tmp_path / name).read_text(), sorted(path.name for path in tmp_path.iterdir())) == (
        "older",
        ["jobs.csv", name],
    )


def test_a_gzipped_table_is_one(tmp_path):
    schedfront("simulate", "jobs.csv", "--nodes=64", "--policy=easy", "--jobs-out=out.csv.gz")
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).startswith(b"job_id,")


@pytest.mark.parametrize("cache", ["cache", "jobs.csv/cache"], ids=["full", "impossible"])
def test_without_a_cache_it_runs_and_says_so(tmp_path, cache):
    (tmp_path / "script.py").write_text(KERNEL)
    environment = os.environ | {"SCHEDFRONT_CACHE": cache, "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [sys.executable, "script.py"], env=environment, preexec_fn=no_room, capture_output=True, text=True
    )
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
