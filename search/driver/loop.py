"""The search loop: baselines, then every search and seed side by side, into the store."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute

from search.driver.events import Evaluated, Failed, Listener, Notice, Resumed, Tick, Timed
from search.driver.manifest import library_versions
from search.driver.replicate import Context, Replicate
from search.driver.stopping import NOISE_SHAKES, StopRule
from search.errors import RunError
from search.evaluation.detailed import Detail, DetailedEvaluator, request
from search.evaluation.protocol import Evaluator, Result, kind_of_error
from search.execution.dispatcher import Dispatcher, Executor
from search.experiment.plan import Plan
from search.plain import policy_text
from search.samplers.repeating import Call, Purpose, Repeating, evaluator_seed, finalists_and_repeats
from search.store import files
from search.store.reading import NOISE, TIME_LIMIT, Stop
from search.store.tables import Trial, run_column
from search.store.writer import RunWriter

_SLOW_SAMPLER_SECONDS = 20.0
_LONG_SECONDS, _BUSY = 20.0, 0.6  # a search that is this long, with its workers less busy, says why


class SearchWarnings:
    """Warns, once each, of a slow sampler, a sampler that has diverged from the store, and idle workers.

    `versions` are those of the libraries with which the run began.
    """

    def __init__(self, versions: Mapping[str, str], tell: Listener) -> None:
        self.replicates: list[Replicate] = []
        self.evaluation_seconds: dict[str, float] = defaultdict(float)  # by search
        self._versions, self._tell = versions, tell
        self._warned: set[str | Replicate] = set()

    def check_samplers(self) -> None:
        for replicate in self.replicates:
            search = replicate.search
            slow = max(_SLOW_SAMPLER_SECONDS, self.evaluation_seconds[search])
            if replicate.sampler_seconds > slow and search not in self._warned:
                self._warn(
                    search,
                    f"the sampler of {search} has taken longer than its evaluations, and more workers will not "
                    "help; auto and the pymoo samplers cost far less",
                )
            if replicate.diverged_at is not None and replicate not in self._warned:
                self._warn(
                    replicate,
                    f"{search}, seed {replicate.seed}, diverged from the store at trial {replicate.diverged_at} "
                    f"({self._upgrades() or 'no library version changed'}); stored trials are kept, but later ones "
                    "will differ from those of an undisturbed run",
                )

    def check_idleness(self, workers: int, seconds: float) -> None:
        width = sum(replicate.width for replicate in self.replicates)
        if seconds <= _LONG_SECONDS or width >= 4 * workers:
            return
        if (busy := sum(self.evaluation_seconds.values()) / (workers * seconds)) < _BUSY:
            self._tell(
                Notice(
                    f"the {workers:,} workers were {busy:.0%} busy. At most {width:,} evaluations were in flight, "
                    "and none is proposed until the oldest has ended; raise parallelism to use more"
                )
            )

    def _warn(self, subject: str | Replicate, text: str) -> None:
        self._warned.add(subject)
        self._tell(Notice(text, is_warning=True))

    def _upgrades(self) -> str:
        then, now = self._versions, library_versions()
        return ", ".join(f"{name} {then.get(name)} to {now[name]}" for name in now if then.get(name) != now[name])


HOPELESS = 32  # failures of a user's own code from the start, and no success


def all_failed(which: str, errors: Iterable[str], directory: Path) -> RunError:
    examples = list(errors)
    kinds = Counter(map(kind_of_error, examples))
    commonest = max(examples, key=lambda error: kinds[kind_of_error(error)])
    return RunError(
        f"{which} failed, the commonest reason being: {commonest}. Mend that, and use "
        f"another --out; {directory / files.LOG} has the details"
    )


class SearchLoop:
    def __init__(self, plan: Plan, evaluator: Evaluator, writer: RunWriter, tell: Listener) -> None:
        self._plan, self._evaluator, self._writer, self._tell = plan, evaluator, writer, tell
        self._metrics = list(plan.metrics)
        self._warnings = SearchWarnings(writer.manifest["versions"], tell)
        trials = writer.stored.trials
        self._has_succeeded = bool(set(trials["status"].unique().to_pylist()) - {"failed"})
        self._first_errors: dict[tuple[str, int], list[str]] = defaultdict(list)
        feasible = trials.filter(pyarrow.compute.field("status") == "ok").select(plan.objectives.names)
        tell(Resumed(len(trials), feasible.to_pandas().to_numpy(float)))
        counts = trials.group_by(["search", "seed"]).aggregate([([], "count_all")]).to_pylist()
        self._counts = Counter({(row["search"], row["seed"]): row["count_all"] for row in counts})
        experiment = plan.experiment
        converged = {(stop["search"], stop["seed"]) for stop in writer.manifest.get("stops", ())}
        replicates = [(search, seed) for seed in experiment.seeds for search in experiment.searches]
        self._unfinished = [
            one for one in replicates if self._counts[one] < experiment.most_evaluations and one not in converged
        ]

    @property
    def has_work(self) -> bool:
        return bool(self._unfinished or self._plan.baselines.keys() - self._writer.baselines.keys())

    def dispatcher(self, executor: Executor) -> Dispatcher:
        dispatcher: Dispatcher = Dispatcher(executor, lambda: self._on_progress(dispatcher))
        return dispatcher

    def prepare(self, dispatcher: Dispatcher) -> None:
        """Evaluate the baselines that constraints refer to, and time a log's first. The rest need not be waited for."""
        plan = self._plan
        first = next(iter(plan.baselines), None)
        needed = {constraint.baseline for constraint in plan.constraints} | ({first} if plan.logs else set())
        self._request_baselines(dispatcher, needed)
        dispatcher.drain()
        if (row := self._writer.baselines.get(first)) and row[run_column("status", self._metrics)] == "ok":
            self._tell(Timed(row[run_column("seconds", self._metrics)]))

    def run(self, dispatcher: Dispatcher, is_out_of_time: Callable[[], bool] = lambda: False) -> None:
        """Search, after `prepare`, until each replicate has spent its budget or converged, or the time is up."""
        plan = self._plan
        judged = 1 if plan.ends_in_patch else len(plan.objectives.names)  # a patch is chosen by the first objective
        rule = StopRule(plan.objectives, judged) if plan.experiment.stops_itself and self._unfinished else None
        constraints = [constraint.against(self._writer.baselines) for constraint in plan.constraints]
        context = Context(
            plan.experiment.most_evaluations,
            self._metrics,
            plan.objectives,
            constraints,
            partial(dispatcher.request, self._evaluator, is_optional=True),
            self._record,
            rule,
        )
        self._request_baselines(dispatcher, plan.baselines)
        began = time.monotonic()
        for search, seed in self._unfinished:
            sampler = plan.sampler(search, seed)
            if plan.is_noisy:
                sampler = Repeating(sampler, len(plan.objectives.names), seed, self._writer.manifest["rounds"])
            replicate = Replicate(search, seed, sampler, context, self._stored(search, seed))
            self._warnings.replicates.append(replicate)
            replicate.advance()
        if rule:
            self._measure_noise(dispatcher, rule)
        dispatcher.drain(is_out_of_time)
        self._writer.set_stops([*self._writer.manifest.get("stops", ()), *self._stops(rule)])
        self._warnings.check_samplers()
        self._warnings.check_idleness(dispatcher.workers, time.monotonic() - began)

    def _measure_noise(self, dispatcher: Dispatcher, rule: StopRule) -> None:
        """Request shaken replays of the first baseline. Once the rule has heard them, waiting replicates go on."""
        plan, shaken = self._plan, dict[int, Result]()

        def deliver(shake: int, result: Result) -> None:
            shaken[shake] = result
            if len(shaken) == NOISE_SHAKES:
                rule.hear_noise([shaken[number] for number in sorted(shaken)])
                for replicate in self._warnings.replicates:
                    replicate.advance()

        evaluator = plan.on_every_log(
            lambda log: DetailedEvaluator(log.seen, plan.measures, plan.experiment.max_events, Detail())
        )
        baseline = next(iter(plan.baselines.values()), None)
        for shake in range(1, NOISE_SHAKES + 1):
            if baseline is None:
                deliver(shake, Result(None))
            else:
                asked = request(policy_text(baseline), shake)
                dispatcher.request(evaluator, asked, partial(deliver, shake), is_optional=True)

    def _stops(self, rule: StopRule | None) -> Iterator[Stop]:
        """Say why each replicate that has not spent its budget has ended."""
        for one in self._warnings.replicates:
            if (count := self._counts[one.search, one.seed]) < self._plan.experiment.most_evaluations:
                noise = float(rule.noise[0]) if one.has_converged and rule and rule.noise is not None else None
                reason = NOISE if one.has_converged else TIME_LIMIT
                yield Stop(search=one.search, seed=one.seed, evaluations=count, reason=reason, noise=noise)

    def _request_baselines(self, dispatcher: Dispatcher, labels: Iterable[str | None]) -> None:
        for label, policy in self._plan.baselines.items():
            if label in labels and label not in self._writer.baselines:
                text = policy_text(policy)
                calls = self._baseline_calls(text)
                deliver = partial(self._hear_baseline, label, text, dict.fromkeys(calls))
                for call in calls:
                    dispatcher.request(self._evaluator, call, partial(deliver, call), alone=True)

    def _baseline_calls(self, policy: str) -> list[str]:
        """List the requests that measure a baseline. A noisy one gets the seeds of the first search's finalists."""
        experiment = self._plan.experiment
        if not self._plan.is_noisy:
            return [policy]
        repeats = finalists_and_repeats(experiment.most_evaluations, len(experiment.objectives))[1]
        seeds = (evaluator_seed(experiment.seeds[0], Purpose.REPEATING, number) for number in range(repeats))
        return [Call.of(policy, seed).text for seed in seeds]

    def _hear_baseline(self, label: str, policy: str, answers: dict[str, Any], call: str, result: Result) -> None:
        """Keep one of a baseline's results. Once all have come, record the mean of those that succeeded."""
        answers[call] = result
        if all(answers.values()):
            rows = [one.values for one in answers.values() if one.values]
            mean = Result(tuple(np.mean(rows, axis=0).tolist()), seconds=result.seconds) if rows else result
            self._record_baseline(label, policy, mean)

    def _record_baseline(self, label: str, policy: str, result: Result) -> None:
        if result.values is None:
            self._tell(Failed(f"the baseline {label}", policy, result))
            self._tell(Notice(f"the baseline {label} failed: {result.error}", is_warning=True))
        outcome = {"status": "ok" if result.values else "failed", "error": result.error, "seconds": result.seconds}
        outcome = {run_column(name, self._metrics): value for name, value in outcome.items()}
        values = dict(zip(self._metrics, result.values or [math.nan] * len(self._metrics)))
        self._writer.add_baseline({"baseline": label, "policy": policy, **outcome, **values})

    def _record(self, trial: Trial, result: Result) -> None:
        if self._plan.is_noisy:
            call = Call.from_text(trial.policy)
            trial = trial._replace(policy=policy_text(call.values), evaluator_seed=call.seed, repeat=call.is_repeat)
        self._writer.add_trial(trial)
        self._counts[trial.search, trial.seed] += 1
        self._warnings.evaluation_seconds[trial.search] += trial.seconds
        self._tell(Evaluated(trial))
        if result.values is None and (self._plan.is_noisy or not trial.repeat):
            self._tell(Failed(f"{trial.search}, seed {trial.seed}, trial {trial.trial}", trial.policy, result))
        if self._plan.experiment.evaluator or self._plan.experiment.own_code:
            self._give_up_if_hopeless(trial)

    def _give_up_if_hopeless(self, trial: Trial) -> None:
        """Stop the run if a search's first trials all fail.

        This counts the first trials by number, not the first results to arrive, since a crash is quicker than a
        success.
        """
        self._has_succeeded |= trial.status != "failed"
        if not self._has_succeeded and trial.trial < HOPELESS:
            (errors := self._first_errors[trial.search, trial.seed]).append(str(trial.error))
            if len(errors) == HOPELESS:
                raise all_failed(f"each of the first {HOPELESS} evaluations", errors, self._writer.directory)

    def _stored(self, search: str, seed: int) -> dict[int, tuple[str, Result]]:
        field = pyarrow.compute.field
        table = self._writer.stored.trials.filter((field("search") == search) & (field("seed") == seed))
        own = (run_column(name, self._metrics) for name in ("trial", "policy", "status", "error", "seconds"))
        columns = [table[name].to_pylist() for name in (*own, *self._metrics)]
        if self._plan.is_noisy:
            calls = zip(*(table[name].to_pylist() for name in ("policy", "evaluator_seed", "repeat")))
            columns[1] = [Call.of(*call).text for call in calls]
        return {
            trial: (policy, Result(None if status == "failed" else tuple(values), error, seconds))
            for trial, policy, status, error, seconds, *values in zip(*columns)
        }

    def _on_progress(self, dispatcher: Dispatcher) -> None:
        if self._writer.flush_if_due():
            self._warnings.check_samplers()
        self._tell(Tick(dispatcher.workers, dispatcher.busy, dispatcher.answered, dispatcher.requested))
