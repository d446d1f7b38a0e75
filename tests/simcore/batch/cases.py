"""Seeded random batch workloads, clusters and policies."""

import numpy as np
import pandas as pd

import simcore
from tests.simcore.batch import naive

SELECTORS = ["bbsched", "weighted", "constrained", "bin_packing", "power_aware"]
POLICIES = ["fcfs", "easy", "conservative", *SELECTORS]
RESOURCES = ["", "bb", "ssd", "power", "bb ssd power"]


def random_case(rng, resources, count=30, ties=True):
    """Whole numbers make events coincide, and keep the twin's arithmetic exact."""
    runtime = rng.integers(1, 12, count) * 10 + (0 if ties else rng.random(count))
    table = pd.DataFrame(
        {
            "submit": np.cumsum(np.r_[0, rng.choice([0, 0, 10, 10, 30], count - 1)]),
            "runtime": runtime,
            "requested_time": runtime + rng.choice([0, 10, 50, 200], count),
            "nodes": rng.choice([1, 1, 2, 3, 4, 6, 8], count),
            "user": rng.integers(0, 3, count),
        }
    )
    table["group"], cluster = table["user"] // 2, {"nodes": 12}
    if "bb" in resources:
        table["bb_gb"], cluster["bb_gb"] = rng.integers(0, 30, count) * (rng.random(count) < 0.7), 47
    if "ssd" in resources:
        table["ssd_gb"] = np.where(table["nodes"] <= 4, rng.integers(0, 257, count), rng.integers(0, 129, count))
        cluster["ssd_gb"] = {64: 3, 128: 5, 256: 4}
    if "power" in resources:
        table["power_w"] = table["nodes"] * rng.choice([50, 52, 80, 100], count)
        cluster |= {"power_cap_w": 700, "node_peak_w": 100, "power_sample_s": 20}
    return table, cluster


def deep_case(rng, count):
    """Bursts, in which some jobs repeat the one before."""
    copies = rng.choice([1, 1, 1, 2, 9], count)
    request = rng.choice([60, 600, 3600, *rng.uniform(10, 5000, 20)], count).repeat(copies)[:count]
    return pd.DataFrame(
        {
            "submit": np.cumsum(rng.exponential(3000, count) * (rng.random(count) < 0.02)),
            "runtime": np.ceil(request * rng.uniform(0.05, 0.9, count)),
            "requested_time": request,
            "nodes": rng.integers(1, 33, count).repeat(copies)[:count],
        }
    )


def twins(table):
    names = {"requested_time": "request", "bb_gb": "bb", "ssd_gb": "ssd", "power_w": "power"}
    return [naive.Job(index, **row) for index, row in enumerate(table.rename(columns=names).to_dict("records"))]


def random_policy(rng, name, cluster):
    policy = {
        "policy": name,
        "priority": str(rng.choice(["fcfs", "fcfs", "sjf", "saf", "wfp", "score"])),
        "power_knowledge": "exact",
    }
    if policy["priority"] == "score":
        policy["score"] = {
            "front_after_s": 200,
            **dict(zip(("wait", "nodes", "requested_time"), rng.uniform(-1, 1, 3))),
        }
    if name not in ("fcfs", "conservative"):
        policy |= {
            "backfill_order": str(rng.choice(["queue", "sjf"])),
            "backfill_depth": [None, None, 2][rng.integers(3)],
        }
    if name in SELECTORS:
        policy |= {"window": int(rng.integers(1, 7)), "starvation_limit": int(rng.choice([1, 3, 50]))}
        policy["backfill"] = str(rng.choice(["easy", "easy", "none"]))
    extra = {
        "bbsched": {"decision_factor": rng.choice([0.37, 2.0])},
        "weighted": {"node_weight": rng.choice([0.2, 0.5, 0.8])},
        "constrained": {"maximize": str(rng.choice(["nodes", "bb" if "bb_gb" in cluster else "nodes"]))},
    }
    return policy | extra.get(name, {})


def starts(table, cluster, policy):
    return simcore.simulate(simcore.read_workload(table), cluster, policy).jobs["start"].tolist()
