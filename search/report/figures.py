"""The gains and costs of a decision: each metric beside the baseline's, and how it moves in plain words."""

import re
from dataclasses import dataclass

from search.frontier.objectives import MetricInfo
from search.report.differences import change, gain
from search.report.names import Names
from search.studies.deciding import BACKFILL_COSTS
from search.studies.decision import Decision
from search.studies.paired import Difference
from search.studies.results import Results
from simcore.inputs.times import unit_of_duration

_NOTABLE_BACKFILL_COST = 1.1  # times the work that slurmctld does at present
_LARGE = 0.25
# A move is sized against the smaller of its two values, or against these, so that 1 s to 5 s is no fivefold cost.
_LEAST_FELT = {"s": 60.0, "%": 10.0, "fraction": 0.01}
_OF_JOBS = re.compile(r"(wait|submission_wait|jct)\.(avg|p9[\d.]+)")
_OBVIOUS = ("wait.avg", "wait.max")  # their titles need no explanation


@dataclass(frozen=True)
class Figure:
    """One metric of a candidate, beside the baseline's if there is one."""

    metric: str
    title: str
    about: str  # what the metric measures
    direction: int  # 1 for a gain, -1 for a cost
    change: str  # such as "12% lower"
    shown: str  # such as "5 min → 4 min"
    remark: str = ""
    size: float = 0.0  # how far it moves: 1 for a doubling or a halving

    @property
    def is_large(self) -> bool:
        return self.size >= _LARGE


def figures_of(decision: Decision, results: Results, names: Names) -> list[Figure]:
    """List the gains, with the goal first, and then the costs, with the largest first."""
    if decision.test is None:
        values = decision.candidate.metrics if decision.candidate else {}
        return [
            Figure(name, names.title(name), names.about(name), 0, "", results.metrics[name].show(value))
            for name, value in values.items()
            if name in results.objectives.names or name in results.experiment["metrics"]
        ]
    figures = [
        _figure(results.metrics.get(name) or MetricInfo(name, found.unit, True, False), found, names)
        for name, found in decision.test.differences.items()
        if found.before is not None and found.after is not None
        if name in results.metrics or name not in BACKFILL_COSTS or _is_more_work(found)
    ]

    def place(one: Figure) -> tuple[float, ...]:
        if one.direction < 0:
            return 1, one.metric in BACKFILL_COSTS, -one.size
        return 0, one.metric != decision.goal

    return sorted(figures, key=place)


def _figure(metric: MetricInfo, found: Difference, names: Names) -> Figure:
    assert found.before is not None and found.after is not None
    name, before, after = metric.name, found.before, found.after
    return Figure(
        name,
        names.title(name),
        "" if name in _OBVIOUS else names.about(name),
        gain(metric, after, before),
        change(metric, after, before) or ("higher" if after > before else "lower"),
        " → ".join(_in_one_unit(metric, before, after)),
        "this could be chance" if found.verdict == "within the noise" else "",
        abs(after - before) / max(min(abs(before), abs(after)), _LEAST_FELT.get(metric.unit, 1e-300)),
    )


def _in_one_unit(metric: MetricInfo, *values: float) -> list[str]:
    """Write durations in one unit, so that they can be compared at a glance, unless they are too far apart for that."""
    unit, length = unit_of_duration(min(values))
    if metric.unit == "s" and min(values) > 0 and max(values) < 200 * length:
        return [f"{value / length:.3g} {unit}" for value in values]
    return [metric.show(value) for value in values]


def _is_more_work(found: Difference) -> bool:
    """Tell whether a measure of backfill's work rises enough for an administrator to care."""
    return (found.after or 0) > _NOTABLE_BACKFILL_COST * (found.before or 0)


def in_a_sentence(figure: Figure, names: Names) -> str:
    """Say how a figure moves, as in "jobs would wait 38% less on average". One that could be chance only might."""
    verb, title = "might" if figure.remark else "would", names.subject(figure.metric)
    if figure.change in ("higher", "lower"):
        return f"{title} {verb} go from {figure.shown.replace(' → ', ' to ')}"
    if not (match := _OF_JOBS.fullmatch(figure.metric)) or names.title(figure.metric) == figure.metric:
        return f"{title} {verb} be {figure.change}"
    who = "jobs" if match[2] == "avg" else f"the slowest {100 - float(match[2][1:]):g}% of jobs"
    amount = figure.change.replace("higher", "longer").replace("as high", "as long")
    if match[1] == "jct":
        moved = f"take {amount.replace('lower', 'less time')} to finish"
    else:
        moved = f"wait {amount.replace('lower', 'less')}"
    return f"{who} {verb} {moved}" + " on average" * (match[2] == "avg")
