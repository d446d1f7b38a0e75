"""How close calibrated site models come to recorded waits, and whether the rules that they have are real."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

import simcore
from benchmarks.common import DATA, batch_log, need, table

NODES = {"nodes": 64}
FAIR_SHARE = {
    "policy": "slurm",
    "priority": "multifactor",
    "multifactor": {"weight_age": 1000, "weight_fairshare": 100_000},
}
OTHER_POLICIES = (
    *("conservative", "fcfs", FAIR_SHARE | {"bf_max_job_user": 2, "bf_interval": 300}),
    *({"policy": "easy", "priority": priority} for priority in ("sjf", "wfp")),
)
SITES: dict[str, dict[str, Any]] = {
    "None": {},
    "3 jobs a user": {"limits": [{"per": "user", "jobs": 3}]},
    "2 jobs in a queue": {"limits": [{"of": {"queue": ["b"]}, "per": "all", "jobs": 2}]},
    "12 nodes a user in a QOS": {"limits": [{"of": {"qos": ["normal"]}, "per": "user", "nodes": 12}]},
    "32 nodes for an account": {"limits": [{"of": {"group": ["g1"]}, "per": "all", "nodes": 32}]},
    "A queue in a higher tier": {"tiers": [{"of": {"queue": ["b"]}, "tier": 1}]},
    "A queue closed by day": {"start_hours": [{"of": {"queue": ["b"]}, "weekdays": [[0, 6], [18, 24]]}]},
}
SEEDS = range(100, 110)


def error(row: dict, measure: str) -> str:
    return f"{row['replayed'][measure] / row['recorded'][measure] - 1:+.1%}"


def public_logs() -> None:
    names = ("KTH", "theta_2022", "theta_2023", "SDSC-BLUE", "METACENTRUM", "RICC")
    logs = {name: simcore.read_workload(batch_log(name)) for name in names}
    logs["phillips"] = simcore.read_workload(need(DATA / "slurm/phillips.sacct.gz"), unit="cpus")
    rows = []
    for name, workload in logs.items():
        result = simcore.calibrate(workload)
        model, easy = (result.scores["held_out"][which][0] for which in ("model", "easy"))
        cells = [error(row, measure) for measure in ("avg", "p95") for row in (easy, model)]
        rules = [*(key for key in result.cluster if key not in ("nodes", "drain")), "/".join(result.policy.values())]
        explained = "yes" if result.verdict.explained else "no"
        rows.append([name, f"{model['recorded']['avg'] / 3600:.1f} h", *cells, ", ".join(rules), explained])
    errors = [f"{measure}, {which}" for measure in ("Mean", "p95") for which in ("EASY", "model")]
    table("Error in waits on the last 30%", ["Log", "Recorded mean", *errors, "The model has", "Explained"], rows)


def generated_log(site: dict[str, Any], policy: Any, jobs: int, seed: int) -> simcore.Workload:
    log = simcore.build_workload({"synthetic": {"kind": "hpc", "jobs": jobs, "load": 0.7, "seed": seed}}, NODES).jobs
    log["group"] = [f"g{user % 4}" for user in log["user"].cat.codes]
    log["queue"] = np.random.default_rng(seed).choice(["a", "b"], jobs, p=[0.7, 0.3])
    log["qos"] = np.where(log["nodes"] > 8, "wide", "normal")
    dated = replace(simcore.read_workload(log), origin=1.7e9)
    return simcore.simulate(dated, NODES | site, policy).as_recorded()


def known_rules() -> None:
    rows = []
    for name, site in SITES.items():
        policies = ("easy", FAIR_SHARE, *(() if site else OTHER_POLICIES))
        found, others = dict.fromkeys((600, 3000), 0), 0
        for jobs, policy, seed in product(found, policies, SEEDS):
            for one in simcore.calibrate(generated_log(site, policy, jobs, seed), NODES).findings:
                is_real = one.rule in site.get(one.key, ())
                found[jobs] += is_real
                others += not is_real and one.key != "policy"
        rows.append([name, len(policies) * len(SEEDS), *(count if site else "" for count in found.values()), others])
    heading = ["Rule", "Logs of each length", "Found in 600 jobs", "Found in 3,000", "Other rules found"]
    table("Generated logs with a known rule", heading, rows)


def main() -> None:
    public_logs()
    known_rules()


if __name__ == "__main__":
    main()
