"""What to change at a Slurm site, if anything: a small patch, tested on jobs that had no part in choosing it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from search.driver.events import Listener
from search.evaluation.shaken import ShakenEvaluator
from search.execution.dispatcher import Dispatcher
from search.experiment.plan import measures_of
from search.frontier.constraints import Constraint, is_in_parts, parse_constraint
from search.frontier.objectives import MetricInfo
from search.frontier.picking import KEEP
from search.plain import plain, policy_text
from search.spaces.around import Around
from search.spaces.registry import space_around
from search.studies.export import patch_for
from search.studies.paired import LONG_LOG, Replayer, Replays, differences, usual_shakes, values_of, who_pays, widened
from search.studies.results import Results
from search.studies.simplifying import Candidate, Simplifier
from simcore.inputs.errors import InputError
from simcore.model.scenario import Scenario

CHANGE, NOTHING, UNTESTED = "change", "change nothing", "untested"
BACKFILL_COSTS = ("backfill_tests", "backfill_depth")


class Question(NamedTuple):
    where: tuple[str, ...] = ()
    best: str | None = None  # the first objective, if not given
    keep: float = KEEP


class Adviser:
    """`whole` is the run's log, and `seen` the part that its search saw."""

    def __init__(
        self, results: Results, whole: Scenario, seen: Scenario, dispatcher: Dispatcher, tell: Listener
    ) -> None:
        self._results, self._whole, self._seen = results, whole, seen
        self._dispatcher, self._tell = dispatcher, tell
        running = results.manifest["current"] and results.experiment["baselines"]["current"]
        self._space: Around = space_around(seen, running)
        self._own = policy_text(self._space.with_changes({}))

    def advice(self, question: Question) -> dict[str, Any]:
        """As plain values; docs/advice.md describes them."""
        results, texts = self._results, [*self._results.experiment["constraints"], *question.where]
        goal = results.metric(question.best or results.objectives.names[0])
        constraints = {text: parse_constraint(text, results.experiment["baselines"]) for text in texts}
        limits = [one.against(results.baselines.to_dict("index")) for one in constraints.values()]
        shakes = 4 if len(self._seen.workload) <= LONG_LOG else 0
        training = self._replayer(self._seen, list(results.metrics), list(constraints.values()), shakes)
        simplifier = Simplifier(self._space, training, list(results.metrics), goal, limits, self._is_harmless)
        found = simplifier.smallest(self._ranked(question, goal), question.keep)
        own = dict(zip(results.metrics, training.needed(self._own, "the site's own settings")[0].values or ()))
        advice = {
            "verdict": NOTHING,
            "goal": goal.name,
            "evaluations": len(results.evaluations),
            "policy": json.loads(self._own),
            "metrics": own,
        }
        if found is None:
            return plain(advice)
        small, best = found
        candidate = {"policy": json.loads(small.policy), "metrics": small.values}
        advice["candidate"] = candidate | small.source | {"kept": small.gain / best.gain, "of_keys": len(best.changes)}
        advice |= self._tested(small, own, constraints)
        if not advice["test"]["is_held_out"]:
            advice |= {"verdict": UNTESTED, **candidate}
        elif advice["test"]["differences"][goal.name]["verdict"] == "better":
            advice |= {"verdict": CHANGE, **candidate}
        return plain(advice)

    def _ranked(self, question: Question, goal: MetricInfo) -> pd.DataFrame:
        """The best first. Unless a goal was named, those that give up no objective come before all others."""
        results = self._results
        if not results.evaluations["status"].eq("ok").any():
            return results.evaluations.iloc[:0]
        rows = results.meeting(question.where)
        order = [rows[goal.name].to_numpy() * (-1 if goal.more_is_better else 1)]
        if question.best is None and results.main_baseline is not None:
            names, signed = results.objectives.names, results.objectives.signed
            own = signed(results.baselines.loc[[results.main_baseline], names].to_numpy(float))
            values = signed(rows[names].to_numpy(float))
            order.append(~((values <= own).all(axis=1) & (values < own).any(axis=1)))
        return rows.iloc[np.lexsort(order)]

    def _is_harmless(self, policy: str) -> bool:
        return not patch_for(json.loads(policy), self._results.manifest).hazards

    def _replayer(
        self, scenario: Scenario, names: list[str], constraints: Sequence[Constraint], shakes: int, **scoring: int
    ) -> Replayer:
        experiment = self._results.experiment
        measures = measures_of(names, constraints, experiment["baselines"])
        evaluator = ShakenEvaluator(scenario, measures, experiment["max_events"], **scoring)
        return Replayer(evaluator, shakes, self._dispatcher, self._tell)

    def _tested(
        self, candidate: Candidate, own: dict[str, float], constraints: dict[str, Constraint]
    ) -> dict[str, Any]:
        """The whole log is replayed, so that the held-out jobs meet the real backlog."""
        policy = candidate.policy
        jobs, metrics = len(self._whole.workload), dict(self._results.metrics)
        first = len(self._seen.workload) % jobs
        for name in ("wait.avg", "wait.max", *BACKFILL_COSTS):
            with suppress(InputError):
                metrics.setdefault(name, MetricInfo.of(self._whole.metric(name)))
        shakes = usual_shakes(jobs)
        replayer = self._replayer(
            self._whole, list(metrics), list(constraints.values()), shakes, first=first, groups_from=0
        )
        replayer.ask([self._own, policy])
        before, after = replayer.needed(self._own, "the site's own settings"), replayer.needed(policy, "the change")
        found = differences(before, after, list(metrics.values()), jobs - first)
        found |= {name: widened(found[name], own[name], candidate.values[name]) for name in own}
        test = {
            "is_held_out": first > 0,
            "jobs": jobs - first,
            "replays": 1 + shakes,
            "differences": {name: found[name] for name in metrics if not is_in_parts(name)},
            "broken": [
                text for text, one in constraints.items() if not self._holds(one, after, replayer, list(metrics))
            ],
        }
        return {"test": test, "who_pays": who_pays(before, after)}

    def _holds(self, constraint: Constraint, replays: Replays, replayer: Replayer, names: list[str]) -> bool:
        """In the mean of the replays."""

        def means(replays: Replays) -> dict[str, float]:
            return dict(zip(names, values_of(replays).mean(axis=0).tolist()))

        label, baselines = constraint.baseline, self._results.experiment["baselines"]
        theirs = {label: means(replayer.needed(policy_text(baselines[label]), label))} if label else {}
        limit = constraint.on_later_jobs().against(theirs)
        return bool(limit.holds(means(replays)[limit.metric]))
