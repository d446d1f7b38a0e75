"""The report: one HTML file that works offline."""

import json
import shlex
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from search.experiment.yaml_text import dump
from search.frontier.coverage import standings
from search.frontier.importance import importance
from search.plain import plain
from search.report import audit, differences, findings, web
from search.report.evidence import Evidence
from search.report.plots import Gallery
from search.report.wording import change
from search.store import files
from search.store.tables import ours
from search.studies.export import with_patch
from search.studies.results import Results
from simcore.inputs.durations import format_duration
from simcore.metrics.fidelity import as_table


def write_report(results: Results, figures: Path | None = None) -> Path:
    environment = Environment(
        loader=PackageLoader("search.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": format_duration, "count": "{:,}".format}
    coverage, evidence = results.coverage(), Evidence(results)
    gallery = Gallery(results, coverage)
    sections = gallery.sections()
    plots = [plot for section in sections.values() for plot in section]
    points: dict[Any, Any] = {row: _point(results, values) for row, values in gallery.frontier.to_dict("index").items()}
    picks = results.notable
    page = environment.get_template("report.html").render(
        name=results.experiment["name"],
        answer=findings.answer(results),
        advice=results.advice and _advice(with_patch(results.advice, results.manifest)),
        tally=findings.tally(results),
        staleness=results.staleness,
        caveats=findings.coverage_caveats(results),
        is_sampled=gallery.is_sampled,
        plots={name: [plot.name for plot in section] for name, section in sections.items()},
        picks={label: points[row] for label, row in picks.items()},
        baselines=_baselines(results),
        standings=standings(coverage),
        evidence=evidence,
        fidelity=as_table(results.fidelity),
        mismatch=results.mismatch,
        audit=results.audit and _audit(results.audit),
        importance=_importance(results),
        manifest=results.manifest,
        experiment=dump(results.experiment),
        directory=shlex.quote(results.directory.name),
        data=plain(
            {
                "figures": {plot.name: web.figure(plot) for plot in plots},
                "points": points,
                "first": [*picks.values(), None][0],
            }
        ),
        plotly=get_plotlyjs(),
    )
    files.write_atomically(results.directory / files.REPORT, page.encode())
    if figures is not None:
        from search.report.paper import write_figures  # Matplotlib is slow to import

        write_figures(plots, figures)
    return results.directory / files.REPORT


def _advice(advice: dict[str, Any]) -> dict[str, Any] | None:
    if not advice["patch"]["changes"]:
        return None
    return {
        "patch": advice["patch"],
        "differences": differences.differences_table(advice["test"]["differences"]),
        "method": differences.method(advice["test"]),
        "who_pays": differences.who_pays_table(advice["who_pays"]),
    }


def _audit(found: dict[str, Any]) -> dict[str, Any]:
    return {
        "verdict": " ".join(audit.verdict(found)),
        "doubt": audit.doubt(found),
        "findings": audit.findings(found),
        "shares": audit.shares_table(found),
    }


def _point(results: Results, row: dict[str, Any]) -> dict[str, Any]:
    label, values = results.main_baseline, []
    for name, metric in results.metrics.items():
        relative = "" if label is None else change(metric, row[name], results.baselines.at[label, name])
        values.append([name, metric.show(row[name]), relative and f"{relative} vs {label}"])
    source = f"{row['search']}, seed {row['seed']}, trial {row['trial']}"
    return {"source": source, "values": values, "policy": dump(json.loads(row["policy"]))}


def _baselines(results: Results) -> list[list[str]]:
    rows = [["baseline", *results.metrics]]
    for label, row in results.baselines.iterrows():
        name = f"{label} (failed: {row[ours('error', results.metrics)]})" if row["status"] == "failed" else str(label)
        rows.append([name, *(metric.show(row[metric.name]) for metric in results.metrics.values())])
    return rows


def _importance(results: Results) -> list[list[str]]:
    table = importance(results.evaluations, results.objectives.names).head(12)
    return [
        ["setting", *table.columns],
        *([str(name), *(f"{share:.0%}" for share in row)] for name, row in table.iterrows()),
    ]
