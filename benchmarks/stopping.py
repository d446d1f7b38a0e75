"""What a search that stops by itself keeps of the gain of 512 evaluations, what it saves, and how it is estimated."""

import logging
import re
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

import search
import simcore
from benchmarks.common import table
from benchmarks.demo_data import sacct_table
from search.experiment.template import Extras, starter_experiment
from simcore.inputs.times import parse_duration
from simcore.model.scenario import Scenario

SITES, SEEDS, BUDGET = range(100, 106), range(10, 15), 512  # the rule was chosen on sites and seeds below 10
GOAL = "submission_wait.avg"
_NODES, _CORES, _USERS, _SUBMISSIONS_A_DAY = 8, 16, 16, 350
_DAYS, _FRESH_DAYS = 2, 20


def _jobs(number: int, days: int) -> pd.DataFrame:
    """Draw single jobs, a few wide ones and a few arrays. Each length of a site's log has other jobs."""
    load, wide_share = np.random.default_rng([number, 0]).uniform((0.7, 0.03), (0.85, 0.1))
    rng, count, span = np.random.default_rng([number, days]), _SUBMISSIONS_A_DAY * days, days * 86400
    is_array, is_wide = rng.random(count) < 0.02, rng.random(count) < wide_share
    nodes = np.where(is_wide & ~is_array, rng.choice([2, 3, 4], count), 1)
    activity = 1 / np.arange(1, _USERS + 1)
    jobs = pd.DataFrame(
        {
            "number": np.arange(1, count + 1),
            "submit": np.sort(rng.integers(0, span, count)),
            "user": rng.choice(_USERS, count, p=activity / activity.sum()),
            "nodes": nodes,
            "cpus": np.where(nodes > 1, _CORES * nodes, 2 ** rng.integers(0, np.where(is_array, 3, 5))),
            "typical": rng.lognormal(0, 1, count),
            "margin": rng.uniform(1.2, 4, count),
            "tasks": np.where(is_array, rng.integers(10, 40, count), 1),
        }
    )
    jobs = jobs.loc[jobs.index.repeat(jobs["tasks"])].reset_index(drop=True)
    runtime = jobs["typical"] * rng.lognormal(0, 0.2, len(jobs))
    scale = load * _NODES * _CORES * span / (jobs["cpus"] * runtime).sum()
    minutes = (15 * np.ceil(scale * jobs["typical"] * jobs["margin"] / 900)).clip(upper=720).astype(int)
    task = ("_" + jobs.groupby("number").cumcount().astype("str")).where(jobs["tasks"] > 1, "")
    runtime = np.minimum(scale * runtime, 60 * minutes).clip(lower=10).astype(int)
    return jobs.assign(job_id=jobs["number"].astype("str") + task, runtime=runtime, minutes=minutes, wait=0)


def _write_jobs(folder: Path, jobs: pd.DataFrame) -> None:
    names = {"user": "u" + jobs["user"].astype("str"), "account": "a" + (jobs["user"] % 4).astype("str")}
    sacct_table(jobs.assign(**names)).to_csv(folder / "sacct.psv", sep="|", index=False)


def write_site(folder: Path, number: int, days: int = _DAYS, cap: str | None = None) -> Path:
    """Write a small site whose weights, backfill and cap on each user depend on its number. Its starts are replayed."""
    rng, jobs = np.random.default_rng(number), _jobs(number, days)
    age, fairshare, size = (
        rng.choice([1000, 10_000]),
        rng.choice([1000, 10_000, 100_000]),
        rng.choice([0, 1000, 10_000]),
    )
    folder.mkdir()
    (folder / "slurm.conf").write_text(
        "ClusterName=small\nSelectType=select/cons_tres\nSelectTypeParameters=CR_Core\n"
        "AccountingStorageEnforce=associations,limits,qos\nPriorityType=priority/multifactor\n"
        f"PriorityWeightAge={age}\nPriorityWeightFairshare={fairshare}\nPriorityWeightJobSize={size}\n"
        f"SchedulerParameters=bf_continue,bf_interval={rng.choice([60, 300])},bf_resolution=600\n"
        f"NodeName=c[1-{_NODES}] CPUs={_CORES}\nPartitionName=batch Nodes=ALL Default=YES MaxTime=12:00:00\n"
    )
    cap = ["|", "8|", "|cpu=64"][number % 3] if cap is None else cap
    (folder / "sacctmgr-qos.psv").write_text(f"Name|Priority|MaxJobsPU|MaxTRESPU\nnormal|0|{cap}\n")
    _write_jobs(folder, jobs)
    replayed = simcore.simulate(simcore.read_workload(folder), {}, "current").jobs.set_index("job_id")["wait"]
    _write_jobs(folder, jobs.assign(wait=replayed[jobs["job_id"]].to_numpy(int)))
    return folder


