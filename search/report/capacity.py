"""A capacity plan in sentences and tables."""

import shlex
from collections.abc import Iterator, Mapping

from search.frontier.objectives import MetricInfo
from search.plain import policy_text
from search.report.differences import interval_text, listed, move
from search.report.verdict import incomplete_record
from search.studies.capacity_plan import CapacityPlan, Target
from search.studies.decision import Reason, Verdict
from search.studies.paired import CONFIDENCE
from simcore.inputs.errors import counted
from simcore.inputs.times import format_duration
from simcore.model.family import Terms


def _money(cost: float) -> str:
    return f"{cost:,.2f}".removesuffix(".00")


def _shown(target: Target, value: float | None) -> str:
    return MetricInfo(target.metric, target.unit, log_scale=True, more_is_better=False).show(value)


def _nodes(plan: CapacityPlan, add: Mapping[str, int]) -> str:
    counts = [f"{number:,} {name} {plan.units[name]}{'s' * (number > 1)}" for name, number in add.items() if number]
    return listed(counts) or "nothing"


def _values(plan: CapacityPlan, metrics: Mapping[str, float]) -> str:
    return listed(list({f"{one.metric} is {_shown(one, metrics[one.metric])}": None for one in plan.targets}))


def answer(plan: CapacityPlan, terms: Terms) -> list[str]:
    """Say what to buy, or why not to. A poor fit comes first, since it puts all the rest in doubt."""
    sentences = [f"The model fits this site poorly, so do not buy on this plan. {_misfit(plan, terms)}"] * (
        plan.verdict is Verdict.POOR_FIT
    )
    given = [f"at {plan.load:.0%} of the recorded load"] * (plan.load != 1)
    noun = "GPU[s]" if "GPU" in plan.units.values() else "node[s]"
    given += [f"without the {counted(len(plan.removed), noun)} removed"] * bool(plan.removed)
    case = f" {' and '.join(given)}" * bool(given)
    if plan.cost is None:
        left = listed([f"{one.metric} is {_shown(one, one.value)}" for one in plan.targets if not one.is_met])
        sentences.append(f"No purchase was found that meets the targets{case}.")
        return [*sentences, f"Even after adding {_nodes(plan, plan.most)}, {left}.", *_binds(plan, terms)]
    if not any(plan.add.values()):
        return [*sentences, f"Buy nothing: the site already meets the targets{case}."]
    bought = f"{_nodes(plan, plan.add)}, for {_money(plan.cost)}"
    return [*sentences, f"The cheapest purchase that meets the targets{case} is {bought}."]


def _misfit(plan: CapacityPlan, terms: Terms) -> str:
    if mending := incomplete_record(plan.reason):
        return mending
    step = terms.if_it_misfits or "Find the rules that it lacks with “schedfront audit”."
    if plan.reason is Reason.STARTS_UNEXPLAINED:
        return f"It explains only {plan.fit.explained:.1%} of the recorded starts. {step}"
    return f"{_waits(plan)} {step}"


def _waits(plan: CapacityPlan) -> str:
    recorded, replayed = (format_duration(wait or 0) for wait in (plan.fit.recorded_wait, plan.fit.replayed_wait))
    return f"Jobs really waited {recorded} on average, and {replayed} in replays of the site as it is."


def _binds(plan: CapacityPlan, terms: Terms) -> Iterator[str]:
    for one in plan.binds:
        share = f", with {one.share:.0%} of the waiting that is left" if one.share else ""
        yield f"What binds{' also' * (one is not plan.binds[0])} is {one.what}{share}."
        if one.metrics:
            outcome = "meets the targets" if one.meets_targets else "still misses a target"
            alone = "no other purchase" if one.cause == "resources" else "no purchase"
            yield f"With {one.remedy} and {alone}, {_values(plan, one.metrics)}, which {outcome}."
        if one is plan.binds[0] and one.cause != "resources" and not (one.meets_targets or plan.removed):
            changes = {key: value for key, value in one.policy.items() if key != "policy"}
            yield f"To plan with that change, give --policy {shlex.quote(policy_text(changes))}."
    if not plan.binds:
        yield terms.if_nothing_binds


def uncertainty(plan: CapacityPlan) -> Iterator[str]:
    """Say how far the answer can be relied on."""
    if plan.meets_targets:
        yield f"The targets are met in {plan.replays_meeting} of {plan.replays} replays with shaken arrivals."
    if plan.safer:
        safer = f"{_nodes(plan, plan.safer.add)}, for {_money(plan.safer.cost)}"
        yield f"The cheapest tried that meets them in all is {safer}."
    for name, one in plan.differences.items():
        if one.absolute_interval:
            interval = f"a {CONFIDENCE:.0%} interval of {interval_text(one)}"
            yield f"The purchase takes {move(name, one)}, with {interval}: {one.verdict}."
    if plan.verdict is Verdict.TOO_LITTLE_DATA:
        yield "The gain rests on too few jobs or busy spells to be sure of. Collect a longer period before you buy."
    if held := plan.held_out:
        choice = "the same purchase" if held.add == plan.add else f"buying {_nodes(plan, held.add)}"
        outcome = "meets the targets" if held.meets_targets else "misses a target, so the need varies with the period"
        yield (
            f"The first {1 - held.jobs / plan.jobs:.0%} of the jobs alone call for {choice}. With that, on the "
            f"{held.jobs:,} held-out jobs {_values(plan, held.metrics)}, which {outcome}."
        )
    if plan.lowest_untried_cost is not None:
        yield f"Some cheaper purchases were not ruled out, the cheapest at {_money(plan.lowest_untried_cost)}."
    if plan.verdict is not Verdict.POOR_FIT:
        explained = plan.fit.explained
        yield _waits(plan) + (f" The model explains {explained:.1%} of the recorded starts." if explained else "")


def method(plan: CapacityPlan) -> str:
    kinds = " ".join(f"Each {name} {plan.units[name]} has {node}." for name, node in plan.nodes.items())
    return (
        f"{kinds} {counted(plan.purchases_tried, 'purchase[s] [was|were]')} tried on {counted(plan.jobs, 'job[s]')}. "
        "Each figure is a mean over replays. Users do not react in a replay: more nodes bring no more jobs."
    )


def targets_table(plan: CapacityPlan) -> list[list[str]]:
    last = "largest purchase" if plan.cost is None else "with the purchase"
    rows = [["target", "limit", "today", "buying nothing", last, "range of replays", ""]]
    for one in plan.targets:
        values = (_shown(one, value) for value in (one.limit, one.today, one.without, one.value))
        spread = " to ".join(_shown(one, end) for end in one.range)
        rows.append([one.target, *values, spread, "met" if one.is_met else "missed"])
    return rows


def frontier_table(plan: CapacityPlan) -> list[list[str]]:
    targets = list({one.metric: one for one in plan.targets}.values())
    rows = [["cost", *plan.nodes, *(one.metric for one in targets), "replays", "targets"]]
    for purchase in plan.frontier:
        counts = (f"+{number:,}" for number in purchase.add.values())
        values = (_shown(one, (purchase.metrics or {})[one.metric]) for one in targets)
        outcome = "met, the cheapest" if purchase.add == plan.add else "met" if purchase.meets_targets else "missed"
        rows.append([_money(purchase.cost), *counts, *values, str(purchase.replays), outcome])
    return rows
