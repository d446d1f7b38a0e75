"""A run for each verdict, and what is recommended."""

import json

import numpy as np
import pandas as pd
import pytest

import search
import simcore
from search.frontier.objectives import MetricInfo, Objectives
from search.frontier.picking import by_preference
from tests.support import ROOT, schedfront

JOBS = {"synthetic": {"kind": "hpc", "jobs": 6000, "load": 0.8}}


def decision(folder, **changes):
    experiment = {"workload": JOBS, "cluster": {"nodes": 64}, "objectives": ["bounded_slowdown.avg"], "budget": 16}
    experiment |= {"baselines": ["easy"], "validation": {"holdout": 0.5}} | changes
    run = search.run({key: value for key, value in experiment.items() if value}, folder / "run", progress=False)
    found = json.loads(schedfront("report", run.path, "--json").out)["decision"]
    assert f'data-verdict="{found["verdict"]}"' in run.report().read_text().partition("<template")[0]
    return run, found


def test_a_gain_is_the_held_out_one(tmp_path):
    run, found = decision(
        tmp_path, baselines=["fcfs"], workload={"synthetic": {"kind": "hpc", "jobs": 30_000, "load": 0.4}}
    )
    held = run.validation().query("check == 'holdout'")["bounded_slowdown.avg"]
    (figure,) = found["figures"]
    assert (found["verdict"], figure["after"], figure["before"]) == ("gain", held.min(), held.max())
    assert found["headline"] == f"Mean slowdown {figure['change']}"
    assert {group["by"] for group in found["groups"]} == {"user", "account", "size"}


def test_no_reliable_gain_takes_the_headlines_place(tmp_path):
    """Only the earlier jobs ever wait."""
    jobs = simcore.build_workload(JOBS | {"limit": 600}, {"nodes": 64}).jobs
    jobs.loc[300:, "submit"] = 1e6 * np.arange(300, 600)
    jobs.to_csv(tmp_path / "jobs.csv", index=False)
    _, found = decision(tmp_path, workload={"trace": tmp_path / "jobs.csv"})
    assert (found["verdict"], found["headline"]) == ("no reliable gain", "Keep easy: no reliable gain")


def test_so_does_a_poor_fit(tmp_path):
    jobs = simcore.build_workload(JOBS | {"limit": 600}, {"nodes": 64}).jobs
    jobs.assign(wait=30 * 86400).to_csv(tmp_path / "jobs.csv", index=False)
    _, found = decision(tmp_path, workload={"trace": tmp_path / "jobs.csv"})
    assert (found["verdict"], "really waited 30 d" in found["action"]) == ("poor fit", True)
    assert "%" not in found["headline"]


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [({"constraints": ["wait.max <= 1"]}, "nothing feasible"), ({"validation": None}, "untested gain")],
)
def test_others(tmp_path, changes, verdict):
    assert decision(tmp_path, **changes)[1]["verdict"] == verdict


def test_who_pays_is_what_a_replay_gives(tmp_path):
    run, found = decision(tmp_path, validation=None)
    workload = simcore.build_workload(JOBS, {"nodes": 64})
    users = [group for group in found["groups"] if group["by"] == "user"][:3]
    names = [f"wait.avg@user:{user['group']}" for user in users]
    values = simcore.evaluate(workload, {"nodes": 64}, ["easy", run.pick(recommended=True)], names)[names]
    np.testing.assert_allclose(values.T, [(user["before"], user["after"]) for user in users])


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


def test_a_run_of_release_1_has_a_decision_too():
    point = json.loads(schedfront("pick", ROOT / "tests/releases/1/gpu", "--recommended", "--json").out)
    assert point["decision"]["figures"][0]["title"] == "Mean completion time"
