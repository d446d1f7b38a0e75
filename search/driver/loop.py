"""The search loop: baselines, then every search and seed side by side, into the store."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow.compute

from search.driver.cautions import Cautions
from search.driver.events import Evaluated, Failed, Listener, Notice, Resumed, Tick
from search.driver.replicate import Context, Replicate
from search.errors import RunError
from search.evaluation.protocol import Evaluator, Result
from search.execution.base import Executor
from search.execution.dispatcher import Dispatcher
from search.experiment.plan import Plan
from search.plain import policy_text
from search.store import files
from search.store.tables import Trial, ours
from search.store.writer import RunWriter
from simcore.inputs.errors import InputError

HOPELESS = 32  # failures of a user's own code from the start, and no success


def all_failed(which: str, errors: Iterable[str], directory: Path) -> RunError:
    return RunError(
        f"{which} failed, the commonest reason being: {Counter(errors).most_common(1)[0][0]}. Mend that, and use "
        f"another --out; {directory / files.LOG} has the details"
    )


class SearchLoop:
    def __init__(self, plan: Plan, evaluator: Evaluator, writer: RunWriter, tell: Listener) -> None:
        self._plan, self._evaluator, self._writer, self._tell = plan, evaluator, writer, tell
        self._metrics = list(plan.metrics)
        self._cautions = Cautions(writer.manifest["versions"], tell)
        trials = writer.stored.trials
        self._has_succeeded = bool(set(trials["status"].unique().to_pylist()) - {"failed"})
        self._first_errors: dict[tuple[str, int], list[str]] = defaultdict(list)
        feasible = trials.filter(pyarrow.compute.field("status") == "ok").select(plan.objectives.names)
        tell(Resumed(len(trials), feasible.to_pandas().to_numpy(float)))
        counts = trials.group_by(["search", "seed"]).aggregate([([], "count_all")]).to_pylist()
        stored = {(row["search"], row["seed"]): row["count_all"] for row in counts}
        experiment = plan.experiment
        replicates = [(search, seed) for seed in experiment.seeds for search in experiment.searches]
        self._unfinished = [replicate for replicate in replicates if stored.get(replicate, 0) < experiment.budget]

    @property
    def has_work(self) -> bool:
        return bool(self._unfinished or self._plan.baselines.keys() - self._writer.baselines.keys())

    def dispatcher(self, executor: Executor) -> Dispatcher:
        dispatcher: Dispatcher = Dispatcher(executor, lambda: self._on_progress(dispatcher))
        return dispatcher

    def run(self, dispatcher: Dispatcher) -> None:
        plan = self._plan
        # Only the baselines that constraints refer to must be known before the search starts.
        needed = {constraint.baseline for constraint in plan.constraints}
        self._request_baselines(dispatcher, needed)
        dispatcher.drain()
        constraints = [constraint.against(self._writer.baselines) for constraint in plan.constraints]
        request = partial(dispatcher.request, self._evaluator)
        context = Context(
            plan.experiment.budget,
            self._metrics,
            plan.objectives,
            constraints,
            request,
            self._record,
            self._same_policy,
        )
        self._request_baselines(dispatcher, plan.baselines)
        began = time.monotonic()
        for search, seed in self._unfinished:
            replicate = Replicate(search, seed, plan.sampler(search, seed), context, self._stored(search, seed))
            self._cautions.replicates.append(replicate)
            replicate.advance()
        dispatcher.drain()
        self._writer.flush()
        self._cautions.of_samplers()
        self._cautions.of_idleness(dispatcher.workers, time.monotonic() - began)

    def _request_baselines(self, dispatcher: Dispatcher, labels: Iterable[str | None]) -> None:
        for label, policy in self._plan.baselines.items():
            if label in labels and label not in self._writer.baselines:
                text = policy_text(policy)
                dispatcher.request(self._evaluator, text, partial(self._record_baseline, label, text), alone=True)

    def _record_baseline(self, label: str, policy: str, result: Result) -> None:
        if result.values is None:
            self._tell(Failed(f"the baseline {label}", policy, result))
            self._tell(Notice(f"the baseline {label} failed: {result.error}", is_warning=True))
        outcome = {"status": "ok" if result.values else "failed", "error": result.error, "seconds": result.seconds}
        outcome = {ours(name, self._metrics): value for name, value in outcome.items()}
        values = dict(zip(self._metrics, result.values or [math.nan] * len(self._metrics)))
        self._writer.add_baseline({"baseline": label, "policy": policy, **outcome, **values})

    def _record(self, trial: Trial, result: Result) -> None:
        self._writer.add_trial(trial)
        self._cautions.evaluation_seconds[trial.search] += trial.seconds
        self._tell(Evaluated(trial))
        if result.values is None and not trial.repeat:
            self._tell(Failed(f"{trial.search}, seed {trial.seed}, trial {trial.trial}", trial.policy, result))
        if self._plan.experiment.evaluator or self._plan.experiment.own_code:
            self._give_up_if_hopeless(trial)

    def _give_up_if_hopeless(self, trial: Trial) -> None:
        """By the first trials and not the first results, since a crash is quicker than a success."""
        self._has_succeeded |= trial.status != "failed"
        if not self._has_succeeded and trial.trial < HOPELESS:
            (errors := self._first_errors[trial.search, trial.seed]).append(str(trial.error))
            if len(errors) == HOPELESS:
                raise all_failed(f"each of the first {HOPELESS} evaluations", errors, self._writer.directory)

    def _same_policy(self, one: str, other: str) -> bool:
        """A typed policy is written with all its keys, so its text grows when a later version adds one."""
        with suppress(InputError):
            for _, scenario in self._plan.logs.values():
                return scenario.policy(one).to_dict() == scenario.policy(other).to_dict()
        return False

    def _stored(self, search: str, seed: int) -> dict[int, tuple[str, Result]]:
        field = pyarrow.compute.field
        table = self._writer.stored.trials.filter((field("search") == search) & (field("seed") == seed))
        own = (ours(name, self._metrics) for name in ("trial", "policy", "status", "error", "seconds"))
        columns = (table[name].to_pylist() for name in (*own, *self._metrics))
        return {
            trial: (policy, Result(None if status == "failed" else tuple(values), error, seconds))
            for trial, policy, status, error, seconds, *values in zip(*columns)
        }

    def _on_progress(self, dispatcher: Dispatcher) -> None:
        if self._writer.flush_if_due():
            self._cautions.of_samplers()
        self._tell(Tick(dispatcher.workers, dispatcher.busy, dispatcher.answered, dispatcher.requested))
