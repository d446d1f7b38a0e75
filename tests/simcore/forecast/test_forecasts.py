import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import simcore
from simcore import forecast
from simcore.forecast import learned, scoring
from simcore.forecast.history import history_of
from tests.support import schedfront

CLUSTER = {"nodes": 64}
needs_xgboost = pytest.mark.skipif(not learned.is_installed(), reason=learned.INSTALL)


@pytest.fixture(scope="module")
def workload():
    return simcore.build_workload({"synthetic": {"kind": "hpc", "jobs": 3000, "load": 0.7}}, CLUSTER)


@pytest.fixture(scope="module")
def log(workload):
    return simcore.simulate(workload, CLUSTER, "easy").as_recorded()


@needs_xgboost
def test_scrambling_the_future_changes_no_earlier_forecast(log, monkeypatch):
    monkeypatch.setattr(scoring, "DRAWS", 3)
    monkeypatch.setattr(scoring, "REFITS", 3)
    history, rng = history_of(log.take(slice(900)))[0], np.random.default_rng(0)
    now, later = history.submit[700], np.arange(900) > 700
    start = np.where(history.start >= now, np.maximum(history.submit, now) + rng.exponential(1e4, 900), history.start)
    end = np.where(history.end >= now, np.maximum(start, now) + rng.exponential(1e4, 900), history.end)
    shuffled = {
        name: np.where(later, rng.permutation(getattr(history, name)), getattr(history, name))
        for name in ("nodes", "request", "user")
    }
    first, second = (
        {**a, **b}
        for a, b in (
            scoring.forecasts(h, 0, 0.95, 0.95, lambda *_: None)
            for h in (history, history._replace(start=start, end=end, **shuffled))
        )
    )
    assert len(first) == 11
    for name in first:
        np.testing.assert_array_equal(first[name][:251], second[name][:251], err_msg=name)
        assert name == "zero" or not np.array_equal(first[name], second[name]), name


@pytest.mark.slow
@needs_xgboost
def test_a_backtest_scores_every_method(log, monkeypatch):
    monkeypatch.setattr(scoring, "DRAWS", 3)
    result = forecast.backtest(log, quantile=0.9)
    assert list(result["estimates"]) == ["zero", "last", *scoring.METHODS, "best"]
    assert result["estimates"]["zero"]["mae"] == pytest.approx(log["wait"][1500:].mean())
    assert result["estimates"]["best"]["mae"] < result["estimates"]["zero"]["mae"]
    assert result["bounds"]["qbets"]["coverage"] >= 0.9
    assert result["bounds"]["learned"]["coverage"] == pytest.approx(0.9, abs=0.03)


@needs_xgboost
def test_a_fitted_model_reloads_without_pickle(log, tmp_path):
    fitted = forecast.Forecaster(log).fit()
    fitted.save(tmp_path / "model")
    loaded = forecast.Forecaster.load(tmp_path / "model")
    assert loaded._learned.models.keys() == {"0.5", "0.95"}
    assert loaded.wait(8, "2h", user="user3") == fitted.wait(8, "2h", user="user3")
    assert not any(
        b"'|O'" in zipfile.ZipFile(tmp_path / "model").read(name)[:128]
        for name in zipfile.ZipFile(tmp_path / "model").namelist()
    )
    (tmp_path / "model").write_bytes((tmp_path / "model").read_bytes()[:999])
    with pytest.raises(simcore.InputError, match="damaged"):
        forecast.Forecaster.load(tmp_path / "model")


def test_without_xgboost_the_bounds_still_work(log, monkeypatch):
    monkeypatch.setattr(learned, "is_installed", lambda: False)
    answer, result = forecast.Forecaster(log).wait(8, "2h"), forecast.backtest(log)
    assert answer["bound"] > answer["expected"]
    assert (list(result["bounds"]), result["notices"]) == (["bmbp", "qbets"], [learned.INSTALL])
    assert learned.INSTALL in answer["notices"][-1]


def steady(waits):
    return simcore.read_workload(
        pd.DataFrame(
            {"submit": 1e4 * np.arange(len(waits)), "wait": waits, "runtime": 800, "requested_time": 86400, "nodes": 4}
        )
    )


