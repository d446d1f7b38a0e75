"""Running an experiment from start to report."""

import re
import threading
from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from search.errors import RunError
from search.examination import examine, is_examined
from search.execution.evaluator import Evaluator
from search.execution.launch import Launch
from search.experiment.periods import describe_periods
from search.experiment.plan import Plan, make_plan
from search.experiment.source import Source, is_run, load_experiment
from search.loop import SearchLoop
from search.plain import plain
from search.plugins import behaviour
from search.progress import RunProgress
from search.report.page import write_report
from search.results import Run
from search.samplers.registry import sampler_named
from search.store.manifest import FORMAT_VERSION, library_versions
from search.store.snapshot import Snapshot
from search.store.writer import RunWriter
from simcore.models import parse
from simcore.workload.summary import summarise

_FEW_JOBS = 30


def run(
    experiment: Source,
    out: str | PathLike[str] | None = None,
    *,
    address: str | None = None,
    workers: int | None = None,
    executor: str = "ray",
    wait: float | str = 45.0,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Run:
    """Run an experiment, given as a YAML file or a mapping, or resume it if `out` already holds it.

    `out` defaults to `runs/NAME`; a run directory, given as the experiment, is resumed. Ray is started privately,
    unless `address` names a cluster or the caller has already connected; `executor="threads"` uses no Ray.
    `overrides` maps dotted keys, such as `workload.limit`, to new values. A cluster with no workers is an error
    after `wait` seconds.
    """
    launch = parse(Launch, {"executor": executor, "address": address, "workers": workers, "wait": wait})
    settings, document = load_experiment(experiment, overrides or {})
    with document.blamed():
        plan = make_plan(settings)
    out = str(experiment) if out is None and is_run(experiment) else out
    directory = Path(out) if out is not None else Path("runs", re.sub(r"[^\w-]+", "-", str(settings.name))[:80])
    total = settings.budget * len(settings.seeds) * len(settings.searches)
    with RunWriter(directory, manifest_for(plan)) as writer:
        with RunProgress(plan.objectives, total, visible=progress) as bar:
            for caveat in plan.whole.workload.caveats():
                bar.note(caveat)
            if len(plan.bench.workload) < _FEW_JOBS:
                bar.warn(
                    f"the search sees only {len(plan.bench.workload)} of the jobs, too few for its results to mean much"
                )
            if plan.current and plan.current.not_modelled:
                bar.warn(f"not modelled from {settings.current}: {'; '.join(plan.current.not_modelled)}")
            _search(plan, launch, writer, bar)
        snapshot = Snapshot(directory)
        _require_a_success(snapshot.evaluations)
        write_report(snapshot)
    return Run(directory)


def _search(plan: Plan, launch: Launch, writer: RunWriter, bar: RunProgress) -> None:
    evaluator = Evaluator(plan.bench, list(plan.metrics), plan.experiment.max_events)
    loop = SearchLoop(plan, evaluator, writer, bar)
    if not loop.has_work and is_examined(plan, Snapshot(writer.directory)):
        writer.begin()
        bar.stage("searched")
        return
    if launch.executor == "ray" and launch.address is None:
        _compile_meanwhile(plan, evaluator)
    with launch.start(bar.warn) as started:
        writer.begin()
        bar.stage("searching")
        dispatcher = loop.dispatcher(started)
        loop.run(dispatcher)
        bar.stage("validating")
        examine(plan, Snapshot(writer.directory), dispatcher)
        bar.stage("searched")


def _compile_meanwhile(plan: Plan, evaluator: Evaluator) -> None:
    """Fill the kernel cache while Ray starts. A worker that needs the same kernel waits for it."""
    space = next(iter(plan.spaces.values()))
    policy = space.decode(np.full(space.dimensions, 0.5).tolist())
    threading.Thread(target=evaluator.compile, args=(policy,), daemon=True).start()


def manifest_for(plan: Plan) -> dict[str, Any]:
    bench, experiment = plan.whole, plan.experiment
    samplers = {}
    for label, search in experiment.searches.items():
        sampler = sampler_named(search.sampler)(plan.spaces[label], plan.objectives.width, 0)
        samplers[label] = {"method": sampler.describe(), "batch_size": sampler.batch_size, "ahead": sampler.ahead}
        if own := behaviour(str(search.space), search.sampler, sampler):
            samplers[label]["own_code"] = own
    manifest = {
        "format_version": FORMAT_VERSION,
        "experiment": experiment.to_dict(),
        "workload": {"hash": bench.workload.fingerprint(), **summarise(bench.workload, bench.cluster.capacity)},
        "periods": describe_periods(bench, len(plan.bench.workload)),
        "metrics": {name: asdict(metric) for name, metric in plan.metrics.items()},
        "current": plan.current and asdict(plan.current),
        "samplers": samplers,
        "versions": library_versions(),
    }
    return plain(manifest)


def _require_a_success(evaluations: pd.DataFrame) -> None:
    if evaluations["status"].eq("failed").all():
        reason = evaluations["error"].mode().iloc[0]
        raise RunError(
            f"every evaluation failed, the commonest reason being: {reason}. Mend that, and use another --out"
        )
