import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import psutil
import pytest

import search
from search import Choice, Range
from simcore import InputError
from tests.search.execution.cluster import alive, wait_until
from tests.search.own.models import bowl, troubled
from tests.support import COMMAND, ROOT, isolated, outcomes, schedfront, slow_but

SQUARE = {"x": Range(0, 1), "y": Range(-1, 1)}
BOWL = {"evaluator": bowl, "parameters": SQUARE, "objectives": ["near", "far"], "budget": 48}


@pytest.fixture
def run(tmp_path):
    def run(name="run", workers=2, **changes):
        return search.run(BOWL | changes, tmp_path / name, workers=workers, progress=False)

    return run


@pytest.mark.parametrize("name", slow_but(["function", "command", "metric", "rule", "site"], ["function", "rule"]))
def test_an_example(name, tmp_path):
    result = schedfront("run", ROOT / f"examples/{name}.yaml", "--out", tmp_path / "run", "--json")
    assert result.code == 0, result.err
    assert set(search.open_run(tmp_path / "run").evaluations()["status"]) <= {"ok", "infeasible"}
    assert len(search.open_run(tmp_path / "run").frontier()) > 1
    assert schedfront("pick", tmp_path / "run").code == 0


def test_stored_values_are_the_functions_and_a_run_extends_on_any_workers(run):
    run(budget=20, workers=1)
    extended = run(workers=3)
    pd.testing.assert_frame_equal(outcomes(extended), outcomes(run("whole")))
    for row in extended.evaluations().to_dict("records"):
        assert bowl(json.loads(row["policy"])) == {"near": row["near"], "far": row["far"]}


def test_any_sign_any_name_and_a_narrow_range(run):
    def model(values):
        return {"seconds": values["n"] - 2e6, "error": -((values["n"] - 1000007) ** 2), "loss": 0}

    changes = {"objectives": ["seconds", "error"], "maximize": ["error"], "metrics": ["loss"]}
    found = run(evaluator=model, parameters={"n": Range(1000000, 1000010)}, **changes)
    trials = found.evaluations()
    assert trials["policy"].nunique() == 48 and (trials["trial_seconds"] >= 0).all()
    assert found.pick(best="seconds")["n"] < 1000001 and abs(found.pick(best="error")["n"] - 1000007) < 0.5
    assert found.coverage()["hypervolume"].iloc[[0, -1]].diff().iloc[-1] > 0.1


def test_each_fault_fails_its_trial_alone(run):
    expected = {
        "raises": "crashed: ZeroDivisionError",
        "hangs": "ran past its time limit of 2 s",
        "dies": "crashed: its process was killed (Segmentation fault)",
        "exits": "crashed: SystemExit",
        "nan": "cost is not a finite number",
        "lacks": "the evaluator gave no cost",
        "text": "cost is not a finite number",
        "bare": "the evaluator must give a mapping",
        "none": "",
    }
    faults = {"parameters": {"x": 1, "fault": Choice(list(expected))}, "start": [{"fault": name} for name in expected]}
    found = run(evaluator={"function": troubled, "time_limit": 2}, objectives=["cost"], budget=9, **faults)
    errors = found.evaluations()["error"].fillna("")
    assert [error[: len(start)] for error, start in zip(errors, expected.values())] == list(expected.values())
    assert found.pick() == {"x": 1, "fault": "none"}
    log = (found.path / "run.log").read_text()
    assert "return 1 / 0" in log and "about to divide" in log and log.count("in troubled") >= 4


def test_a_run_in_which_all_fails_stops_early_and_says_why(run, tmp_path):
    with pytest.raises(search.RunError, match=r"first 32 evaluations failed.*gave no cost"):
        run(objectives=["cost"], budget=10_000)
    assert len(search.open_run(tmp_path / "run").evaluations()) < 100


@pytest.mark.parametrize(
    ("script", "error"),
    [("echo oops >&2; exit 4", "status 4"), ("echo done", "not JSON"), ("sleep 60 & wait", "time limit")],
)
def test_a_command_that_fails_leaves_no_process(run, script, error):
    mark = f"{os.getpid()}-mark"
    with pytest.raises(search.RunError, match=error):
        run(evaluator={"command": ["env", f"MARK={mark}", "sh", "-c", script], "time_limit": 1}, budget=2)
    marked = [one for one in psutil.process_iter(["environ"]) if (one.info["environ"] or {}).get("MARK") == mark]
    wait_until(lambda: not alive(marked), 10)


def test_changed_code_is_refused_and_opening_imports_none(tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "mine")
    command = [*COMMAND, "run", folder / "function.yaml", "--out", tmp_path / "run", "--set"]
    subprocess.run([*command, "budget=8"], check=True)
    (folder / "batching.py").write_text((folder / "batching.py").read_text().replace("0.35", "0.5"))
    refused = subprocess.run([*command, "budget=9"], capture_output=True, text=True)
    assert refused.returncode == 2 and "the code of its evaluator has changed" in refused.stderr
    (folder / "batching.py").write_text("raise SystemExit('imported')")
    assert [schedfront(word, tmp_path / "run").code for word in ("frontier", "coverage", "pick", "report")] == [0] * 4


@pytest.mark.slow
def test_on_ray_a_scripts_function_has_its_home_and_a_gpu(tmp_path):
    script = """if True:
        import os, search
        home = os.environ["HOME"]
        def model(values):
            return {"home": os.environ["HOME"] == home, "gpu": int(os.environ["CUDA_VISIBLE_DEVICES"])}
        settings = {"parameters": {"x": search.Range(0, 1)}, "objectives": ["home", "gpu"], "budget": 4}
        search.run(settings | {"evaluator": {"function": model, "gpus": 1}}, "run")
    """
    environment = os.environ | {"HOME": str(tmp_path), "CUDA_VISIBLE_DEVICES": "5"}
    subprocess.run(isolated(sys.executable, "-c", script), cwd=tmp_path, env=environment, check=True, timeout=200)
    assert search.open_run(tmp_path / "run").evaluations()[["home", "gpu"]].to_numpy().tolist() == [[1, 5]] * 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"parameters": None}, "parameters.*required"),
        ({"parameters": {"x": [0, 1]}}, "may be a range or a choice"),
        ({"maximize": ["naer"]}, "near"),
        ({"evaluator": "no_such_module:f"}, "cannot be imported"),
        ({"evaluator": "no-such-program --fast"}, "neither a program"),
        ({"evaluator": {"function": bowl, "gpus": 64}}, "this machine has"),
        ({"cluster": {"gpus": 8}}, "no effect with an evaluator"),
        ({"objectives": ["status"]}, "names a column"),
        ({"start": [{"x": 2}]}, "from 0"),
        ({"baselines": {"mine": {"x": 0}}}, "needs a value for y"),
        ({"searches": {"mine": {"sampler": object()}}}, "an Optuna sampler"),
    ],
)
def test_a_mistake_is_named_before_any_work(run, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        run(**changes)
    assert not (tmp_path / "run/manifest.json").exists()
