"""The search loop: baselines, then every search and seed side by side, into the store."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

import pyarrow.compute

from search.execution.base import Executor, Task
from search.execution.dispatcher import Dispatcher
from search.execution.evaluator import Result
from search.experiment.plan import Plan
from search.lane import Context, Lane
from search.plain import policy_text
from search.progress import RunProgress
from search.samplers.registry import sampler_named
from search.store.manifest import library_versions
from search.store.writer import RunWriter

_SLOW_SAMPLER_SECONDS = 20.0


class SearchLoop:
    def __init__(self, plan: Plan, evaluator: Task, writer: RunWriter, progress: RunProgress) -> None:
        self._plan, self._evaluator, self._writer, self._progress = plan, evaluator, writer, progress
        self._metrics = list(plan.metrics)
        self._lanes: list[Lane] = []
        self._warned: set[Any] = set()
        self._evaluation_seconds: dict[str, float] = defaultdict(float)
        trials = writer.stored_trials
        feasible = trials.filter(pyarrow.compute.field("status") == "ok").select(plan.objectives.names)
        progress.resume_from(len(trials), feasible.to_pandas().to_numpy(float))
        counts = trials.group_by(["search", "seed"]).aggregate([([], "count_all")]).to_pylist()
        stored = {(row["search"], row["seed"]): row["count_all"] for row in counts}
        experiment = plan.experiment
        lanes = [(search, seed) for seed in experiment.seeds for search in experiment.searches]
        self._unfinished = [lane for lane in lanes if stored.get(lane, 0) < experiment.budget]

    @property
    def has_work(self) -> bool:
        return bool(self._unfinished or self._plan.baselines.keys() - self._writer.baselines.keys())

    def dispatcher(self, executor: Executor) -> Dispatcher:
        return Dispatcher(executor, self._on_progress)

    def run(self, dispatcher: Dispatcher) -> None:
        plan = self._plan
        # Only the baselines that constraints refer to must be known before the search starts.
        needed = {constraint.baseline for constraint in plan.constraints}
        self._request_baselines(dispatcher, needed)
        dispatcher.drain()
        constraints = [constraint.against(self._writer.baselines) for constraint in plan.constraints]
        request = partial(dispatcher.request, self._evaluator)
        context = Context(plan.experiment.budget, self._metrics, plan.objectives, constraints, request, self._record)
        self._request_baselines(dispatcher, plan.baselines)
        for search, seed in self._unfinished:
            sampler = sampler_named(plan.experiment.searches[search].sampler)
            stored = self._stored(search, seed)
            self._lanes.append(
                Lane(search, seed, sampler(plan.spaces[search], plan.objectives.width, seed), context, stored)
            )
            self._lanes[-1].advance()
        dispatcher.drain()
        self._writer.flush()
        self._warn_of_lanes()

    def _request_baselines(self, dispatcher: Dispatcher, labels: Iterable[str | None]) -> None:
        for label, policy in self._plan.baselines.items():
            if label in labels and label not in self._writer.baselines:
                text = policy_text(policy)
                dispatcher.request(self._evaluator, text, partial(self._record_baseline, label, text), alone=True)

    def _record_baseline(self, label: str, policy: str, result: Result) -> None:
        if result.values is None:
            self._progress.warn(f"the baseline {label} failed: {result.error}")
        outcome = {"status": "ok" if result.values else "failed", "error": result.error, "seconds": result.seconds}
        values = dict(zip(self._metrics, result.values or [math.nan] * len(self._metrics)))
        self._writer.add_baseline({"baseline": label, "policy": policy, **outcome, **values})

    def _record(self, row: tuple[Any, ...]) -> None:
        search, _, _, _, status, _, seconds, _, _, *values = row
        self._writer.add_trial(row)
        self._evaluation_seconds[search] += seconds
        self._progress.count(values[: len(self._plan.experiment.objectives)] if status == "ok" else None)

    def _stored(self, search: str, seed: int) -> dict[int, tuple[str, Result]]:
        field = pyarrow.compute.field
        table = self._writer.stored_trials.filter((field("search") == search) & (field("seed") == seed))
        columns = (
            table[name].to_pylist() for name in ("trial", "policy", "status", "error", "seconds", *self._metrics)
        )
        return {
            trial: (policy, Result(None if status == "failed" else tuple(values), error, seconds))
            for trial, policy, status, error, seconds, *values in zip(*columns)
        }

    def _on_progress(self) -> None:
        if self._writer.flush_if_due():
            self._warn_of_lanes()
        self._progress.refresh()

    def _warn_of_lanes(self) -> None:
        for lane in self._lanes:
            slow = max(_SLOW_SAMPLER_SECONDS, self._evaluation_seconds[lane.search])
            if lane.sampler_seconds > slow and lane.search not in self._warned:
                self._warned.add(lane.search)
                self._progress.warn(
                    f"the sampler of {lane.search} has taken longer than its evaluations, and more workers will not "
                    "help; auto and the pymoo samplers cost far less"
                )
            if lane.diverged_at is not None and lane not in self._warned:
                self._warned.add(lane)
                then, now = self._writer.stored_versions, library_versions()
                changes = ", ".join(
                    f"{name} {then.get(name)} to {now[name]}" for name in now if then.get(name) != now[name]
                )
                self._progress.warn(
                    f"{lane.search}, seed {lane.seed}, diverged from the store at trial {lane.diverged_at} "
                    f"({changes or 'no library version changed'}); stored trials are kept, but later ones will differ "
                    "from those of an undisturbed run"
                )
