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
from search.frontier.picking import notable
from search.plain import plain
from search.report import findings, web
from search.report.evidence import Evidence
from search.report.plots import Gallery
from search.report.wording import change
from search.store import files
from search.store.snapshot import Snapshot
from simcore.durations import format_duration
from simcore.fidelity import as_table, disagreement


def write_report(snapshot: Snapshot, figures: Path | None = None) -> Path:
    environment = Environment(
        loader=PackageLoader("search.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": format_duration, "count": "{:,}".format}
    coverage, evidence = snapshot.coverage(), Evidence(snapshot)
    gallery = Gallery(snapshot, coverage)
    sections = gallery.sections()
    plots = [plot for section in sections.values() for plot in section]
    points: dict[Any, Any] = {
        row: _point(snapshot, values) for row, values in gallery.frontier.to_dict("index").items()
    }
    picks = notable(snapshot.frontier, snapshot.objectives)
    page = environment.get_template("report.html").render(
        name=snapshot.experiment["name"],
        answer=findings.answer(snapshot),
        tally=findings.tally(snapshot),
        caveats=findings.coverage_caveats(snapshot),
        is_sampled=gallery.is_sampled,
        plots={name: [plot.name for plot in section] for name, section in sections.items()},
        picks={label: points[row] for label, row in picks.items()},
        baselines=_baselines(snapshot),
        standings=standings(coverage),
        evidence=evidence,
        fidelity=as_table(snapshot.fidelity),
        mismatch=disagreement(snapshot.fidelity),
        importance=_importance(snapshot),
        manifest=snapshot.manifest,
        experiment=dump(snapshot.experiment),
        directory=shlex.quote(snapshot.directory.name),
        data=plain(
            {
                "figures": {plot.name: web.figure(plot) for plot in plots},
                "points": points,
                "first": [*picks.values(), None][0],
            }
        ),
        plotly=get_plotlyjs(),
    )
    files.write_atomically(snapshot.directory / files.REPORT, page.encode())
    if figures is not None:
        from search.report.paper import write_figures  # Matplotlib is slow to import

        write_figures(plots, figures)
    return snapshot.directory / files.REPORT


def _point(snapshot: Snapshot, row: dict[str, Any]) -> dict[str, Any]:
    label, values = snapshot.main_baseline, []
    for name, metric in snapshot.metrics.items():
        relative = "" if label is None else change(metric, row[name], snapshot.baselines.at[label, name])
        values.append([name, metric.show(row[name]), relative and f"{relative} vs {label}"])
    source = f"{row['search']}, seed {row['seed']}, trial {row['trial']}"
    return {"source": source, "values": values, "policy": dump(json.loads(row["policy"]))}


def _baselines(snapshot: Snapshot) -> list[list[str]]:
    rows = [["baseline", *snapshot.metrics]]
    for label, row in snapshot.baselines.iterrows():
        name = f"{label} (failed: {row['error']})" if row["status"] == "failed" else str(label)
        rows.append([name, *(metric.show(row[metric.name]) for metric in snapshot.metrics.values())])
    return rows


def _importance(snapshot: Snapshot) -> list[list[str]]:
    table = importance(snapshot.evaluations, snapshot.objectives.names).head(12)
    return [
        ["setting", *table.columns],
        *([str(name), *(f"{share:.0%}" for share in row)] for name, row in table.iterrows()),
    ]
