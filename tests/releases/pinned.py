"""The experiments and questions behind the pins of release 1. The script that stored them is in that release's
history.
"""

import numpy as np

import search
from simcore.gpu import Wfq

SAMPLERS = ("auto", "random", "sobol", "optuna.tpe", "optuna.nsga2")
SAMPLERS += ("pymoo.nsga2", "pymoo.nsga3", "pymoo.spea2", "pymoo.smsemoa")
GPU = {"workload": {"synthetic": {"kind": "gpu", "jobs": 120, "load": 1.5}}, "cluster": {"gpus": 16}}


class TwoQueues(search.Space):
    family = "gpu"

    def parameters(self):
        return {"border": search.Range(60, 1e5, log=True), "weight": search.Choice([1, 3, 9])}

    def policy(self, values):
        return Wfq(thresholds=[values["border"]], weights=[values["weight"], 1])


class Diagonal(search.Sampler):
    def __init__(self, space, objectives, seed):
        super().__init__(space, objectives, seed)
        self.rng = np.random.default_rng(seed)

    def ask(self):
        return [self.space.decode([share] * self.space.dimensions) for share in self.rng.random(self.batch_size)]


PLUGINS = {"two-queues": TwoQueues, "diagonal": Diagonal}


def experiments(folder):
    """Return the pinned experiments by name. `folder` holds the files that they read."""
    spaces = {"auto": "wfq", "random": "wfq-raw"}
    return {
        "gpu": {
            **GPU,
            "objectives": ["jct.avg", "pred_error.avg"],
            "constraints": ["jct.max <= 1.2 * fifo"],
            "classes": {"narrow": {"max_gpus": [1, 2]}},
            "metrics": ["wait.avg@narrow"],
            "searches": {name: {"space": spaces.get(name, "wfq-heuristic"), "sampler": name} for name in SAMPLERS},
            "validation": {"holdout": 0.3, "loads": [0.8]},
        },
        "custom": {
            **GPU,
            "objectives": ["jct.avg", "jct.max"],
            "baselines": {"mine": {"policy": "wfq", "thresholds": [600], "weights": [3, 1]}},
            "seeds": [0, 7],
            "searches": {"mine": {"space": "two-queues", "sampler": "diagonal"}},
        },
        "batch": {
            "workload": {"synthetic": {"kind": "hpc", "jobs": 150}, "burst_buffer": "S2", "power": {"racks": 1}},
            "cluster": {"nodes": 64, "bb_gb": 400_000, "power_cap_w": 55_000},
            "objectives": ["bounded_slowdown.avg", "wait.max", "utilization"],
            "searches": {name: {"space": name} for name in ("batch", "bbsched", "power")},
        },
        "slurm": {
            "workload": {"trace": str(folder / "jobs.sacct")},
            "cluster": {"nodes": 64},
            "current": str(folder / "slurm.conf"),
            "searches": {"default": {"space": "slurm"}},  # the default beside `current` in release 1
            "objectives": ["bounded_slowdown.avg", "wait.max"],
            "validation": {"holdout": 0.3},
        },
        "placement": {
            "workload": {"synthetic": {"kind": "tasks", "jobs": 30}},
            "cluster": {"machines": 8, "slots": 2, "machines_per_rack": 4},
            "objectives": ["jct.avg", "cross_rack_gb"],
        },
    }


def forecasts(model):
    wait = model.wait(8, "2h", user="user0")
    return {
        **{key: wait[key] for key in ("expected", "bound", "learned_bound", "history")},
        "chance": model.chance(8, "2h", "6h")["probability"],
        "lead": model.reserve(8, "1h", "24h", 0.5)["lead"],
    }
