"""The experiments and questions behind the pins of release 2. The script that stored them is in that release's
history.
"""

import json

from tests.releases import pinned
from tests.support import schedfront

HPC = {"kind": "hpc", "jobs": 150, "load": 0.9}
WFQ = {"policy": "wfq", "thresholds": [60], "weights": [3, 1]}


def experiments(folder):
    """Return the pinned experiments by name. `folder` holds the files that they read."""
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


def as_json(*arguments):
    result = schedfront(*arguments, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out)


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
