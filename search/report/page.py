"""The report: one HTML file that works offline. Python words every point, and the page's script only chooses."""

import csv
import io
import json
import shlex
from pathlib import Path
from typing import Any

import pandas as pd

from search.frontier.significance import compared_in_pairs
from search.plain import plain
from search.report import audit, differences, findings, tables
from search.report.names import Names, capital
from search.report.offer import Offer
from search.report.plots import web
from search.report.plots.gallery import Gallery
from search.report.plots.shapes import FigureOptions
from search.report.privacy import Forwardable
from search.report.templating import plotly_script, template
from search.report.verdict import explain
from search.store import files
from search.store.tables import run_column
from search.studies.decision import Decision, Verdict
from search.studies.judging import decision_of
from search.studies.results import Results
from simcore.inputs.errors import InputError
from simcore.inputs.yaml_text import dump


def write_report(
    results: Results, figures: Path | None = None, with_names: bool = False, options: FigureOptions | None = None
) -> Path:
    """Write `report.html` in the run's directory. Logins, paths and slurm.conf are left out unless `with_names`."""
    path, options = results.directory / files.REPORT, options or FigureOptions()
    if figures is None and options != FigureOptions():
        raise InputError("a size and a choice of series are for saved figures; also say where, with --figures DIR")
    results = results if with_names else Forwardable(results)
    names, coverage = Names(results), results.coverage()
    files.write_atomically(path, _page(results, names, coverage, with_names).encode())
    if figures is not None:
        from search.report.plots.paper import write_figures  # Matplotlib is slow to import

        on_paper = [plot for own in Gallery(results, coverage, names).sections().values() for plot in own]
        write_figures(on_paper, figures, options)
    return path


def _page(results: Results, names: Names, coverage: pd.DataFrame, with_names: bool) -> str:
    default = decision_of(results)
    offer = Offer(results, default)
    sections = Gallery(results, coverage, names, offer).sections()
    plots = [plot for section in sections.values() for plot in section]
    shortcuts, policies = offer.shortcuts(names), dict(zip(offer.shown["point"], offer.shown["policy"]))
    baselines = results.baselines.loc[results.baselines["status"] == "ok", "policy"].to_dict()
    notable = pd.Series({label: policies[name] for label, name in shortcuts.items() if name in policies}, dtype=object)
    downloads = {"points": _download(_table_of_points(offer, results))} | {
        one.name: _download(one.table()) for one in plots
    }
    return template("report.html").render(
        name=results.experiment["name"],
        with_names=with_names,
        introduction=findings.what_was_done(results),
        tally=findings.tally(results),
        default=card(default, results, names),
        cards={name: card(decision, results, names) for name, decision in offer.decisions().items()},
        shortcuts=shortcuts,
        is_held_out=offer.is_held_out,
        lacks_some=offer.lacks_some,
        metrics=_metrics(offer, results, names),
        points=_points(offer, results),
        baseline=results.main_baseline and names.baseline(results.main_baseline),
        baseline_words={label: " ".join(names.policy(json.loads(text))) for label, text in baselines.items()},
        baselines=_baselines(offer, results, names),
        plots={section: [web.panel(plot) for plot in own] for section, own in sections.items()},
        loads=tables.at_loads(results, names, dict(notable.drop_duplicates()) | baselines),
        fit=tables.fit(results),
        mismatch=results.mismatch,
        audit=results.audit and _audit(results.audit),
        caveats=findings.coverage_caveats(results, names.title),
        standings=tables.standings(coverage),
        pairs=tables.pairs(tests := compared_in_pairs(coverage)),
        about_pairs=findings.how_searches_are_tested(tests),
        settings=tables.settings(results, names),
        manifest=results.manifest,
        experiment=dump(results.experiment),
        directory=shlex.quote(results.directory.name),
        data=plain({"figures": {plot.name: web.figure(plot) for plot in plots}, "downloads": downloads}),
        plotly=plotly_script(),
    )


