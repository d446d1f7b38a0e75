"""What a run found, in sentences."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from search.evaluation.protocol import CRASHED
from search.experiment.model import AUTO
from search.frontier.significance import LEVEL, TOO_FEW_SEEDS, seeds_needed
from search.report.differences import method, span
from search.store.reading import TIME_LIMIT
from search.studies.decision import Decision
from search.studies.results import Results
from simcore.inputs.errors import counted
from simcore.inputs.times import format_duration


def what_was_done(results: Results) -> str:
    """Introduce a report to a reader who has not seen the run."""
    count, workload = len(results.evaluations), results.manifest["workload"]
    if not results.has_log:
        return f"schedfront made {counted(count, 'call[s]')} of your evaluator to find its best settings."
    jobs = f"{workload['jobs']:,} jobs ({format_duration(workload['span'])} of history)"
    jobs = f"{workload['jobs']:,} generated jobs" if results.is_generated else jobs
    jobs = "several logs" if "workloads" in results.manifest else jobs
    return f"schedfront simulated {jobs} under {counted(count, 'setting[s]')} of the scheduler."


def how_it_was_measured(decision: Decision, subject: Callable[[str], str]) -> str:
    """Say how a decision's table of differences was measured, and what one more period like the test's might show."""
    if (test := decision.test) is None:
        return ""
    expected = decision.goal and test.jobs and test.differences[decision.goal].expected
    return method(test.replays, test.jobs) + (
        f" Luck counts for more in a single period than in the long run: over the next {test.jobs:,} jobs, the change "
        f"in {subject(str(decision.goal))} could be anywhere from {span(expected)}."
        if expected
        else ""
    )


def no_frontier(results: Results) -> str:
    statuses = results.evaluations["status"]
    if statuses.empty:
        return "No evaluation has finished yet."
    if statuses.eq("failed").all():
        return f"All {len(statuses):,} evaluations failed, so there is no frontier."
    if results.awaits_repeats:
        return "No point has been repeated yet, and a noisy evaluator's frontier holds only means of repeated calls."
    limits = "; ".join(results.experiment["constraints"])
    if results.is_noisy:
        return f"No repeated point met the constraints ({limits}) on average, so there is no frontier."
    return f"None of the {len(statuses):,} evaluations met the constraints ({limits}), so there is no frontier."


def coverage_caveats(results: Results, title: Callable[[str], str] = str) -> list[str]:
    """List what a reader must know before trusting the coverage figures."""
    caveats, frontier = [], results.frontier
    if frontier.empty:
        return ["With no feasible point, coverage and hypervolume are 0."]
    if len(results.experiment["searches"]) * len(results.experiment["seeds"]) == 1:
        caveats.append("A lone search always reaches 100% of itself; add seeds or searches to learn what it misses.")
    if len(frontier) == 1 and len(results.objectives.names) > 1:
        caveats.append("The frontier is one point: no policy tried trades one objective for another.")
    feasible = results.evaluations.loc[results.evaluations["status"] == "ok", results.objectives.names]
    for name in results.objectives.names:
        rounding = 0.0 if results.metrics[name].is_own else 1e-9
        if len(feasible) > 1 and np.isclose(feasible[name].min(), feasible[name].max(), rtol=1e-9, atol=rounding):
            caveats.append(
                f"{title(name)} never varies: it is {results.metrics[name].show(feasible[name].min())} throughout."
            )
    return caveats


def how_searches_are_tested(tests: pd.DataFrame) -> list[str]:
    """Explain a table of tests between searches, and say how many seeds it needs if it has too few."""
    sentences = [
        "A12 is the chance that a seed of the first search beats a seed of the second; 0.5 means no difference.",
        f"Each p is of a two-sided Mann-Whitney U test over seeds, adjusted by Holm's method and judged at {LEVEL:g}.",
    ]
    if tests["verdict"].eq(TOO_FEW_SEEDS).any():
        searches = len({*tests["first"], *tests["second"]})
        sentences.append(
            f"To show a difference among {searches} searches, give at least {seeds_needed(searches)} seeds."
        )
    return sentences


def why_it_stopped(results: Results, title: Callable[[str], str] = str) -> Iterator[str]:
    """Say why the search ended, unless it simply spent the budget that it was given."""
    stops, goal = results.manifest.get("stops", ()), results.objectives.metrics[0]
    done = counted(len(results.evaluations), "evaluation[s]")
    if any(stop["reason"] == TIME_LIMIT for stop in stops):
        yield f"The time limit ended the search after {done}, so better settings may exist. Run it again to go on."
    elif stops:
        noise = max(stop["noise"] or 0 for stop in stops)
        size = f" ({math.expm1(noise):.0%} of {title(goal.name)})" if goal.log_scale else ""
        yield (
            f"The search stopped by itself after {done}, because further gains were no larger than chance{size}. "
            "To search further, give a budget."
        )
    elif results.experiment["budget"] == AUTO and len(results.evaluations) >= results.planned:
        yield f"The search was still gaining when it reached {done}, the most that it takes without a budget."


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
