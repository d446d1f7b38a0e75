import json
import re
import subprocess
import sys
import tomllib
from importlib.metadata import version

import pandas as pd
import pytest
import yaml

import search
import simcore
from tests.support import ROOT, schedfront


def as_json(*arguments):
    result = schedfront(*arguments, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out, parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A log, the experiment that `init` writes for it, and a run of that."""
    folder = tmp_path_factory.mktemp("user")
    jobs = simcore.build_workload({"synthetic": {"kind": "automl", "jobs": 150, "load": 1.2}}, {"gpus": 16}).jobs
    jobs["job_id"] = "=job" + jobs["job_id"].astype(str)
    jobs.loc[149, ["size", "runtime"]] = 0
    jobs.to_csv(folder / "my jobs.csv", index=False)
    assert schedfront("init", folder / "my jobs.csv", "--gpus", 16, "--out", folder / "e.yaml").code == 0
    result = schedfront(
        "run", folder / "e.yaml", "--out", folder / "run", "--executor", "threads", "--set", "budget=64"
    )
    assert result.code == 0, result.err
    assert "64 of 64 evaluations" in result.err
    assert "report.html" in result.out
    return folder


def test_inspect(folder):
    summary = as_json("inspect", folder / "my jobs.csv")
    assert (summary["format"], summary["jobs"], summary["dropped"]) == ("csv", 149, {"no positive run time": 1})
    assert "Dropped: 1 no positive run time" in schedfront("inspect", folder / "my jobs.csv").out


def test_simulate_compares_policies_and_writes_jobs_as_text(folder, tmp_path):
    arguments = ("simulate", folder / "my jobs.csv", "--gpus", 16, "--policy", "fifo", "--policy", "{policy: srsf}")
    fifo, srsf = as_json(*arguments, "--jobs-out", tmp_path / "jobs.csv")
    assert (fifo["policy"], fifo["jobs"]) == ({"policy": "fifo"}, 149)
    assert srsf["metrics"]["jct.avg"] < fifo["metrics"]["jct.avg"]
    assert pd.read_csv(tmp_path / "jobs.csv")["job_id"].tolist() == [f"'=job{k}" for k in range(149)] * 2
    assert "pred_error.avg" in schedfront(*arguments).out


def test_frontier_coverage_and_report(folder, tmp_path):
    points = as_json("frontier", folder / "run")
    assert set(points[0]) == {"search", "seed", "trial", "policy", "metrics", "holdout"}
    assert as_json("coverage", folder / "run")[-1]["coverage"] == 1
    assert "lone search" in schedfront("coverage", folder / "run").err
    pd.DataFrame([point["metrics"] for point in points]).mul(0.5).to_csv(tmp_path / "better.csv")
    assert as_json("coverage", folder / "run", "--reference", tmp_path / "better.csv")[-1]["coverage"] == 0
    (folder / "run/report.html").unlink()
    assert schedfront("report", folder / "run").code == 0
    assert (folder / "run/report.html").exists()


def test_a_pick_feeds_simulate_and_reproduces_its_metrics(folder, tmp_path):
    points = as_json("frontier", folder / "run")
    middle = points[len(points) // 2]
    where = ("--where", f"pred_error.avg <= {middle['metrics']['pred_error.avg']}", "--best", "jct.avg")
    (tmp_path / "policy.yaml").write_text(schedfront("pick", folder / "run", *where).out)
    assert yaml.safe_load((tmp_path / "policy.yaml").read_text()) == middle["policy"]
    (replayed,) = as_json("simulate", folder / "run", "--policy", tmp_path / "policy.yaml")
    assert middle["metrics"].items() <= replayed["metrics"].items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("pick", "run", "--where", "jct.avg <= 1"), "loosen it"),
        (("pick", "run", "--best", "wait.max"), "unknown metric"),
        (("inspect", "my jobs.csv", "--gpus", "1.000"), "not a whole number"),
        (("frontier", "."), "is not a run"),
        (("init", "my jobs.csv", "--out", "e.yaml"), "already exists"),
        (("simulate", "my jobs.csv", "--policy", "fifo"), "give --gpus"),
        (("simulate", "my jobs.csv", "--policy", "fifo", "--gpus", "4", "--jobs-out", "my jobs.csv"), "overwrite"),
        (("run", "e.yaml", "--out", "."), "holds other files"),
        (("run", "e.yaml", "--set", "budget"), "KEY=VALUE"),
        (("run", "e.yaml", "--set", "budget=-1"), "with --set: budget"),
        (("run", "e.yaml", "--executor", "threads", "--address", "auto"), "drop one"),
    ],
)
def test_mistakes(folder, monkeypatch, arguments, message):
    monkeypatch.chdir(folder)
    result = schedfront(*arguments)
    assert result.code == 2
    assert message in result.err


@pytest.mark.parametrize("arguments", ["run --help", "--version"])
def test_help_and_version_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "search", *arguments.split()]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    }
    assert "typer" in imported
    assert not imported & {"ray", "numba", "numpy", "pandas"}


def test_version_is_that_of_the_installed_package():
    result = schedfront("--version")
    assert (result.code, result.out) == (0, f"schedfront {version('schedfront')}\n")


def test_the_packages_version_is_the_newest_in_the_changelog():
    newest = re.search(r"^## (\d+\.\d+\.\d+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"] == newest


def test_examples():
    listed = as_json("examples")
    assert all(example["question"] in schedfront("examples").out for example in listed)
    assert schedfront("examples", listed[0]["name"]).out == listed[0]["yaml"]


def test_simulate_says_when_a_runs_log_has_changed(folder, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text((folder / "my jobs.csv").read_text())
    settings = ("--set", f"workload.trace={log}", "--set", "budget=8", "--executor", "threads")
    assert schedfront("run", folder / "e.yaml", "--out", tmp_path / "run", *settings).code == 0
    assert "have changed" not in schedfront("simulate", tmp_path / "run", "--policy", "fifo").err
    pd.read_csv(log)[5:].to_csv(log, index=False)
    assert "have changed" in schedfront("simulate", tmp_path / "run", "--policy", "fifo").err


@pytest.mark.parametrize("command", [("inspect",), ("simulate", "--policy", "easy"), ("init", "--out", "-")])
def test_a_site_file_means_the_same_to_every_command(tmp_path, command):
    (tmp_path / "log.csv").write_text("submit,runtime,nodes,queue\n0,50,2,a\n10,50,2,b\n20,50,2,a\n")
    site = tmp_path / "site.yaml"
    site.write_text("workload: {partition: a}\ncluster: {nodes: 4}\n")
    result = schedfront(command[0], tmp_path / "log.csv", *command[1:], "--cluster", site)
    assert (result.code, "1 in another partition" in result.out + result.err) == (0, True)
    site.write_text("policy: {policy: easy}\ncluster:\n  nodes: 4\n  drian: true\n")
    assert "line 4: cluster.drian" in schedfront(command[0], tmp_path / "log.csv", *command[1:], "--cluster", site).err


def test_an_experiment_follows_its_site_file_and_its_run_resumes_by_itself(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site = tmp_path / "site.yaml"
    site.write_text("policy: {policy: srsf}\ncluster: {gpus: 16}\n")
    assert schedfront("init", folder / "my jobs.csv", "--cluster", "site.yaml").code == 0
    site.write_text("policy: {policy: fair_share}\ncluster: {gpus: 24}\n")
    for source, settings in (("experiment.yaml", ("budget=8", "--out", "run")), ("run", ("budget=16",))):
        assert re.search(
            "the baseline “site”", schedfront("run", source, "--executor", "threads", "--set", *settings).out
        )
    run = search.open_run("run")
    experiment = run.manifest["experiment"]
    assert (experiment["cluster"]["gpus"], experiment["baselines"]["site"]) == (24, {"policy": "fair_share"})
    assert len(run.evaluations()) == 16
