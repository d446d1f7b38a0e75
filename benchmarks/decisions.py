"""How often the verdict is right: on generated cases whose truth is known, and on real logs' last quarters."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import brentq

import search
import simcore
from benchmarks.common import batch_log, table
from simcore.model.scenario import Scenario

CASES, TRUE_GAIN, MONTH = range(40, 80), 0.2, 30 * 86400
LOGS, SEEDS, LIMIT = ("KTH", "SDSC-BLUE", "theta_2022"), range(8), 1.1
VERDICTS = ("change", "change nothing", "too little data")
CLUSTER = {"nodes": 256}


def decide(experiment: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        return search.run(experiment, out, executor="threads", progress=False).advice()


def two_years(case: int) -> dict[str, Any]:
    """Give the recipe of a long workload. Cases differ in their users' habits, and in load from 0.7 to 0.9."""
    return {"synthetic": {"kind": "hpc", "jobs": 100_000, "seed": case, "load": 0.7 + 0.05 * (case % 5)}}


def lottery(submit: float, nodes: float, requested_time: float, salt: float) -> float:
    """Order jobs at random. Every `salt` is as good as any other in the long run, so any gain found is luck."""
    return (math.sin(salt * (submit // 3600 + nodes + requested_time)) * 43758.5453) % 1


def without_a_gain(case: int, days: int, metric: str) -> dict[str, Any]:
    rule = {"function": f"{__file__}:lottery", "values": {"salt": 1.5}}
    return {
        "workload": two_years(case) | {"window": [0, days * 86400]},
        "cluster": CLUSTER,
        "priority_rule": rule["function"],
        "parameters": {"salt": search.Range(1, 2)},
        "baselines": {"base": {"policy": "easy", "priority": "rule", "rule": rule}},
        **{"objectives": [metric], "budget": 96, "searches": {"random": {"sampler": "random"}}, "seeds": [case]},
    }


def with_a_gain(case: int) -> dict[str, Any]:
    """Make a search whose best policy favours short jobs just enough to cut two years' slowdown by 20%."""
    workload, metric = simcore.build_workload(two_years(case), CLUSTER), "bounded_slowdown.avg"
    scenario, score = Scenario(workload, CLUSTER), {"wait": 1.0, "nodes": 0.0, "front_after_s": 1e7}

    def slowdown(power: float) -> float:
        policy = scenario.policy({"policy": "easy", "priority": "score", "score": score | {"requested_time": power}})
        return scenario.measure(scenario.replay(policy, []), scenario.metric(metric))

    target = (1 - TRUE_GAIN) * slowdown(0.0)
    power = brentq(lambda power: slowdown(power) - target, -1.0, 0.0, xtol=0.005)
    params = score | {"priority": "score", "backfill_order": "queue", "requested_time": [power, 0.0]}
    return {
        "workload": two_years(case) | {"window": [0, MONTH]},
        **{"cluster": CLUSTER, "objectives": [metric], "baselines": ["easy"], "budget": 96, "seeds": [case]},
        "searches": {"random": {"sampler": "random", "params": params}},
    }


def noise(values: dict[str, float]) -> dict[str, float]:
    return {"loss": float(np.random.default_rng().lognormal())}


def pure_noise(case: int) -> dict[str, Any]:
    parameters, baselines = {"x": search.Range(0, 1)}, {"base": {"x": 0.5}}
    return {"evaluator": noise, "parameters": parameters, "objectives": ["loss"], "baselines": baselines, "budget": 64}


def known_truth() -> None:
    kinds: dict[str, Iterable[dict[str, Any]]] = {
        "No gain: mean wait, a month": (without_a_gain(case, 30, "wait.avg") for case in CASES),
        "No gain: mean wait, three days": (without_a_gain(case, 3, "wait.avg") for case in CASES),
        "No gain: longest wait, a month": (without_a_gain(case, 30, "wait.max") for case in CASES),
        "No gain: an evaluator of pure noise": map(pure_noise, CASES),
        "A gain of 20%: slowdown, a month": map(with_a_gain, CASES),
    }
    counts = {kind: Counter(decide(one)["verdict"] for one in experiments) for kind, experiments in kinds.items()}
    rows = [[kind, *(found[verdict] for verdict in VERDICTS)] for kind, found in counts.items()]
    table(f"Verdicts in {len(CASES)} generated cases of each kind", ["Truth", *VERDICTS], rows)


def last_quarter(log: str, seeds: Iterable[int]) -> list[tuple[float, float] | None]:
    """Give the change in slowdown and in the longest wait in the unseen quarter, for each seed that ends in `change`.

    The last entry is that of WFP priorities, which need no tuning.
    """
    whole = simcore.simulate(simcore.read_workload(batch_log(log)), {"nodes": "from_log"}, "easy").as_recorded()
    scenario, seen = Scenario(whole, {"nodes": "from_log"}), len(whole) * 3 // 4
    metrics = ["bounded_slowdown.avg", "wait.max"]

    def later(policy: Any) -> np.ndarray:
        replay, is_later = scenario.replay(scenario.policy(policy), []), np.arange(len(whole)) >= seen
        return np.array([scenario.measure(replay, scenario.metric(name), is_later) for name in metrics])

    with tempfile.TemporaryDirectory() as folder:
        whole.jobs[:seen].to_parquet(trace := Path(folder, "jobs.parquet"))
        experiment = {"workload": {"trace": str(trace)}, "cluster": {"nodes": scenario.cluster.capacity}}
        experiment |= {"objectives": metrics, "constraints": [f"wait.max <= {LIMIT} * easy in 7 of 8 periods"]}
        decisions = [decide(experiment | {"baselines": ["easy"], "budget": 512, "seeds": [seed]}) for seed in seeds]
    policies = [*(one["policy"] if one["verdict"] == "change" else None for one in decisions), "wfp"]
    return [policy and tuple(later(policy) / later("easy") - 1) for policy in policies]


def real_logs() -> None:
    found = {log: last_quarter(log, SEEDS) for log in LOGS}
    changes = [one for own in found.values() for one in own[:-1] if one]
    held, gain = sum(longest <= LIMIT - 1 for _, longest in changes), -np.median([one[0] for one in changes])
    rows = [[log, *("{:+.0%} / {:+.0%}".format(*one) if one else "-" for one in own)] for log, own in found.items()]
    title = f"{len(changes)} of {len(LOGS) * len(SEEDS)} say `change`; the limit holds for {held}; gain {gain:.0%}"
    table(title, ["Log", *(f"Seed {seed}" for seed in SEEDS), "Untuned `wfp`"], rows)


def main() -> None:
    known_truth()
    real_logs()


if __name__ == "__main__":
    main()
