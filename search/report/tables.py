"""The report's tables, each a heading and rows of text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from search.frontier.coverage import LEVELS, evaluations_to_reach
from search.frontier.importance import importance
from search.report.decision import Judge
from search.report.differences import most_moved
from search.report.evidence import Evidence
from search.report.names import Names, capital
from search.report.wording import against
from search.store.tables import ours
from search.studies.intervals import CONFIDENCE, noise, rows_of
from search.studies.paired import has_moved
from search.studies.results import Results
from simcore.inputs.durations import format_duration

Table = list[list[str]]
_MOST_SETTINGS = 12


def who_pays(judge: Judge, rows: Sequence[Mapping[str, Any]]) -> Table:
    table = [[f"{judge.felt} of", "Jobs", "Before", "After", "Change"]]
    for row in most_moved(rows):
        if not isinstance(row, int):
            rise = row["after"] - row["before"]
            moved = f"{'▲ ' if rise > 0 else '▼ '}{format_duration(abs(rise))} {'longer' if rise > 0 else 'shorter'}"
            moved = moved if has_moved(row) else "about the same"
            table.append(
                [judge.group(row), f"{row['jobs']:,}", *map(format_duration, (row["before"], row["after"])), moved]
            )
    return table


def measured(results: Results, names: Names, point: Mapping[str, Any]) -> Table:
    """Every stored metric of a point, beside the baseline's."""
    baseline, label = results.baseline, results.main_baseline
    later = results.held_out.get(point["policy"])
    theirs = results.held_out.get(baseline["policy"]) if baseline is not None else None
    table = [["Metric", "In the search", *["On later jobs"] * bool(later)]]
    for name, metric in results.metrics.items():
        row = [names.title(name)]
        for own, other in [(point, baseline), *[(later, theirs)] * bool(later)]:
            assert own is not None
            row.append(metric.show(own[name]) + ("" if other is None else f" ({label}: {metric.show(other[name])})"))
        table.append(row)
    return table


def intervals(
    results: Results, names: Names, evidence: Evidence, policies: Mapping[str, str]
) -> tuple[Table, list[str]]:
    """The held-out tests, and the reasons why any interval is missing."""
    table, reasons = [["Point", "Metric", f"Against {evidence.label}", f"{CONFIDENCE:.0%} interval", "Verdict"]], []
    for label, policy in policies.items():
        for metric in results.objectives.metrics:
            if found := evidence.compare(policy, metric.name):
                ends = " to ".join(map(metric.show, found.interval or ())) or "-"
                relative = against(metric, found.value, found.baseline)
                table.append([label, names.title(metric.name), relative, ends, found.verdict(metric)])
                reasons += [f"There is no interval where {found.why_not}."] * bool(found.why_not)
    return table, list(dict.fromkeys(reasons))


def at_loads(results: Results, names: Names, policies: Mapping[str, str]) -> Table:
    table = [["Point", "Load", *map(names.title, results.objectives.names)]]
    for label, policy in policies.items():
        for row in rows_of(results.validation, policy, "load").to_dict("records"):
            table.append([label, f"{row['level']:g}", *(m.show(row[m.name]) for m in results.objectives.metrics)])
    return table


def noises(results: Results, names: Names, policies: Mapping[str, str]) -> Table:
    objectives, validation = results.objectives.names, results.validation
    return [["Point", *map(names.title, objectives)]] + [
        [label, *(f"±{noise(validation, policy, name):.1%}" for name in objectives)]
        for label, policy in policies.items()
        if len(rows_of(validation, policy, "jitter"))
    ]


def baselines(results: Results, names: Names) -> Table:
    table = [["Baseline", *map(names.title, results.metrics)]]
    for label, row in results.baselines.iterrows():
        name = f"{label} (failed: {row[ours('error', results.metrics)]})" if row["status"] == "failed" else str(label)
        table.append([name, *(metric.show(row[metric.name]) for metric in results.metrics.values())])
    return table


def fit(results: Results) -> Table:
    """Recorded waits, then replayed."""
    measures = {"avg": "Mean", "p50": "Median", "p95": "Worst 5%"}
    return [["Waits of", "Jobs", *(f"{title}: recorded, replayed" for title in measures.values())]] + [
        [
            *(capital(row["group"]), f"{row['jobs']:,}"),
            *(", ".join(format_duration(row[which][name]) for which in ("recorded", "replayed")) for name in measures),
        ]
        for row in results.fidelity
    ]


def settings(results: Results, names: Names) -> Table:
    shares = importance(results.evaluations, results.objectives.names).head(_MOST_SETTINGS)
    rows = ([str(name), *(f"{share:.0%}" for share in row)] for name, row in shares.iterrows())
    return [["Setting", *map(names.title, shares.columns)], *rows]


def standings(coverage: pd.DataFrame) -> Table:
    """A heading, then a row of text for each search: where it ended, and what each level cost."""
    rows = [["search", "seeds", "evaluations", "coverage", "range", "hypervolume", *(f"to {x:.0%}" for x in LEVELS)]]
    if coverage.empty:
        return rows
    needed = evaluations_to_reach(coverage)
    ends = coverage.groupby(["search", "seed"], sort=False).tail(1)
    for search, last in ends.groupby("search", sort=False):
        share = last["coverage"]
        rows.append(
            [
                *(str(search), str(len(last)), f"{last['evaluations'].median():,.0f}"),
                *(f"{share.median():.0%}", f"{share.min():.0%} to {share.max():.0%}"),
                f"{last['hypervolume'].median():.1%}",
                *(f"{count:,.0f}" if np.isfinite(count) else "over budget" for count in needed.loc[search]),
            ]
        )
    return rows
