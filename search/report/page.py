"""The report: one HTML file that works offline."""

import json
import shlex
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from search.experiment.yamlfile import dump
from search.frontier.coverage import standings
from search.frontier.picking import notable
from search.plain import plain
from search.report import findings, plots, web
from search.store.snapshot import Snapshot
from simcore.durations import format_duration


def render(snapshot: Snapshot) -> str:
    environment = Environment(
        loader=PackageLoader("search.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["duration"] = format_duration
    coverage, metrics = snapshot.coverage(), snapshot.objectives.metrics
    drawings = []
    if len(plots.drawn(snapshot.evaluations)):
        drawings.append(plots.frontier_plot(snapshot, metrics[0], metrics[-1], "frontier"))
        drawings += [plots.coverage_plot(coverage, indicator) for indicator in ("coverage", "hypervolume")]
    points = [_point(snapshot, row) for row in snapshot.frontier.to_dict("records")]
    return environment.get_template("report.html").render(
        name=snapshot.experiment["name"],
        answer=findings.answer(snapshot),
        tally=findings.tally(snapshot),
        caveats=findings.coverage_caveats(snapshot),
        picks={label: points[row] for label, row in notable(snapshot.frontier, snapshot.objectives).items()},  # type: ignore[call-overload]
        baselines=_baselines(snapshot),
        standings=standings(coverage),
        manifest=snapshot.manifest,
        experiment=dump(snapshot.experiment),
        directory=shlex.quote(snapshot.directory.name),
        figures=plain({plot.name: web.figure(plot) for plot in drawings}),
        points=points,
        plotly=get_plotlyjs(),
    )


def _point(snapshot: Snapshot, row: dict[str, Any]) -> dict[str, Any]:
    label = findings.main_baseline(snapshot)
    values = []
    for name, metric in snapshot.metrics.items():
        relative = "" if label is None else findings.change(metric, row[name], snapshot.baselines.at[label, name])
        values.append([name, metric.show(row[name]), relative and f"{relative} vs {label}"])
    source = f"{row['search']}, seed {row['seed']}, trial {row['trial']}"
    return {"source": source, "values": values, "policy": dump(json.loads(row["policy"]))}


def _baselines(snapshot: Snapshot) -> list[list[str]]:
    rows = [["baseline", *snapshot.metrics]]
    for label, row in snapshot.baselines.iterrows():
        name = f"{label} (failed: {row['error']})" if row["status"] == "failed" else str(label)
        rows.append([name, *(metric.show(row[metric.name]) for metric in snapshot.metrics.values())])
    return rows