def write_experiment(folder: Path) -> Path:
    """Write what `init` does."""
    scenario, path = Scenario(simcore.read_workload(folder), {}), folder.with_suffix(".yaml")
    path.write_text(starter_experiment(folder.name, {"trace": folder.name}, {}, scenario, Extras()))
    return path


class Outcome(NamedTuple):
    evaluations: int
    held_out_gain: float  # of the run's patch, in its own test
    fresh_gain: float  # of the same patch, on a longer log of other jobs
    is_advised: bool
    search_seconds: float  # CPU time, as is the next
    run_seconds: float
    estimate: float  # the first that the run gave, over the time that it took


class _Diary(logging.Handler):
    """Keeps the CPU time at which each of a run's messages was first logged."""

    def __init__(self) -> None:
        super().__init__()
        self.times: dict[str, float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        self.times.setdefault(record.getMessage(), time.process_time())


def outcome(experiment: Path, fresh: simcore.Workload, seed: int, budget: int | str) -> Outcome:
    logger, diary = logging.getLogger("search.run"), _Diary()
    logger.setLevel(logging.INFO)
    logger.addHandler(diary)
    with tempfile.TemporaryDirectory() as out, ExitStack() as patches:
        # On one worker, CPU time is what the wall clock would show if the machine had nothing else to do.
        clock = SimpleNamespace(monotonic=time.process_time, perf_counter=time.process_time)
        for module in ("api.running", "studies.pace", "evaluation.protocol"):
            patches.enter_context(mock.patch(f"search.{module}.time", clock))
        began = time.process_time()
        run = search.run(experiment, out, workers=1, overrides={"seeds": [seed], "budget": budget}, progress=False)
        cpu = time.process_time() - began
        logger.removeHandler(diary)
        advice, count = run.advice(), len(run.evaluations())
    estimate = next(found[1] for text in diary.times if (found := re.match("estimate: about (.*?) on", text)))
    gains = 0.0, 0.0
    if advice["candidate"]:
        before, after = simcore.evaluate(fresh, {}, ["current", advice["candidate"]["policy"]], [GOAL])[GOAL]
        gains = -advice["test"]["differences"][GOAL]["change"], 1 - after / before
    searching = diary.times["validating"] - diary.times["searching"]
    return Outcome(count, *gains, advice["verdict"] == "change", searching, cpu, parse_duration(estimate) / cpu)


def _row(label: Any, stopped: pd.DataFrame, full: pd.DataFrame) -> list[Any]:
    def both(name: str) -> str:
        return f"{stopped[name].mean():.1%} / {full[name].mean():.1%}"

    shares = (f"{stopped[name].sum() / full[name].sum():.0%}" for name in ("search_seconds", "run_seconds"))
    advised = f"{stopped['is_advised'].sum()} / {full['is_advised'].sum()}"
    return [label, f"{stopped['evaluations'].mean():.0f}", both("held_out_gain"), both("fresh_gain"), advised, *shares]


def main(sites: Iterable[int] = SITES, seeds: Sequence[int] = SEEDS) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for site in sites:
            experiment = write_experiment(write_site(Path(folder, f"site{site}"), site))
            fresh = simcore.read_workload(write_site(Path(folder, f"fresh{site}"), site, _FRESH_DAYS))
            if not rows:
                outcome(experiment, fresh, 0, 8)  # imports, which would count against the first run
            for seed, budget in product(seeds, ("auto", BUDGET)):
                rows.append({"site": site, "budget": budget, **outcome(experiment, fresh, seed, budget)._asdict()})
    runs = pd.DataFrame(rows)
    stopped, full = (runs[runs["budget"] == budget].reset_index() for budget in ("auto", BUDGET))
    lines = [_row(site, own, full.loc[own.index]) for site, own in stopped.groupby("site")]
    heading = [
        "Site",
        "Stops after",
        "Held-out gain",
        "Gain on fresh jobs",
        "`change`",
        "CPU of search",
        "Of whole run",
    ]
    table(f"A search that stops by itself / one of {BUDGET} evaluations", heading, [*lines, _row("All", stopped, full)])
    for name in ("held_out_gain", "fresh_gain"):
        kept, error = stopped[name].mean() / full[name].mean(), (stopped[name] - full[name]).sem() / full[name].mean()
        print(f"\nKept of the {name.replace('_', ' ')}: {kept:.0%}, with a standard error of {error:.0%}.")
    low, middle, high = runs["estimate"].quantile([0, 0.5, 1])
    close = f"{runs['estimate'].between(0.5, 2).sum()} of {len(runs)} are within a factor of two"
    print(f"\nThe estimate over the real time: {middle:.2f} in the median, from {low:.2f} to {high:.2f}; {close}.")


if __name__ == "__main__":
    main()
