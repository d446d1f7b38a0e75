import json

import pandas as pd
import pytest

import search
import simcore
from search.errors import RunError
from tests.support import experiment, outcomes, run_on_threads

SEARCHES = {"a": {"space": "wfq-heuristic", "sampler": "pymoo.spea2"}, "b": {"space": "wfq-raw", "sampler": "random"}}


def test_a_run_stores_every_trial_with_its_true_metrics(tmp_path):
    run_on_threads(tmp_path, searches=SEARCHES, seeds=[3, 1], budget=50)
    run = search.open_run(tmp_path)
    evaluations, settings = run.evaluations(), experiment()
    expected = [[label, seed, trial] for label in "ab" for seed in (1, 3) for trial in range(50)]
    assert evaluations[["search", "seed", "trial"]].values.tolist() == expected
    workload = simcore.build_workload(settings["workload"], settings["cluster"])
    again = simcore.evaluate(workload, settings["cluster"], evaluations["policy"], settings["objectives"])
    pd.testing.assert_frame_equal(again, evaluations[settings["objectives"]])
    assert len(pd.read_parquet(tmp_path / "evaluations")) == 200
    assert run.baselines()[["baseline", "pred_error.avg"]].values.tolist() == [["fifo", 0]]
    assert run.coverage().groupby(["search", "seed"])["evaluations"].max().tolist() == [50] * 4


def test_workers_and_budget_change_no_evaluation(tmp_path):
    long, short = (
        run_on_threads(tmp_path / "long", workers=3, budget=100),
        run_on_threads(tmp_path / "short", workers=1, budget=70),
    )
    pd.testing.assert_frame_equal(outcomes(long)[:70], outcomes(short))


def test_infeasible_evaluations_are_stored_and_never_on_the_frontier(tmp_path):
    run = run_on_threads(tmp_path, constraints=["jct.max <= 1.0 * fifo"], searches=SEARCHES)
    evaluations, limit = run.evaluations(), run.baselines()["jct.max"][0]
    assert set(evaluations["status"]) == {"ok", "infeasible"}
    assert (evaluations["status"] == "ok").equals(evaluations["jct.max"] <= limit)
    assert run.frontier()["jct.max"].max() <= limit


def test_repeats_count_against_the_budget_and_cost_nothing(tmp_path):
    pinned = {
        "space": "wfq-heuristic",
        "sampler": "random",
        "params": {"T": 1, "W": 1, "min_efficiency": 0, "relax_step": 1},
    }
    evaluations = run_on_threads(tmp_path, searches={"one": pinned}).evaluations()
    assert evaluations["repeat"].tolist() == [False] + [True] * 47
    assert evaluations["seconds"][1:].sum() == 0


def test_a_policy_past_the_work_limit_fails_and_the_search_goes_on(tmp_path):
    evaluations = run_on_threads(tmp_path / "some", max_events=700, searches=SEARCHES).evaluations()
    failed = evaluations[evaluations["status"] == "failed"]
    assert 0 < len(failed) < len(evaluations) == 96
    assert failed["error"].str.contains("max_events").all()
    assert failed["jct.avg"].isna().all()
    with pytest.raises(RunError, match=r"every evaluation failed.*max_events"):
        run_on_threads(tmp_path / "all", max_events=5)


def test_one_objective(tmp_path):
    run = run_on_threads(tmp_path, objectives=["jct.avg"])
    assert run.frontier()["jct.avg"].tolist() == [run.evaluations()["jct.avg"].min()]
    assert run.pick() == json.loads(run.frontier()["policy"][0])
