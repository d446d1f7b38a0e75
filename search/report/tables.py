"""The report's tables, as a heading with rows of text, and as files for spreadsheets."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from search.frontier.analysis import LEVELS, evaluations_to_reach, importance
from search.report.names import Names, capital
from search.studies.results import Results
from simcore.inputs.times import format_duration

Table = list[list[str]]
_MOST_SETTINGS = 12


def at_loads(results: Results, names: Names, policies: Mapping[str, str]) -> Table:
    table = [["Point", "Load", *map(names.title, results.objectives.names)]]
    for label, policy in policies.items():
        for row in results.checked("load", policy).to_dict("records"):
            table.append([label, f"{row['level']:g}", *(m.show(row[m.name]) for m in results.objectives.metrics)])
    return table


def fit(results: Results) -> Table:
    """Set the recorded waits beside the replayed ones."""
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
    """Tabulate each search's final coverage, and the evaluations that it needed to reach each level."""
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


def pairs(tests: pd.DataFrame) -> Table:
    """Tabulate the tests between pairs of searches."""
    rows = [["indicator", "first", "second", "evaluations", "medians", "A12", "p", "adjusted p", "verdict"]]
    for one in tests.itertuples():
        medians = f"{one.first_median:.1%}, {one.second_median:.1%}"
        numbers = f"{one.evaluations:,}", medians, f"{one.a12:.2f}", f"{one.p:.2g}", f"{one.p_holm:.2g}"
        rows.append([one.indicator, one.first, one.second, *numbers, one.verdict])
    return rows


_FORMULA = r"^([=+\-@\t\r])"


def as_csv(table: pd.DataFrame) -> str:
    """Write a table as CSV in which a spreadsheet cannot take any text for a formula."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(
        **{name: table[name].astype("str").str.replace(_FORMULA, r"'\1", regex=True) for name in texts}
    )
    return table.set_axis(table.columns.astype(str).str.replace(_FORMULA, r"'\1", regex=True), axis=1).to_csv(
        index=False
    )
