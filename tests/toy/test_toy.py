"""A family that is all in this folder is searched, stored and reported."""

import json
import pickle

import pytest

import search
import simcore
from search.evaluation.replay import ReplayEvaluator
from simcore.model.registry import ENTRIES
from simcore.model.scenario import Scenario
from tests.support import schedfront
from tests.toy import family

CLUSTER = {"family": "toy", "speed": 2}
WORKLOAD = {"synthetic": {"kind": "hpc", "jobs": 150, "load": 1.8}}


@pytest.fixture(autouse=True)
def toy(registries):
    family.install()


def test_from_init_to_a_report(tmp_path):
    simcore.build_workload(WORKLOAD, CLUSTER).jobs.to_csv(tmp_path / "jobs.csv", index=False)
    experiment, out = tmp_path / "experiment.yaml", tmp_path / "run"
    assert schedfront("init", tmp_path / "jobs.csv", "--cluster", json.dumps(CLUSTER), "--out", experiment).code == 0
    for source, budget in ((experiment, 16), (out, 40)):
        result = schedfront("run", source, "--out", out, "--executor", "threads", "--set", f"budget={budget}")
        assert result.code == 0, result.err
    run = search.open_run(out)
    best = run.frontier().iloc[0]
    assert (len(run.evaluations()), run.manifest["model"]) == (40, {"family": "toy", "revision": 1})
    assert best["wait.avg"] < run.baselines()["wait.avg"][0]
    assert "holdout" in set(run.validation()["check"])
    (replayed,) = json.loads(schedfront("simulate", out, "--policy", best["policy"], "--json").out)
    assert replayed["metrics"]["wait.avg"] == best["wait.avg"]
    del ENTRIES["toy"]  # a run is read without its family
    assert "This replaces the baseline “arrival”" in run.report().read_text()
    assert run.pick()["policy"] == "aging"


def test_a_worker_that_never_heard_of_it_can_evaluate_it():
    evaluator = ReplayEvaluator(Scenario(simcore.build_workload(WORKLOAD, CLUSTER), CLUSTER), ["wait.avg"], 1)
    here, sent = evaluator("aging").values, pickle.dumps(evaluator)
    del ENTRIES["toy"]
    assert pickle.loads(sent)("aging").values == here


def test_a_built_in_family_can_be_named_too():
    jobs = simcore.build_workload({"synthetic": "gpu", "limit": 20}, {"gpus": 8})
    named, sized = (simcore.simulate(jobs, {"gpus": 8} | key, "fifo").jobs for key in ({"family": "gpu"}, {}))
    assert named.equals(sized)
    with pytest.raises(simcore.InputError, match="did you mean 'gpu'"):
        simcore.simulate(jobs, {"family": "gpus", "gpus": 8}, "fifo")