def test_bounds_chances_reservations_and_ranks_on_known_waits():
    waits = np.tile((np.arange(20) * 7 % 20 + 1) * 60.0, 5)
    model = forecast.Forecaster(steady(waits), at=1e6)
    assert model.wait(4, "24h", quantile=0.5)["bound"] == 720  # the 59th of 100
    assert model.chance(4, "24h", within="16m")["probability"] == pytest.approx(0.7228, abs=1e-4)
    plan = model.reserve(4, "20h", start_in="2h", probability=0.7)
    assert 960 <= plan["lead"] <= 1020
    assert (plan["request"], plan["submit_in"]) == (72000 + plan["lead"], 7200 - plan["lead"])
    assert not model.reserve(4, "20h", start_in="5m", probability=0.7)["attainable"]
    machines = {"short": steady(waits[:9]), "slow": steady(2 * waits), "quick": steady(waits)}
    assert [(row["name"], row["bound"]) for row in forecast.rank(machines, 4, "24h")] == [
        ("quick", 1200),
        ("slow", 2400),
        ("short", None),
    ]


def test_reservations_succeed_as_often_as_asked(workload):
    rows = forecast.backtest_reservations(workload, CLUSTER, probabilities=[0.5, 0.75], trials=40)
    assert len(rows) == 4
    assert all(row["made"] > 10 and row["success"] >= row["probability"] and row["idle_node_hours"] > 0 for row in rows)


def test_the_bound_metrics_are_those_of_a_backtest(workload, log):
    history, schedule = history_of(log)[0], simcore.simulate(workload, CLUSTER, "easy")
    assert schedule.metric("wait_bound.avg") == pytest.approx(np.nanmean(history.qbets(0.95, 0.95)))
    assert 0 < schedule.metric("wait_bound_loss.avg") < schedule.metric("wait_bound.avg")


@pytest.mark.parametrize(("policy", "last"), [("easy", 160), ("conservative", 160), ("slurm", 160), ("fcfs", 350)])
def test_a_batch_snapshot_plays_forward(policy, last):
    snapshot = pd.DataFrame(
        {"submit": [100, 120, 160], "start": [None, 150, None], "nodes": [4, 3, 1], "requested_time": [100, 100, 30]}
    )
    jobs = forecast.finish(
        snapshot, {"nodes": 4}, {"policy": policy, **({"bf_resolution": 1} if policy == "slurm" else {})}
    )
    assert jobs[["start", "end", "end_in"]].values.tolist() == [
        [250, 350, 190],
        [150, 250, 90],
        [last, last + 30, last - 130],
    ]


def test_a_gpu_snapshot_plays_forward():
    snapshot = pd.DataFrame({"submit": [0, 5], "size": [1000, 60], "remaining": [20, 60], "max_gpus": 2})
    assert forecast.finish(snapshot, {"gpus": 2}, "srsf", at=10)["end"].tolist() == [20, 50]
    assert forecast.finish(snapshot, {"gpus": 2}, {"policy": "wfq", "thresholds": [99], "weights": [1, 1]})[
        "end_in"
    ].tolist() == [20, 40]


JOB = ("--nodes", 4, "--time", "90m")


@pytest.mark.parametrize(
    ("arguments", "key", "text"),
    [
        (("wait", *JOB), "bound", "start within"),
        (("chance", *JOB, "--within", "1-00:00:00", "--at", "9d"), "probability", "At least"),
        (("reserve", *JOB, "--start-in", "24h", "--probability", 0.5), "request", "Submit in"),
        (("backtest", "--reservations", "--probability", 0.6, "--cluster", "{nodes: 64}"), 0, "60%"),
        (("rank", *JOB), 0, "held in the log"),
        (("map", "--policy", "sjf", "--cluster", "{nodes: 64}"), "expected", "wait-map.png"),
        (("finish", "--nodes", 6400, "--policy", "easy", "--column", "wait=size_0"), 0, "ends in"),
    ],
)
def test_commands(log, tmp_path, monkeypatch, arguments, key, text):
    monkeypatch.chdir(tmp_path)
    log.jobs[:500].assign(size_0=np.nan).to_csv("log.csv", index=False)
    assert text in schedfront("forecast", arguments[0], "log.csv", *arguments[1:]).out
    assert json.loads(schedfront("forecast", arguments[0], "log.csv", *arguments[1:], "--json").out)[key]


