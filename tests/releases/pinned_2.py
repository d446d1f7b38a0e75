"""What is stored to pin release 2, through public names only.

It was made by running `python -m tests.releases.pinned_2` in a folder that held only `own.py`.
"""

import gzip
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import search
import simcore
from search.live import Client
from tests.releases import pinned
from tests.search.execution.cluster import wait_until
from tests.support import COMMAND, RECORDINGS, TIMINGS, isolated, schedfront

STORED, EXTENDED = 44, 68  # budgets; the first ends inside a batch, and both are past `auto`'s opening
HPC = {"kind": "hpc", "jobs": 150, "load": 0.9}
WFQ = {"policy": "wfq", "thresholds": [60], "weights": [3, 1]}


def experiments(folder):
    """By name. `folder` holds the files that they read."""
    on_nodes = {"cluster": {"nodes": 64}, "objectives": ["bounded_slowdown.avg", "wait.max"], "baselines": ["easy"]}
    parameters = {"x": {"low": 0, "high": 1}, "size": {"low": 1, "high": 64, "log": True, "integer": True}}
    own = {
        "parameters": parameters | {"precision": ["half", "full"]},
        "objectives": ["seconds", "throughput"],
        "maximize": ["throughput"],
        "baselines": {"today": {"x": 0.5, "size": 8, "precision": "full"}},
    }
    return {
        "gpu": {
            **pinned.GPU,
            "cluster": {"gpus": 16, "whole_gpus": True, "gpus_per_node": 8},
            "objectives": ["jct.avg", "pred_error.avg"],
            "baselines": ["fifo"],
            "parallelism": 32,
            "validation": {"holdout": 0.3},
        },
        "workloads": {
            **on_nodes,
            "workloads": {name: {"synthetic": HPC | {"seed": seed}} for seed, name in enumerate(("march", "april"))},
            "across": "worst",
            "constraints": ["wait.max <= 1.5 * easy in 3 of 4 periods"],
        },
        "patch": {
            **on_nodes,
            "workload": {"trace": str(folder / "jobs.sacct")},
            "current": str(folder / "slurm.conf"),
            "searches": {"default": {"space": "slurm-patch"}},
            "validation": {"holdout": 0.3},
        },
        "site": {
            "workload": {"trace": str(folder / "collected")},
            "objectives": ["wait.avg", "wait.max"],
            "constraints": ["wait.avg <= 1.2 * current + 5m for every account"],
            "validation": {"holdout": 0.3},
        },
        "placement": pinned.experiments(folder)["placement"],
        "function": {**own, "evaluator": f"{folder}/own.py:bowl", "start": [{"x": 0.99}, {"x": 0.25, "size": 4}]},
        "command": {
            **own,
            "evaluator": {"command": "python3 -S own.py", "folder": str(folder)},
            "searches": {"default": {"sampler": "sobol"}},
        },
        "rule": {
            **on_nodes,
            "workload": {"synthetic": HPC},
            "priority_rule": f"{folder}/own.py:ageing",
            "parameters": {"patience": {"low": 60, "high": 1e6, "log": True}},
            "own_metrics": {"prompt": f"{folder}/own.py:prompt_share"},
            "objectives": ["prompt", "wait.max"],
            "maximize": ["prompt"],
        },
    }


def run(name, folder, out, budget):
    settings = experiments(folder)[name] | {"name": name, "budget": budget}
    return search.run(settings, out, executor="threads", workers=2, progress=False)


def as_json(*arguments):
    result = schedfront(*arguments, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out)


def answers(directory):
    """What a user reads from a run, beyond its tables and apart from the wording."""
    picked, decision = as_json("pick", directory), as_json("report", directory)["decision"]
    (directory / "report.html").unlink()
    return {
        "frontier": [point["trial"] for point in as_json("frontier", directory)],
        "pick": {key: picked.get(key) for key in ("trial", "verdict")},
        "metrics": {name: float(f"{value:.9g}") for name, value in picked["metrics"].items()},
        "diff": picked.get("patch", {}).get("diff"),
        "decision": [decision["point"], decision["verdict"], len(decision["groups"])],
    }


