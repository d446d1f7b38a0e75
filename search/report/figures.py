"""What one point does to each metric and to each group of jobs, against the main baseline."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from search.frontier.constraints import is_in_parts
from search.frontier.objectives import MetricInfo
from search.report.advice import DEARER
from search.report.differences import span
from search.report.evidence import Evidence
from search.report.names import Names
from search.report.wording import change, gain
from search.studies.advice import BACKFILL_COSTS
from search.studies.intervals import CONFIDENCE
from search.studies.results import Results

HOLDS, UNRELIABLE, UNSURE, UNTESTED = "holds", "not reliable", "no interval", "untested"


class Figure(NamedTuple):
    metric: str
    title: str
    before: float | None
    after: float
    direction: int  # 1 for a gain, -1 for a cost
    change: str
    shown: str
    reliability: str | None  # of a gain that the search found in an objective, even if it is none here
    remark: str = ""

    @property
    def is_dear(self) -> bool:
        """Whether it is a cost of a quarter or more."""
        return self.direction < 0 and abs(self.after - (self.before or 0)) >= abs(self.before or 0) / 4


class Effects(NamedTuple):
    figures: list[Figure]
    jobs: int | None  # that they are measured on
    is_held_out: bool
    broken: list[str]  # constraints, on the held-out jobs
    groups: list[dict[str, Any]]  # `by`, `group`, `jobs`, `before`, `after`, and `noise` where it is known


class Measurer:
    def __init__(self, results: Results, names: Names) -> None:
        self._results, self._names, self._evidence = results, names, Evidence(results)
        self._groups = results.groups.groupby("policy").indices
        self._with_blocks = set(results.tests.loc[results.tests["check"] == "blocks", "policy"])
        self._before = self._means(results.baseline["policy"]) if results.baseline is not None else {}

    def of_point(self, point: Mapping[str, Any]) -> Effects:
        results, baseline = self._results, self._results.baseline
        ours, theirs = (results.held_out.get(row["policy"]) if row is not None else None for row in (point, baseline))
        is_held_out = bool(ours and theirs and all(ours[name] == ours[name] for name in results.objectives.names))
        after, before = (ours, theirs) if is_held_out else (point, baseline)
        assert after is not None
        figures = []
        for metric in (metric for metric in results.metrics.values() if not is_in_parts(metric.name)):
            figure = self._figure(metric, None if before is None else before[metric.name], after[metric.name])
            is_objective = metric.name in results.objectives.names
            if is_objective and baseline is not None and gain(metric, point[metric.name], baseline[metric.name]) > 0:
                figure = figure._replace(**self._reliability(point["policy"], figure, is_held_out))
            figures.append(figure)
        period = results.manifest["periods"].get("held_out" if is_held_out else "training", {})
        groups = [
            {"by": key[0], "group": key[1], "jobs": jobs, "before": self._before[key][1], "after": mean}
            for key, (jobs, mean) in self._means(point["policy"]).items()
            if key in self._before
        ]
        broken = self._evidence.broken(point["policy"]) if is_held_out else []
        return Effects(figures, period.get("jobs"), is_held_out, broken, groups)

    def of_advice(self, advice: Mapping[str, Any]) -> Effects:
        test, figures = advice["test"], []
        for name, found in test["differences"].items():
            own = MetricInfo(name, found["unit"], log_scale=name not in BACKFILL_COSTS, more_is_better=False)
            figure = self._figure(self._results.metrics.get(name, own), found["before"], found["after"])
            if found["verdict"] == "better" or name == advice["goal"]:
                verdict = HOLDS if found["verdict"] == "better" else UNRELIABLE
                figure = figure._replace(reliability=verdict if test["is_held_out"] else UNTESTED)
            if found["interval"] and found["before"] and figure.direction:
                chance = "" if found["verdict"] in ("better", "worse") else ", so it may be chance"
                figure = figure._replace(remark=f"{CONFIDENCE:.0%} interval {span(found['interval'])}{chance}")
            if name not in BACKFILL_COSTS or found["after"] > DEARER * found["before"]:
                figures.append(figure)
        return Effects(figures, test["jobs"], test["is_held_out"], test["broken"], advice["who_pays"])

    def _means(self, policy: str) -> dict[tuple[str, str], tuple[int, float]]:
        rows = self._results.groups.iloc[self._groups.get(policy, [])]
        return dict(zip(zip(rows["by"], rows["group"]), zip(rows["jobs"].tolist(), rows["mean"].tolist())))

    def _figure(self, metric: MetricInfo, before: float | None, after: float) -> Figure:
        title = self._names.title(metric.name)
        if before is None:
            return Figure(metric.name, title, None, after, 0, "", metric.show(after), None)
        direction, moved = gain(metric, after, before), change(metric, after, before)
        moved = moved or ("higher" if after > before else "lower")
        return Figure(
            metric.name, title, before, after, direction, moved, f"{metric.show(before)} → {metric.show(after)}", None
        )

    def _reliability(self, policy: str, figure: Figure, is_held_out: bool) -> dict[str, Any]:
        assert figure.before is not None
        if not self._results.has_log:
            return {"reliability": UNTESTED}
        if figure.direction <= 0:
            return {"reliability": UNRELIABLE, "remark": "it gained on the earlier jobs"}
        found = self._evidence.compare(policy, figure.metric) if is_held_out and policy in self._with_blocks else None
        if found is not None and found.interval is not None:
            if found.verdict(self._results.metrics[figure.metric]) == "better":
                return {"reliability": HOLDS, "remark": "beyond chance"}
            return {"reliability": UNRELIABLE, "remark": "it may be chance"}
        if abs(figure.after - figure.before) < self._evidence.noise(figure.metric) * abs(figure.before):
            return {"reliability": UNRELIABLE, "remark": "within the noise of a replay"}
        return {"reliability": UNSURE if is_held_out else UNTESTED}
