"""After the search: the replays that test its frontier."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from search.driver.events import Failed, Listener, Notice, Stage
from search.evaluation.protocol import FIDELITY, Result
from search.evaluation.validator import Check, FidelityCheck, Validator
from search.execution.dispatcher import Dispatcher
from search.experiment.plan import Log, Plan
from search.frontier.picking import even_sample
from search.store import tables
from search.store.contents import Checks
from search.studies.advice import Adviser, Question
from search.studies.auditing import audit_of
from search.studies.choices import offered
from search.studies.results import Results
from simcore.inputs.errors import InputError
from simcore.metrics.classes import GROUPINGS

JITTERS = 5
MOST_POLICIES = 2_000  # of a larger frontier, an even sample is validated


class _Request(NamedTuple):
    policy: str
    check: Check

    @property
    def stored_as(self) -> str:
        return "holdout" if self.check.kind == "blocks" else self.check.kind


def _requests(plan: Plan, results: Results) -> list[_Request]:
    if not plan.logs:
        return []
    frontier, validation = results.frontier["policy"], plan.experiment.validation
    picks = [frontier[row] for row in results.notable.values()]
    baselines = results.baselines.loc[results.baselines["status"] == "ok", "policy"].tolist()
    sample = even_sample(results.frontier, MOST_POLICIES)["policy"]
    few, everyone = (list(dict.fromkeys(policies)) for policies in (picks + baselines, [*picks, *baselines, *sample]))
    wanted = [_Request(policy, Check("size")) for policy in few if not plan.experiment.workloads]
    jittered = dict.fromkeys(picks[:1] + baselines[:1])
    wanted += [_Request(policy, Check("jitter", seed)) for policy in jittered for seed in range(JITTERS)]
    if validation.holdout is not None:
        wanted += [_Request(policy, Check("blocks" if policy in few else "holdout")) for policy in everyone]
    return wanted + [_Request(policy, Check("load", load)) for load in validation.loads for policy in everyone]


def _further(plan: Plan, results: Results, made: list[_Request]) -> list[_Request]:
    """What a report needs beyond those: its recommendation's interval, and each point's groups and held-out values."""
    if not plan.logs or results.baseline is None or results.frontier.empty:
        return []
    first, *rest = policies = offered(results)["policy"].tolist()
    if plan.experiment.validation.holdout is None:
        wanted = [] if plan.experiment.workloads else dict.fromkeys([results.baseline["policy"], *policies])
        return [_Request(policy, Check("groups")) for policy in wanted]
    known = {request.policy for request in made if request.stored_as == "holdout"}
    further = [_Request(policy, Check("holdout")) for policy in rest if policy not in known]
    return further + [request for request in [_Request(first, Check("blocks"))] if request not in made]


def is_validated(plan: Plan, results: Results) -> bool:
    stored = set(zip(results.validation["policy"], results.validation["check"]))
    has_groups = plan.logs and not (plan.experiment.workloads or results.baseline is None)
    if has_groups and not offered(results)["policy"].isin(results.groups["policy"]).all():
        return False
    if results.is_advisory and results.advice is None:
        return False
    return all((request.policy, request.stored_as) in stored for request in _requests(plan, results))


def validate(plan: Plan, results: Results, dispatcher: Dispatcher, tell: Listener) -> Checks:
    wanted, metrics, max_events = _requests(plan, results), list(plan.metrics), plan.experiment.max_events
    answers: dict[_Request | None, Result] = {}

    def deliver(request: _Request | None, policy: str, result: Result) -> None:
        answers[request] = result
        if result.error is not None:
            tell(Failed(f"the {request.check.kind if request else 'fidelity'} check", policy, result))

    further = _further(plan, results, wanted)
    for check in dict.fromkeys(request.check for request in wanted + further):
        validator = plan.on_every_log(partial(_validator, plan, check), leading=1)
        for request in (request for request in wanted + further if request.check == check):
            dispatcher.request(
                validator,
                request.policy,
                partial(deliver, request, request.policy),
                alone=check.kind not in ("holdout", "load", "groups"),
            )
    if results.main_baseline is not None and plan.logs and "wait" in plan.first.whole.workload:
        policy = results.baselines.at[results.main_baseline, "policy"]
        dispatcher.request(
            FidelityCheck(plan.first.whole, [], max_events), policy, partial(deliver, None, policy), alone=True
        )
    dispatcher.drain()

    def table(requests: Iterable[_Request]) -> pa.Table:
        rows = [row for request in requests for row in _rows(request, answers[request], ["settling_s", *metrics])]
        return pa.Table.from_pylist(rows, tables.VALIDATION.schema(metrics))

    return Checks(
        validation=table(wanted),
        further=table(request for request in further if request.check.kind != "groups"),
        groups=_groups({} if plan.experiment.workloads else {one: answers[one] for one in wanted + further}),
        advice=_advice(plan, results, dispatcher, tell) if results.is_advisory else None,
        fidelity=(answers.get(None, Result(None)).groups or {}).get(FIDELITY, []),
        audit=results.audit or (audit_of(plan.first.whole, tell) if plan.logs else None),
    )


def _validator(plan: Plan, check: Check, log: Log) -> Validator:
    measures = [] if check.kind == "groups" else plan.measures
    return Validator(log.whole, len(log.seen.workload), check, measures, plan.experiment.max_events)


def _groups(answers: dict[_Request, Result]) -> pa.Table:
    rows = {
        (request.policy, *key): values
        for request, result in answers.items()
        for key, values in (result.groups or {}).items()
        if key[0] in GROUPINGS
    }
    schema = tables.GROUPS.schema([])
    return pa.Table.from_pylist([dict(zip(schema.names, (*key, *values))) for key, values in rows.items()], schema)


def _advice(plan: Plan, results: Results, dispatcher: Dispatcher, tell: Listener) -> dict[str, Any] | None:
    tell(Stage("simplifying"))
    try:
        return Adviser(results, *plan.first, dispatcher, tell).advice(Question())
    except InputError as error:
        tell(Notice(f"there is no advice: {error}", is_warning=True))
        return None


def _rows(request: _Request, result: Result, names: list[str]) -> Iterator[dict[str, Any]]:
    """A replay that failed still has a row, so that it is not asked for again."""
    if request.check.kind != "size" or result.values is None:
        values = dict(zip(names, result.values or [math.nan] * len(names)))
        yield {"policy": request.policy, "check": request.stored_as, "level": request.check.level, "block": -1} | values
    for (level, block), group in (result.groups or {}).items():
        if level not in GROUPINGS:
            place = {"policy": request.policy, "check": request.check.kind, "level": level, "block": block}
            yield place | dict(zip(names, group))
