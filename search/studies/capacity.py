"""Capacity planning: which nodes to buy so that a site's waits meet targets, and how sure that is."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from search.driver.events import Listener, Notice
from search.evaluation.detailed import Detail, DetailedEvaluator
from search.evaluation.periods import LONG_LOG, block_count, training_jobs, usual_holdout
from search.evaluation.protocol import EARLIER, LATER
from search.evaluation.replay import InParts, Measure, check_parts, name_of
from search.execution.dispatcher import Dispatcher
from search.frontier.constraints import Constraint, parse_constraint
from search.frontier.objectives import MetricInfo, Objectives, nondominated
from search.plain import policy_text
from search.studies.audits import audit_of
from search.studies.capacity_plan import Binding, CapacityPlan, Fit, HeldOut, Purchase, Target
from search.studies.cheapest import CheapestSearch, Counts, Effort
from search.studies.decision import Reason
from search.studies.judging import misfit_of
from search.studies.paired import (
    Difference,
    Replayer,
    Replays,
    differences,
    mean_fidelity,
    values_of,
    who_pays,
)
from search.studies.what_if import Load, Side, WhatIf, side_of
from simcore.inputs.errors import InputError, at, counted
from simcore.inputs.limits import UNLIMITED
from simcore.inputs.models import Count, Model, Positive
from simcore.inputs.times import format_duration
from simcore.metrics.measures import Names
from simcore.model.family import Hold
from simcore.model.scenario import Scenario

MOST_KINDS = 5
_CURRENT = "current"  # in a target: the site as it is, at its recorded load
_GROWTH, _FEWEST_OFFERED = 3, 16  # by default, up to three times a partition's nodes may be bought, or else 16
_SHORT_LOG, _LONG_LOG = Effort(purchases=200, saving=0.0, near_miss=0.5), Effort(50, saving=0.02, near_miss=0.0)
_USUAL_PURCHASES = 15  # how many purchases a search usually tries for each kind of node
_WORTH_AN_ESTIMATE = 30.0  # the user is told how long a plan will take if that is at least this many seconds
_NOTABLE = 0.1  # a remedy is reported only if it lowers the metric of a missed target by this share
_LARGE_SHARE = 0.25  # a limit that causes this share of the waiting is named, even if doubling it alone gains little


def _empty_if_none(value: Any) -> Any:
    return {} if value is None else value


class Need(Model):
    """What a site wants, and what it may buy."""

    targets: Annotated[Names, Field(min_length=1)]
    prices: Annotated[dict[str, Annotated[Positive, Field(le=1e12)]], Field(min_length=1, max_length=MOST_KINDS)]
    load: Load = None
    new_nodes: Annotated[dict[str, dict[str, Any]], BeforeValidator(_empty_if_none)] = Field(default_factory=dict)
    remove: Names = ()
    most: Annotated[dict[str, Count], BeforeValidator(_empty_if_none)] = Field(default_factory=dict)


def _target(text: str, scenario: Scenario) -> Constraint:
    target = parse_constraint(text, [_CURRENT])
    target.check_unit(scenario.metric(target.metric).quantity.unit)
    if not target.is_ceiling:
        raise InputError(f"{text}: more nodes lower a metric, so a target is a ceiling, as in 'wait.p95 <= 4h'")
    if target.parts and target.baseline:
        raise InputError(f"{text}: a target {target.parts} needs a number, such as 4h")
    if target.parts:
        check_parts(scenario, target)
    return replace(target, metric=scenario.metric(target.metric).name)


class Planner:
    """Works out a `CapacityPlan`. Every purchase is judged on the same shaken replays as `compare` would use."""

    def __init__(self, base: Side, need: Need, shakes: int, dispatcher: Dispatcher, tell: Listener) -> None:
        scenario, self._need, self._shakes, self._dispatcher, self._tell = base.scenario, need, shakes, dispatcher, tell
        assert scenario.family.market
        policy = scenario.policy(base.policy).to_dict()
        self._market = scenario.family.market(scenario.workload, policy, [*need.prices], need.new_nodes, need.remove)
        for name in need.most.keys() - need.prices.keys():
            raise InputError(f"most: {name} has no price, so none of it is bought")
        usual = {name: max(_GROWTH * size, _FEWEST_OFFERED) for name, size in self._market.sizes.items()}
        self._most = usual | need.most
        with at("targets"):
            self._targets = [_target(text, scenario) for text in need.targets]
        own: list[Measure] = [InParts(one, None) for one in self._targets if one.parts]
        self._measures = list(dict.fromkeys([*(one.metric for one in self._targets), "wait.avg", *own]))
        self._metrics = [MetricInfo.of(scenario.metric(one)) for one in self._measures if isinstance(one, str)]
        self._columns = [[*map(name_of, self._measures)].index(one.column) for one in self._targets]
        jobs, self._is_long = len(scenario.workload), len(scenario.workload) > LONG_LOG
        self._seen = training_jobs(jobs, usual_holdout(jobs))
        self._recorded, self._grown = (
            scenario,
            side_of(base, WhatIf(load=need.load)).scenario if need.load else scenario,
        )
        self._as_recorded = self._replayer_of(scenario)
        self._replayer = self._replayer_of(self._grown) if need.load else self._as_recorded
        self._today: Replays = []
        self._policies: dict[Counts, str] = {}
        for text in scenario.assumptions(scenario.policy(policy)):
            tell(Notice(text))
        if scenario.unfinished(scenario.policy(policy)):
            raise InputError("policy: drops jobs or cuts them short, so a plan would leave out their work; use `split`")

    def _replayer_of(self, scenario: Scenario, first: int = 0) -> Replayer:
        detail = Detail(first, block_count(scenario.workload, first))
        if not first:
            detail = detail._replace(felt_as="wait", with_fidelity=True, split=self._seen)
        evaluator = DetailedEvaluator(scenario, self._measures, UNLIMITED, detail)
        return Replayer(evaluator, self._shakes, self._dispatcher, self._tell)

    # Judging purchases.

    def _add(self, counts: Counts) -> dict[str, int]:
        return dict(zip(self._need.prices, counts))

    def _policy(self, counts: Counts) -> str:
        if counts not in self._policies:
            self._policies[counts] = policy_text(self._market.policy(self._add(counts)))
        return self._policies[counts]

    def _limits(self, period: Any = None) -> list[Constraint]:
        """Return the targets as plain limits on the whole log, or on its EARLIER or LATER jobs."""
        today = dict(zip(map(name_of, self._measures), values_of(self._today, period).mean(axis=0)))
        return [one.against({_CURRENT: today}) for one in self._targets]

    def _values(self, replays: Replays, period: Any = None) -> np.ndarray:
        """Return a row for each replay, with each target's value. They are infinite if some job could never start."""
        if any(one.values is None for one in replays):
            return np.full((len(replays), len(self._targets)), np.inf)
        return values_of(replays, period)[:, self._columns]

    def _miss(self, replays: Replays, period: Any = None) -> float:
        """Return by how much the mean misses the worst target. One whose class has no job in the period is met."""
        pairs = zip(self._limits(period), self._values(replays, period).mean(axis=0))
        return max((limit.violation(value) for limit, value in pairs if not np.isnan(value + limit.limit)), default=0.0)

    def _replayed(self, policies: list[str], is_final: bool = False) -> list[Replays]:
        """Replay each policy a few times, and then with every shake unless it plainly meets or misses the targets."""
        first, factor = (0, 1.25) if self._is_long else (2, 2.0)
        self._replayer.ask(policies, self._shakes if is_final else first)
        self._dispatcher.drain()
        limits, known = np.array([one.limit for one in self._limits()]), self._replayer.known
        for policy in policies:
            values = self._values(known[policy])
            if not ((values > factor * limits).all(axis=0).any() or (factor * values < limits).all()):
                self._replayer.ask([policy])
        self._dispatcher.drain()
        for crashed in (one for policy in policies for one in known[policy] if one.traceback):
            raise InputError(f"a replay {crashed.error}")
        return [known[policy] for policy in policies]

    def _judge(self, purchases: list[Counts], is_final: bool) -> list[float]:
        return [self._miss(replays) for replays in self._replayed([*map(self._policy, purchases)], is_final)]

    def _replays(self, counts: Counts) -> Replays:
        return self._replayer.known[self._policy(counts)]

    def _means(self, replays: Replays, period: Any = None) -> dict[str, float] | None:
        means = self._values(replays, period).mean(axis=0)
        return None if np.isinf(means).any() else {one.column: float(x) for one, x in zip(self._targets, means)}

    def _cost(self, counts: Counts) -> float:
        return float(np.dot(counts, list(self._need.prices.values())))

    def _purchase(self, counts: Counts) -> Purchase:
        replays = self._replays(counts)
        meeting = sum(self._miss([one]) == 0 for one in replays)
        is_met = self._miss(replays) == 0
        return Purchase(self._add(counts), self._cost(counts), self._means(replays), is_met, len(replays), meeting)

    # The plan.

    def plan(self) -> CapacityPlan:
        own = policy_text(self._recorded.policy(_CURRENT).to_dict())
        self._today = self._as_recorded.needed(own, "the site as it is")
        self._announce_duration()
        nothing, largest = (0,) * len(self._most), tuple(self._most.values())
        with at("most"):
            self._policy(largest)
        effort = _LONG_LOG if self._is_long else _SHORT_LOG
        search = CheapestSearch(list(self._need.prices.values()), largest, self._judge, effort)
        best = search.run()
        best = best and self._best_for_its_cost(best, search.misses)
        shown = self._replayer.needed(self._policy(best or largest), "even with the largest purchase")
        safer = self._safer(best, list(search.misses)) if best and any(best) else None
        fit, misfit = self._fit()
        tested = self._differences(self._replays(nothing), shown) if best and any(best) else {}
        reason = misfit or self._reason(best, tested)
        found = CapacityPlan(
            verdict=reason.verdict,
            reason=reason,
            add=self._add(best or ()),
            cost=self._cost(best) if best else None,
            meets_targets=best is not None,
            targets=list(self._outcomes(self._replays(nothing), shown)),
            frontier=self._frontier(list(search.misses), best),
            nodes=self._market.kinds,
            units=self._market.units,
            most=self._most,
            removed=self._market.removed,
            load=self._need.load or 1.0,
            jobs=len(self._grown.workload),
            replays=len(shown),
            purchases_tried=len(search.misses),
            fit=fit,
        )
        if best is None:
            return replace(found, binds=list(self._binding(largest)))
        return replace(
            found,
            policy=self._market.policy(found.add),
            replays_meeting=self._purchase(best).replays_meeting,
            lowest_untried_cost=search.lowest_untried_cost,
            safer=safer,
            differences=tested,
            who_pays=who_pays(self._replays(nothing), shown) if tested else [],
            held_out=self._held_out(list(search.misses)) if any(best) else None,
        )

    def _best_for_its_cost(self, best: Counts, misses: Mapping[Counts, float]) -> Counts:
        """Of the purchases tried that meet the targets for the same cost, choose the one with the shortest waits."""
        tied = [counts for counts, miss in misses.items() if miss == 0 and self._cost(counts) == self._cost(best)]
        meeting = [counts for counts, miss in zip(tied, self._judge(tied, True)) if miss == 0]
        return min(meeting, key=lambda counts: self._values(self._replays(counts)).mean(axis=0).tolist())

    def _announce_duration(self) -> None:
        each = min(one.seconds for one in self._today)
        replays = len(self._most) * _USUAL_PURCHASES * (2 if self._is_long else 1 + self._shakes / 2)
        if (seconds := replays * each / min(self._dispatcher.workers, 2)) >= _WORTH_AN_ESTIMATE:
            workers, time = counted(self._dispatcher.workers, "worker[s]"), format_duration(seconds)
            self._tell(Notice(f"one replay takes {format_duration(each)}, so allow about {time} on {workers}"))

    def _fit(self) -> tuple[Fit, Reason | None]:
        workload, rows = self._recorded.workload, mean_fidelity(self._today)
        audit = audit_of(self._recorded, self._tell, self._dispatcher.workers)
        recorded, replayed = (rows[0][which]["avg"] if rows else None for which in ("recorded", "replayed"))
        misfit = misfit_of(workload.notices, workload.site.unrecorded_jobs(workload), audit, rows)
        return Fit(audit["share"] if audit else None, recorded, replayed), misfit

    def _differences(self, before: Replays, after: Replays) -> dict[str, Difference]:
        """Test a purchase against buying nothing, unless some jobs could not run without it."""
        return differences(before, after, self._metrics) if self._means(before) else {}

    def _reason(self, best: Counts | None, tested: Mapping[str, Difference]) -> Reason:
        if best is None:
            return Reason.NOTHING_FEASIBLE
        if not any(best):
            return Reason.TARGETS_MET
        verdicts = {tested[one.metric].verdict for one in self._targets if tested}
        if "better" in verdicts or not tested:
            return Reason.GAIN_HELD
        return Reason.TOO_FEW_JOBS if verdicts == {"too few jobs"} else Reason.MAY_BE_CHANCE

    def _outcomes(self, without: Replays, shown: Replays) -> Iterator[Target]:
        today, before, values = self._means(self._today) or {}, self._means(without), self._values(shown)
        for text, target, limit, own in zip(self._need.targets, self._targets, self._limits(), values.T):
            unit, name = self._grown.metric(target.metric).quantity.unit, target.column
            means = today[name], before[name] if before else None, float(own.mean())
            yield Target(text, name, unit, limit.limit, *means, (own.min(), own.max()), limit.holds(own.mean()))

    def _frontier(self, tried: list[Counts], best: Counts | None) -> list[Purchase]:
        """List, by cost, the purchases that no other beats, up to three times the cost of the answer."""
        purchases = sorted((one for one in map(self._purchase, tried) if one.metrics), key=lambda one: one.cost)
        dearest = 3 * self._cost(best) if best else np.inf
        purchases = [one for one in purchases if one.cost <= dearest]
        columns = list(purchases[0].metrics or ())
        objectives = Objectives([MetricInfo(name, "", False, False) for name in ("cost", *columns)])
        values = np.array([[one.cost, *(one.metrics or {}).values()] for one in purchases])
        return [purchases[row] for row in nondominated(objectives.signed(values))]

    def _safer(self, best: Counts, tried: list[Counts]) -> Purchase | None:
        """If the answer misses a target in some replay, find the cheapest purchase tried that meets them in all."""
        for counts in sorted((one for one in tried if self._cost(one) >= self._cost(best)), key=self._cost):
            if (purchase := self._purchase(counts)).replays_meeting == purchase.replays:
                self._judge([counts], True)
                if (purchase := self._purchase(counts)).replays_meeting == purchase.replays:
                    return None if counts == best else purchase
        return None

    def _held_out(self, tried: list[Counts]) -> HeldOut | None:
        """Choose among the purchases by the earlier jobs alone, and test that choice on the later ones."""
        if self._seen == len(self._grown.workload):
            return None
        enough = [counts for counts in tried if self._miss(self._replays(counts), EARLIER) == 0]
        if not enough:
            return None
        chosen, later = min(enough, key=self._cost), self._replayer_of(self._grown, self._seen)
        policies = [self._policy(counts) for counts in ((0,) * len(chosen), chosen)]
        later.ask(policies)
        before, after = map(later.tried, policies)
        values, limits = self._values(after).mean(axis=0), self._limits(LATER)
        return HeldOut(
            jobs=len(self._grown.workload) - self._seen,
            add=self._add(chosen),
            cost=self._cost(chosen),
            metrics=self._means(after) or {},
            meets_targets=all(limit.holds(x) or np.isnan(x) for limit, x in zip(limits, values)),
            differences=self._differences(before, after),
        )

    def _binding(self, largest: Counts) -> Iterator[Binding]:
        """Find what still holds jobs back with the largest purchase, by trying a remedy for each suspect."""
        add, scenario = self._add(largest), self._grown
        holds = self._market.holds(scenario.replay(scenario.policy(self._policy(largest)), []))
        left = self._values(self._replays(largest)).mean(axis=0)
        is_missed = np.array([not limit.holds(value) for limit, value in zip(self._limits(), left)])

        def relieved(hold: Hold, add: Mapping[str, int]) -> Replays:
            return self._replayed([policy_text(self._market.policy(add, hold))], not self._is_long)[0]

        for hold in holds:
            is_large = hold.cause in ("limit", "license") and (hold.share or 0) >= _LARGE_SHARE
            if is_large or (self._values(relieved(hold, add)).mean(axis=0) < (1 - _NOTABLE) * left)[is_missed].any():
                alone, policy = relieved(hold, {}), self._market.policy({}, hold)
                outcome = self._means(alone), self._miss(alone) == 0
                yield Binding(hold.cause, hold.what, hold.share, hold.remedy, policy, *outcome)