def card(decision: Decision, results: Results, names: Names) -> dict[str, Any]:
    """Gather all that a page shows while one point is chosen."""
    found: dict[str, Any] = {"decision": decision, "words": explain(decision, results, names), "replaces": ""}
    candidate, test, size_column = decision.candidate, decision.test, results.manifest["periods"].get("size_column", "")
    if candidate is None:
        return found
    patch, command = names.patch(candidate.policy), ["schedfront", "pick", results.directory.name]
    if decision.verdict is not Verdict.CHANGE:
        command += ["--point", candidate.name] if candidate.kept is None else []
    if patch and patch.changes and names.family and (configuration := names.family.configuration):
        command += ["--out", "change"] if decision.verdict is Verdict.CHANGE else ["--format", configuration.format]
    elif results.baseline is not None:  # a patch gives the old values itself
        words = " ".join(names.policy(json.loads(results.baseline["policy"])))
        found["replaces"] = f"This replaces {names.baseline(str(decision.baseline))}: {words}"
    return found | {
        "text": patch.diff or patch.lines if patch and patch.changes else dump(candidate.policy),
        "command": shlex.join(command),
        "table": differences.differences_table(test.differences, names.title) if test else [],
        "method": findings.how_it_was_measured(decision, names.subject),
        "groups": differences.who_pays_table(decision.who_pays, names.felt, size_column),
    }


def _metrics(offer: Offer, results: Results, names: Names) -> list[dict[str, Any]]:
    """Describe each column of the table of settings, and the field in which a limit on it is typed."""
    baseline = None if results.main_baseline is None else offer.baselines.loc[results.main_baseline]
    found = []
    for column in offer.columns:
        name, values = column.metric.name, offer.shown[column.metric.name]
        found.append(
            {
                **{"name": name, "title": names.title(name), "about": names.about(name)},
                **{"unit": column.unit, "divisor": column.divisor, "is_duration": column.metric.unit == "s"},
                "sign": -1 if column.metric.more_is_better else 1,
                "is_objective": name in results.objectives.names,
                "range": f"{column.number(values.min())} to {column.number(values.max())}",
                "example": column.text(values.max()),
                "baseline": "" if baseline is None else column.number(baseline[name]),
            }
        )
    return found


def _points(offer: Offer, results: Results) -> list[dict[str, Any]]:
    """Describe each row. Its `costs` are its objectives in the search, by which one point beats another."""
    costs = results.objectives.signed(offer.searched[results.objectives.names].to_numpy(float))
    rows = zip(offer.shown.to_dict("records"), offer.labels(), offer.is_on_frontier, costs)
    return plain(
        [
            {"name": row["point"], "label": label, "is_on_frontier": is_on_frontier, "costs": own}
            | {"values": [row[name] for name in offer.metrics], "cells": offer.cells(row)}
            for row, label, is_on_frontier, own in rows
        ]
    )


def _baselines(offer: Offer, results: Results, names: Names) -> list[list[str]]:
    error = run_column("error", results.metrics)
    return [
        [
            capital(names.baseline(str(label)).removeprefix("the "))
            + f" (failed: {row[error]})" * (row["status"] == "failed"),
            *offer.cells(row),
        ]
        for label, row in offer.baselines.iterrows()
    ]


def _table_of_points(offer: Offer, results: Results) -> pd.DataFrame:
    table = offer.shown[["point", "search", "seed", "trial", *offer.metrics, *results.error_columns.values(), "policy"]]
    table = table.copy()
    table.insert(0, "row", offer.labels(), allow_duplicates=True)
    if results.has_log:
        table.insert(5, "measured_on", "held-out jobs" if offer.is_held_out else "searched jobs", allow_duplicates=True)
    return table


def _download(table: pd.DataFrame) -> dict[str, Any]:
    """Prepare a table for a page that saves only the rows which it shows. The index is each row's place, or -1."""
    heading, *rows = csv.reader(io.StringIO(tables.as_csv(table)))
    return {"heading": heading, "rows": rows, "places": list(table.index)}


def _audit(found: dict[str, Any]) -> dict[str, Any]:
    return {
        "verdict": " ".join(audit.verdict(found)),
        "findings": audit.findings(found),
        "shares": audit.shares_table(found),
    }
