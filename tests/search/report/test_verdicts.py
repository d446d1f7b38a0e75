"""A run for each verdict, and what is recommended."""

import json

import numpy as np
import pandas as pd
import pytest

import search
import simcore
from search.frontier.analysis import by_preference
from search.frontier.objectives import MetricInfo, Objectives
from search.report.names import Names
from search.studies.results import Results
from tests.search.answers import one_decision
from tests.simcore.site.folders import recorded, replaced, write
from tests.support import schedfront

JOBS = {"synthetic": {"kind": "hpc", "jobs": 3000, "load": 0.8}}
NOISE = """
import random
def noise(values): return {"loss": random.gauss(10, 1)}
def slope(values): return {"loss": random.gauss(10 + 10 * values["x"], 1)}
def exact(values): return {"loss": 1e6 + values["x"]}
"""


def decide(folder, **changes):
    experiment = {"workload": JOBS, "cluster": {"nodes": 64}, "objectives": ["bounded_slowdown.avg"], "budget": 16}
    run = search.run(experiment | {"baselines": ["easy"]} | changes, folder / "run", progress=False)
    return run, one_decision(run)


def as_log(folder, change):
    """Write a small log, after `change` has been applied to its table of jobs."""
    jobs = simcore.build_workload(JOBS | {"limit": 600}, {"nodes": 64}).jobs
    change(jobs).to_csv(folder / "jobs.csv", index=False)
    return {"trace": folder / "jobs.csv"}


def picked(run, *options):
    return json.loads(schedfront("pick", run.path, "--json", *options).out)


def test_a_change_is_measured_on_the_held_out_jobs_and_another_point_gets_the_same_test(tmp_path):
    run, found = decide(tmp_path, baselines=["fcfs"])
    assert (found["verdict"], found["policy"]) == ("change", found["candidate"]["policy"])
    rows = run.validation().query("check in ('holdout', 'jitter')").groupby("policy")["bounded_slowdown.avg"].mean()
    gain = found["test"]["differences"]["bounded_slowdown.avg"]
    assert (gain["before"], gain["after"], found["test"]["jobs"]) == (
        pytest.approx(rows.max()),
        pytest.approx(rows.min()),
        900,
    )
    assert {group["by"] for group in found["who_pays"]} == {"user", "account", "size"}
    other = picked(run, "--point", "default/0/0")
    assert other["point"] != found["point"] and other["test"]["differences"]["bounded_slowdown.avg"]["interval"]
    assert other["policy"] == json.loads(run.evaluations()["policy"][0])
    (run.path / "decision.json").unlink()  # as in a run of an earlier release
    assert (picked(run)["verdict"], picked(run, "--point", found["point"])["verdict"]) == ("untested", "change")


def test_a_gain_that_later_jobs_rule_out_keeps_the_baseline_and_an_untestable_point_says_so(tmp_path):
    """Only the earlier jobs ever wait."""
    log = as_log(tmp_path, lambda jobs: jobs.assign(submit=jobs["submit"].where(jobs.index < 300, 1e6 * jobs.index)))
    run, found = decide(tmp_path, workload=log)
    assert (found["verdict"], found["reason"]) == ("change nothing", "any gain is too small")
    assert found["policy"] == json.loads(run.baselines()["policy"][0]) != found["candidate"]["policy"]
    assert picked(run, "--force")["policy"] == found["candidate"]["policy"]
    log["trace"].unlink()
    assert picked(run, "--point", "default/0/3")["verdict"] == "untested"


def test_a_limit_that_breaks_on_later_jobs_is_no_change(tmp_path):
    """The later jobs all arrive at once, so no policy keeps their waits under a limit that the earlier ones meet."""
    log = as_log(tmp_path, lambda jobs: jobs.assign(submit=jobs["submit"].clip(upper=jobs["submit"][420])))
    _, found = decide(tmp_path, workload=log, baselines=["fcfs"], constraints=["wait.avg <= 2h"])
    assert (found["verdict"], found["test"]["broken"]) == ("change nothing", ["wait.avg <= 2h"])
    names = Names(Results.read(tmp_path / "run"))
    assert names.limit("wait.max<=1.1*fcfs in 7 of 8 periods", in_one_period=True) == (
        "longest wait at most 1.1 times that of the baseline “fcfs”"
    )


@pytest.mark.parametrize(("jobs", "reason"), [(100, "too few jobs"), (600, "the gain may be chance")])
def test_too_little_data_says_how_much_more_would_do(tmp_path, jobs, reason):
    """Of the later jobs, only those of one short stretch ever wait."""

    def sparse_later(table):
        submit, is_dense = table["submit"], (table.index < 420) | (table.index >= 560)
        return table.assign(submit=np.cumsum(np.where(is_dense, np.diff(submit, prepend=0) / 5, 2e5)))

    run, found = decide(tmp_path, workload=as_log(tmp_path, sparse_later) | {"limit": jobs}, baselines=["fcfs"])
    assert (found["verdict"], found["reason"]) == ("too little data", reason)
    assert found["data_needed"] > 1 and "times as much history" in run.advice()["summary"]


def test_a_class_needs_enough_held_out_jobs_of_its_own(tmp_path):
    narrow = {"classes": {"one": {"user": ["user2"]}}, "objectives": ["wait.avg@one"], "baselines": ["fcfs"]}
    run, found = decide(tmp_path, workload=JOBS | {"limit": 600}, **narrow)
    assert (found["verdict"], "wider class" in run.advice()["summary"]) == ("too little data", True)