@pytest.mark.parametrize(
    ("columns", "command", "message"),
    [
        (["wait"], ("wait", *JOB), "no recorded waits"),
        ([], ("wait", *JOB), "at least 59 are needed"),
        ([], ("backtest",), "too short"),
        ([], ("backtest", "--probability", 0.5), "for --reservations"),
    ],
)
def test_a_log_that_will_not_do(log, tmp_path, columns, command, message):
    log.jobs[:40].drop(columns=columns).to_csv(tmp_path / "log.csv", index=False)
    result = schedfront("forecast", command[0], tmp_path / "log.csv", *command[1:])
    assert (result.code, message in result.err) == (2, True), result.err


def test_a_queues_bound_comes_from_its_own_jobs():
    jobs = steady(np.tile([5.0] * 29 + [2000.0], 70)).jobs
    log = simcore.read_workload(jobs.assign(queue=np.where(jobs["wait"] > 5, "slow", "fast")))
    model = forecast.Forecaster(log)
    assert [model.wait(4, "24h", queue=queue)["bound"] for queue in ("fast", "slow")] == [5, 2000]
    assert [model.chance(4, "24h", 60, queue=queue)["probability"] > 0.9 for queue in ("fast", "slow")] == [True, False]
    assert [model.reserve(4, "1h", 600, 0.9, queue=queue)["attainable"] for queue in ("fast", "slow")] == [True, False]
    assert [(row["name"], row["bound"]) for row in forecast.rank({"site": log}, 4, "24h")] == [
        ("queue fast", 5),
        ("queue slow", 2000),
    ]
    with pytest.raises(simcore.InputError, match="did you mean 'slow'"):
        model.wait(4, "24h", queue="slwo")


@needs_xgboost
def test_answers_say_what_they_assume(log, tmp_path):
    log.jobs[:500].assign(runtime=lambda jobs: jobs["runtime"].mask(jobs.index < 3, 0), size=None).to_csv(
        tmp_path / "log.csv"
    )
    waited = schedfront("forecast", "wait", tmp_path / "log.csv", *JOB, "--user", "usr3")
    assert "dropped 3 no positive run time" in waited.err
    assert "no job of 'usr3'" in waited.err
    reserved = schedfront("forecast", "reserve", tmp_path / "log.csv", *JOB, "--start-in", "1d", "--probability", 0.5)
    assert "can be too high" in reserved.err


def test_a_chance_says_when_it_is_doubtful():
    model = forecast.Forecaster(steady(np.arange(1.0, 401) * 20))
    assert "held only" in model.chance(4, "24h", "1h")["notices"][0]
    model = forecast.Forecaster(steady(np.tile([60.0, 120], 200)))
    assert model.chance(4, "24h", "1h")["notices"] == []
    assert "that of all jobs" in model.chance(1, "10m", "1h")["notices"][0]


def test_snapshots_as_squeue_and_people_write_them():
    queue = pd.DataFrame(
        {"submit": [0, 5], "start": [10, 5000], "state": ["R", "PD"], "nodes": 2, "requested_time": 100}
    )
    for snapshot, at in ((queue, None), (queue.drop(columns="state"), 10)):
        assert forecast.finish(snapshot, {"nodes": 2}, "easy", at=at)["end"].tolist() == [110, 210]
    with pytest.raises(simcore.InputError, match="row 1, column state: 'R' has no start"):
        forecast.finish(queue.drop(columns="start"), {"nodes": 2}, "easy")
    elastic = pd.DataFrame({"submit": 0, "work": [1000, 60], "left": [20, None], "max_gpus": 2})
    assert forecast.finish(elastic, {"gpus": 2}, "fifo", columns={"size": "work", "remaining": "left"})[
        "end"
    ].tolist() == [10, 40]