def replays(folder):
    """Of each kind of file that the commands write for a later command to read."""

    def metrics(*arguments):
        (found,) = as_json("simulate", *arguments, "--metric", "wait.avg", "--metric", "jct.max", "--shakes", 0)
        return found["metrics"]

    return {
        "experiment": metrics(folder / "experiment.yaml", "--policy", "easy"),
        "calibrated": metrics(folder / "jobs.sacct", "--cluster", folder / "calibrated.yaml", "--policy", "site"),
        "picked": metrics(folder / "gpu", "--policy", folder / "picked.yaml"),
        "change": metrics(folder / "collected", "--policy", folder / "change.conf"),
    }


def write_site(folder):
    """A recording, as if its Slurm had no backfill, so that there is a change to advise."""
    shutil.copytree(RECORDINGS / "threads-1", folder, ignore=shutil.ignore_patterns("scontrol-*", "snapshot-*"))
    conf = gzip.decompress((folder / "slurm.conf.gz").read_bytes()).replace(b"sched/backfill", b"sched/builtin")
    (folder / "slurm.conf.gz").write_bytes(gzip.compress(conf, mtime=0))


def write_state(state):
    """A real controller's, stopped with jobs done, failed, cancelled, half run and waiting."""
    command = isolated(*COMMAND, "serve", state, "--gpus", 2, "--policy", json.dumps(WFQ))
    with subprocess.Popen(command) as controller:
        wait_until((state / "controller.socket").exists)
        client = Client(state)

        def submit(script, *options):
            """A job keeps its submitter's environment, which must not be pinned."""
            arguments = [*COMMAND, "submit", state, *options, "--", "/bin/sh", "-c", script]
            subprocess.run(["env", "-i", "USER=ann", *arguments], cwd="/", check=True)

        submit("echo trial $SCHEDFRONT_TRIAL; sleep 1", "--size=2s", "--trials=2")
        submit("sleep 1; exit 3", "--size=1s")
        wait_until(lambda: all(job["end"] for job in client.jobs()))
        resumable = (
            'cd "$SCHEDFRONT_JOB_DIR"; test -e saved && echo resumed || { touch saved; echo began; sleep 3600; }'
        )
        submit(resumable, "--size=1h", "--speedup=1,1.8")
        wait_until(lambda: client.output(3))
        submit("echo never", "--size=2h")
        submit("echo last", "--size=3h")
        client.cancel(4)
        client.stop()
    assert controller.returncode == 0
    (state / "controller.lock").unlink(missing_ok=True)


def pin(folder):
    pinned.write_inputs(folder)
    write_site(folder / "collected")
    expected = {}
    for name in experiments(folder):
        expected[name] = {"stored": answers(run(name, folder, folder / name, STORED).path)}
        for transient in (".lock", "run.log"):
            (folder / name / transient).unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            extended = run(name, folder, shutil.copytree(folder / name, Path(scratch, name)), EXTENDED)
            expected[name]["extended"] = answers(extended.path)
            trials = extended.evaluations().query("trial >= @STORED")
            clocked = [f"trial_{column}" if f"trial_{column}" in trials else column for column in TIMINGS]
            trials.drop(columns=clocked).to_parquet(
                folder / f"{name}-extended.parquet", index=False, compression="zstd"
            )
    for command, out in (("init", "experiment.yaml"), ("calibrate", "calibrated.yaml")):
        assert schedfront(command, folder / "jobs.sacct", "--nodes", 64, "--out", folder / out).code == 0
    (folder / "picked.yaml").write_text(schedfront("pick", folder / "gpu").out)
    (folder / "change.conf").write_text(schedfront("pick", "site", "--format", "slurm").out)
    simcore.forecast.Forecaster(simcore.read_workload(folder / "jobs.sacct")).fit().save(folder / "forecaster.npz")
    write_state(folder / "state")
    expected |= {
        "replays": replays(folder),
        "forecaster": pinned.forecasts(simcore.forecast.Forecaster.load(folder / "forecaster.npz")),
        "jobs": Client(folder / "state").jobs(),
    }
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in expected.items())
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    pin(Path.cwd())
