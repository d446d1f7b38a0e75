"""Runs of any size and shape, with made-up results written by the real writer."""

import numpy as np

from search.driver.manifest import manifest_for
from search.experiment.planning import make_plan
from search.experiment.source import load_experiment
from search.plain import policy_text
from search.store.tables import Trial
from search.store.writer import RunWriter

OBJECTIVES = ["jct.avg", "pred_error.avg", "wait.max", "slowdown.avg"]


def made_up_run(directory, budget, seeds=1, objectives=2):
    """Points that close in on a convex frontier as trials go by."""
    settings = {
        "workload": {"synthetic": "gpu", "limit": 50},
        "cluster": {"gpus": 8},
        "objectives": OBJECTIVES[:objectives],
    }
    plan = make_plan(
        load_experiment(settings | {"budget": budget, "seeds": list(range(seeds)), "baselines": []}, {})[0]
    )
    rng = np.random.default_rng(0)
    with RunWriter(directory, manifest_for(plan)) as writer:
        writer.begin()
        for seed in range(seeds):
            behind = rng.exponential(2 / np.arange(1, budget + 1) ** 0.2)[:, None]
            values = np.exp(5 * (1 - np.sqrt(rng.dirichlet(np.ones(objectives), budget))) + behind)
            for trial, (row, knobs) in enumerate(zip(values.tolist(), rng.random((budget, 7)).round(5).tolist())):
                policy = {
                    "policy": "wfq",
                    "thresholds": sorted(knobs[:2]),
                    "weights": knobs[2:5],
                    "min_efficiency": knobs[5],
                    "relax_step": knobs[6],
                }
                writer.add_trial(
                    Trial(
                        search="default",
                        seed=seed,
                        trial=trial,
                        policy=policy_text(policy),
                        status="ok",
                        error=None,
                        seconds=knobs[0],
                        repeat=False,
                        sampler_seconds=knobs[1],
                        values=row,
                    )
                )
                if trial % 10_000 == 9_999:
                    writer.flush()