def test_nothing_is_claimed_against_a_second_baseline_when_the_first_has_failed(tmp_path):
    experiment = {"evaluator": lambda values: {"loss": 1 / values["x"]}, "parameters": {"x": {"low": 1, "high": 2}}}
    experiment |= {"objectives": ["loss"], "baselines": {"today": {"x": 0}, "other": {"x": 1}}, "budget": 8}
    found = search.run(experiment, tmp_path, progress=False).advice()
    assert (found["verdict"], "baseline today failed" in found["summary"]) == ("untested", True)


def test_a_poor_fit_takes_the_headlines_place(tmp_path):
    run, found = decide(tmp_path, workload=as_log(tmp_path, lambda jobs: jobs.assign(wait=30 * 86400)))
    words = run.advice()["decision"]
    assert (found["verdict"], "really waited 30 d" in words["action"], "%" in words["headline"]) == (
        "poor fit",
        True,
        False,
    )


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"constraints": ["wait.max <= 1"]}, "nothing feasible"),
        ({"validation": {"holdout": 0}}, "untested"),
        ({"baselines": []}, "untested"),
    ],
)
def test_other_verdicts(tmp_path, changes, verdict):
    assert decide(tmp_path, **changes)[1]["verdict"] == verdict


def test_who_pays_is_what_a_replay_gives(tmp_path):
    run, found = decide(tmp_path, validation={"holdout": 0})
    workload = simcore.build_workload(JOBS, {"nodes": 64})
    users = [group for group in found["who_pays"] if group["by"] == "user"][:3]
    names = [f"wait.avg@user:{user['group']}" for user in users]
    values = simcore.evaluate(workload, {"nodes": 64}, ["easy", run.pick()], names)[names]
    np.testing.assert_allclose(values.T, [(user["before"], user["after"]) for user in users])


@pytest.mark.parametrize(
    ("function", "is_gain", "calls"), [("noise", False, 10), ("slope", True, 10), ("exact", True, 3)]
)
def test_an_evaluator_is_called_afresh_before_any_gain_is_claimed(tmp_path, function, is_gain, calls):
    (tmp_path / f"{function}.py").write_text(NOISE + "random.seed(0)\n")
    experiment = {"evaluator": f"{tmp_path / function}.py:{function}", "parameters": {"x": {"low": 0, "high": 1}}}
    experiment |= {"objectives": ["loss"], "baselines": {"today": {"x": 0.9}}, "budget": 32}
    found = one_decision(run := search.run(experiment, tmp_path / "run", workers=1, progress=False))
    assert (found["verdict"] == "change", found["test"]["replays"]) == (is_gain, calls)
    assert len(run.validation().query("check == 'fresh'")) == 2 * calls
    assert picked(run, "--point", "default/0/31")["verdict"] == "untested"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("more", "reason"),
    [({}, "recorded starts are unexplained"), ({"collected.txt": "Hidden=jobs,usage\n"}, "jobs are hidden")],
)
def test_a_site_that_the_model_does_not_fit_gets_no_scripts_unless_forced(tmp_path, more, reason):
    """The site is said to have no backfill, so turning it on is a large gain, but its jobs did backfill."""
    site = write(tmp_path, replaced(recorded("threads-1"), "slurm.conf", "sched/backfill", "sched/builtin") | more)
    for shown in site.glob("scontrol-*"):
        shown.unlink()
    experiment = {"workload": {"trace": site}, "objectives": ["wait.avg"], "budget": 24}
    found = one_decision(run := search.run(experiment, tmp_path / "run", progress=False))
    assert (found["verdict"], found["reason"], found["policy"]) == ("poor fit", reason, {"policy": "site"})
    assert picked(run, "--out", tmp_path / "change")["patch"]["apply"] == "" and not (tmp_path / "change").exists()
    assert picked(run, "--out", tmp_path / "change", "--force")["verdict"] == "poor fit"
    assert "sched/backfill" in (tmp_path / "change/apply.sh").read_text()
    assert "--format slurm --force --out change" in schedfront("pick", run.path, "--format", "slurm", "--force").out


def test_a_point_that_loses_nothing_comes_before_any_trade():
    objectives, rng = (
        Objectives([MetricInfo("a", "s", True, False), MetricInfo("b", "", False, True)]),
        np.random.default_rng(0),
    )
    for _ in range(50):
        points, baseline = pd.DataFrame(rng.random((6, 2)), columns=["a", "b"]), pd.Series(rng.random(2), ["a", "b"])
        order = by_preference(points, points, objectives, baseline)
        losses = (order["a"] > baseline["a"]).astype(int) + (order["b"] < baseline["b"])
        assert losses.is_monotonic_increasing


@pytest.mark.slow
def test_a_larger_gain_that_has_a_price_is_pointed_out_when_the_free_one_fails(tmp_path):
    """The settings that cost nothing gain only until the search has ended."""
    calls = []

    def model(values):
        calls.append(x := values["x"])
        return {"loss": 10 - 8 * x * (x > 0.1 or len(calls) <= 65), "price": max(x - 0.1, 0)}

    experiment = {"evaluator": model, "parameters": {"x": {"low": 0, "high": 1}}, "objectives": ["loss", "price"]}
    run = search.run(experiment | {"baselines": {"today": {"x": 0}}, "budget": 64}, tmp_path, workers=1, progress=False)
    assert run.advice()["verdict"] == "change nothing"
    assert "but they worsen price, so they were not tested" in run.advice()["decision"]["action"]
