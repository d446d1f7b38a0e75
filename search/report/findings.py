"""What a run found, in sentences."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from search.evaluation.protocol import CRASHED
from search.report import audit
from search.report.advice import advised
from search.report.evidence import Evidence
from search.report.wording import change, gain, listed
from search.studies.export import with_patch
from search.studies.results import Results


def answer(results: Results) -> list[str]:
    """What can be gained, over which baseline, at what cost, and whether it held on unseen jobs."""
    if results.frontier.empty:
        return ["Change nothing."] * bool(results.advice) + [no_frontier(results)]
    if results.advice:
        return advised(with_patch(results.advice, results.manifest))
    point, label = results.choice, results.main_baseline
    subject = "the knee of the frontier" if len(results.frontier) > 1 else "the one policy on the frontier"
    if next(iter(results.notable)).startswith("safest"):
        subject = "the policy that keeps most of the gain with the most room under the limits"
    if label is None:
        values = " and ".join(f"{m.name} {m.show(point[m.name])}" for m in results.objectives.metrics)
        return [f"With no baseline to compare, {subject} has {values}."]
    baseline = results.baselines.loc[label]
    gains, costs = (_moves(results, point, baseline, sign) for sign in (1, -1))
    if not gains:
        worse = f"; it takes {costs}" if costs else ""
        sentence = f"Against {label}, {subject} gains nothing{worse}."
    else:
        price = f"at the cost of taking {costs}" if costs else "at no cost in any objective"
        sentence = f"Against {label}, {subject} takes {gains}, {price}."
    rivals = better_baselines(results, point)
    matched = [f"The baseline {rival} is at least as good as that in every objective." for rival in rivals]
    return [sentence, *matched, *Evidence(results).sentences()]


def _moves(results: Results, point: Mapping[str, float], baseline: Mapping[str, float], sign: int) -> str:
    moves = []
    for metric in results.objectives.metrics:
        value, before = point[metric.name], baseline[metric.name]
        if gain(metric, value, before) == sign:
            relative = change(metric, value, before)
            moves.append(
                f"{metric.name} from {metric.show(before)} to {metric.show(value)}"
                + (f" ({relative})" if relative else "")
            )
    return listed(moves)


def better_baselines(results: Results, point: Mapping[str, Any]) -> Iterator[str]:
    """The labels of those, other than the main one, that are at least as good in every objective."""
    for label, baseline in results.baselines.to_dict("index").items():
        is_matched = all(gain(m, point[m.name], baseline[m.name]) <= 0 for m in results.objectives.metrics)
        if label != results.main_baseline and baseline["status"] == "ok" and is_matched:
            yield str(label)


def no_frontier(results: Results) -> str:
    statuses = results.evaluations["status"]
    if statuses.empty:
        return "No evaluation has finished yet."
    if statuses.eq("failed").all():
        return f"All {len(statuses):,} evaluations failed, so there is no frontier."
    limits = "; ".join(results.experiment["constraints"])
    return f"None of the {len(statuses):,} evaluations met the constraints ({limits}), so there is no frontier."


def doubts(results: Results, point: Mapping[str, Any]) -> list[str]:
    """Reasons not to deploy one of the run's evaluations."""
    label, metrics, found = results.main_baseline, results.objectives.metrics, list[str]()
    if label is None:
        return found
    baseline = results.baselines.loc[label]
    seen = {metric: gain(metric, point[metric.name], baseline[metric.name]) for metric in metrics}
    if max(seen.values()) <= 0:
        found.append(f"this policy is no better than {label} in any objective, so there is no reason to change")
    ours, theirs = (results.held_out.get(row["policy"]) for row in (point, baseline))
    if ours and theirs:
        lost = [m for m in metrics if seen[m] >= 0 and gain(m, ours[m.name], theirs[m.name]) < 0]
        if lost:
            moves = [f"{m.name} is {m.show(ours[m.name])} against {m.show(theirs[m.name])}" for m in lost]
            found.append(f"on held-out jobs it is worse than {label}, which the search did not show: {listed(moves)}")
        found += [f"on held-out jobs it breaks {text}" for text in Evidence(results).broken(point["policy"])]
    elif "held_out" in results.manifest["periods"]:
        found.append("this policy has not been tested on the held-out jobs")
    return found + doubts_of_the_model(results)


def doubts_of_the_model(results: Results) -> list[str]:
    mismatch = results.mismatch and f"under {results.main_baseline}, {results.mismatch}"
    return list(filter(None, [mismatch, audit.doubt(results.audit)]))


def coverage_caveats(results: Results, title: Callable[[str], str] = str) -> list[str]:
    """What a reader must know before trusting the coverage figures."""
    caveats, frontier = [], results.frontier
    if frontier.empty:
        return ["With no feasible point, coverage and hypervolume are 0."]
    if len(results.experiment["searches"]) * len(results.experiment["seeds"]) == 1:
        caveats.append("A lone search always reaches 100% of itself; add seeds or searches to learn what it misses.")
    if len(frontier) == 1 and len(results.objectives.names) > 1:
        caveats.append("The frontier is one point: no policy tried trades one objective for another.")
    feasible = results.evaluations.loc[results.evaluations["status"] == "ok", results.objectives.names]
    for name in results.objectives.names:
        if len(feasible) > 1 and np.isclose(feasible[name].min(), feasible[name].max(), rtol=1e-9, atol=1e-9):
            caveats.append(
                f"{title(name)} never varies: it is {results.metrics[name].show(feasible[name].min())} throughout."
            )
    return caveats


def tally(results: Results) -> str:
    evaluations = results.evaluations
    statuses = evaluations["status"].value_counts()
    crashed = results.errors.str.startswith(CRASHED).sum()
    counts = {
        "infeasible": statuses.get("infeasible", 0),
        "failed": statuses.get("failed", 0) - crashed,
        "crashed": crashed,
        "repeated": evaluations["repeat"].sum(),
    }
    details = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    done = f"{len(evaluations):,}" + (f" of {results.planned:,}" if len(evaluations) < results.planned else "")
    done += " evaluation" + "s" * (done != "1")
    return f"{done}{f' ({details})' if details else ''}, {len(results.frontier):,} on the frontier"
