"""The settings among which a report's reader may choose, all measured on the same jobs as its first screen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from search.frontier import analysis
from search.frontier.constraints import is_in_parts
from search.frontier.objectives import MetricInfo, with_error
from search.plain import policy_text
from search.report.names import Names
from search.studies.choices import name_of, offered
from search.studies.decision import Comparison, Decision, Verdict
from search.studies.judging import untested
from search.studies.paired import untested_difference
from search.studies.results import Results
from simcore.inputs.times import unit_of_duration


@dataclass(frozen=True)
class Column:
    """One metric in the table of settings. All its cells have one unit, which is also that of a limit typed for it."""

    metric: MetricInfo
    unit: str
    divisor: float

    @classmethod
    def of(cls, metric: MetricInfo, values: np.ndarray) -> "Column":
        if metric.unit == "s":
            positive = values[values > 0]
            return cls(metric, *unit_of_duration(float(np.median(positive)) if len(positive) else 0.0))
        return cls(metric, *{"fraction": ("%", 0.01)}.get(metric.unit, (metric.unit, 1.0)))

    def text(self, value: float, error: float = 0.0) -> str:
        if self.metric.unit != "s" or not math.isfinite(value):
            return with_error(self.metric, value, error)
        count = value / self.divisor
        digits = np.format_float_positional(round(count, 6), 3, fractional=False, trim="-")
        return f"{f'{count:,.0f}' if count >= 999.5 else digits} {self.unit}"

    def number(self, value: float) -> str:
        return self.text(value).removesuffix(self.unit).strip()


class Offer:
    """A run's decision, followed by the other points that can be chosen, in order of preference.

    A row's place is its index in `searched` and `shown`, which have its values on the jobs that the search saw and on
    those of the first screen. The decision's own point and its baseline are shown with the very figures of its test.
    Points that would look the same in the table are offered once.
    """

    def __init__(self, results: Results, decision: Decision) -> None:
        self._results, self._decision, test = results, decision, decision.test
        self.metrics = [name for name in results.metrics if not is_in_parts(name)]
        has_later = results.baseline is not None and results.baseline["policy"] in results.held_out
        self.is_held_out = has_later and (test is None or test.is_held_out)
        self.baselines = self._on_the_first_screens_jobs(results.baselines, "before")
        searched = self._with_the_decision(offered(results))
        shown = self._on_the_first_screens_jobs(searched, "after")
        self.columns = [
            Column.of(results.metrics[name], (shown if len(shown) else self.baselines)[name].to_numpy(float))
            for name in self.metrics
        ]
        is_measured = shown[results.objectives.names].notna().any(axis=1)
        looks = pd.Series([tuple(self.cells(row)) for row in shown.to_dict("records")], dtype=object)
        kept = is_measured & ~looks.duplicated()
        self.searched, self.shown = searched[kept].reset_index(drop=True), shown[kept].reset_index(drop=True)
        self.is_on_frontier = self.searched["policy"].isin(results.frontier["policy"]) | self.searched["is_decision"]
        self.lacks_some = bool(len(searched[~is_measured])) or len(results.frontier) > len(searched)

    def _with_the_decision(self, points: pd.DataFrame) -> pd.DataFrame:
        """Put the decision's point first. A patch is none of the evaluations, so it gets a row of its own."""
        rows, candidate = points.to_dict("records"), self._decision.candidate
        rows = [row | {"point": name_of(row), "is_decision": False} for row in rows]
        if candidate:
            policy = policy_text(candidate.policy)
            own = {"search": candidate.search, "seed": candidate.seed, "trial": candidate.trial, "policy": policy}
            own |= candidate.metrics | {"point": candidate.name, "is_decision": True}
            stored: dict[str, Any] = next((row for row in rows if row["point"] == candidate.name), {})
            rows = [stored | own, *(row for row in rows if row is not stored and row["policy"] != policy)]
        table = pd.DataFrame(rows, columns=[*points.columns, "point", "is_decision"])
        return table.astype(
            dict.fromkeys([*self.metrics, *self._results.error_columns.values()], float) | {"is_decision": bool}
        )

    def _on_the_first_screens_jobs(self, table: pd.DataFrame, side: str) -> pd.DataFrame:
        """Copy a table of points (the test's `after` side) or of baselines (its `before` side) with those values."""
        results, test, table = self._results, self._decision.test, table.copy()
        for name in self.metrics if self.is_held_out else ():
            table[name] = np.array([results.held_out.get(one, {}).get(name, np.nan) for one in table["policy"]], float)
        is_tested = table["is_decision"] if side == "after" else table.index == self._decision.baseline
        if test is None:
            return table
        for name in self.metrics:
            if name in test.differences and (value := getattr(test.differences[name], side)) is not None:
                table.loc[is_tested, name] = value
                if test.is_held_out and results.error_columns.get(name) in table:
                    table.loc[is_tested, results.error_columns[name]] = 0.0  # the stored error is of other calls
        return table

    def cells(self, row: Mapping[str, Any]) -> list[str]:
        errors = self._results.error_columns
        return [one.text(row[one.metric.name], row.get(errors.get(one.metric.name, ""), 0)) for one in self.columns]

    @property
    def label_of_decision(self) -> str:
        is_advised = self._decision.verdict in (Verdict.CHANGE, Verdict.UNTESTED)
        return "Recommended" if is_advised else "Best found"

    def labels(self) -> list[str]:
        """Label each row. The frontier's are numbered first, since the others appear only under a limit."""
        others = self.shown.index[~self.shown["is_decision"]]
        numbers = {place: k for k, place in enumerate(sorted(others, key=lambda at: not self.is_on_frontier[at]), 1)}
        return [
            f"Option {numbers[place]}" if place in numbers else self.label_of_decision for place in self.shown.index
        ]

    def shortcuts(self, names: Names) -> dict[str, str]:
        """Name the point of each button, by its label. The best and the most balanced are judged by the table."""
        rows = self.shown[self.is_on_frontier].dropna(subset=self._results.objectives.names)
        notable = analysis.notable(rows, self._results.objectives) if len(rows) > 1 else {}
        found = {self.label_of_decision: self._decision.point} if self._decision.point else {}
        return found | {names.role(label): rows.at[place, "point"] for label, place in notable.items()}

    def decisions(self) -> dict[str, Decision]:
        """Describe each point but the decision's own as an untested decision, with the figures of its row."""
        rows = zip(self.searched.to_dict("records"), self.shown.to_dict("records"))
        return {
            row["point"]: self._as_shown(untested(self._results, row), shown)
            for row, shown in rows
            if not row["is_decision"]
        }

    def _as_shown(self, decision: Decision, row: Mapping[str, Any]) -> Decision:
        if decision.test is None:
            return decision
        results, before = self._results, self.baselines.loc[decision.baseline]
        found = {name: untested_difference(results.metrics[name], before[name], row[name]) for name in self.metrics}
        period: Any = results.manifest["periods"].get("held_out" if self.is_held_out else "training")
        broken = decision.test.broken if self.is_held_out else []
        return replace(decision, test=Comparison(self.is_held_out, period and period["jobs"], 1, found, broken))
