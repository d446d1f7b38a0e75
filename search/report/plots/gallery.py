"""The plots of a run."""

from dataclasses import replace
from itertools import combinations, cycle, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from search.frontier.analysis import even_sample, over_seeds
from search.frontier.objectives import MetricInfo, ideal_and_range
from search.report.names import Names
from search.report.offer import Offer
from search.report.plots.shapes import Axis, Label, Plot, Series, axis_for, wrapped
from search.studies.results import Results

MOST_DOMINATED = 4_000
MOST_FRONTIER = 1_200
MOST_PAIRS = 6
MOST_LINES = 4  # of baselines
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#7f7f2a")
INK, FRONTIER, NOTABLE, CLOUD, INFEASIBLE = "#1c2430", PALETTE[0], PALETTE[1], "#a9b4c2", "#d9a85f"
_GREYS = (INK, "#7b8794", "#8c6d46")
_TRIAL = MetricInfo("trial", "", False, False)


class _Tables(NamedTuple):
    """What a plot of the objectives draws, with its values on one set of jobs."""

    cloud: pd.DataFrame  # all that was tried
    frontier: pd.DataFrame
    marked: pd.DataFrame  # the points that are labelled
    baselines: pd.DataFrame


class Gallery:
    """The plots of one run, which draw a sample if there are very many points.

    With an `offer`, the plots have its points and its values, and let the reader choose among them.
    """

    def __init__(self, results: Results, coverage: pd.DataFrame, names: Names, offer: Offer | None = None) -> None:
        self._results, self._coverage, self._metrics = results, coverage, results.objectives.metrics
        evaluations, frontier, self._names, self._offer = results.evaluations, results.frontier, names, offer
        cloud = evaluations[(evaluations["status"] != "failed") & ~evaluations["repeat"]]
        cloud = cloud.sample(MOST_DOMINATED, random_state=0) if len(cloud) > MOST_DOMINATED else cloud
        rows = {names.role(label): row for label, row in results.notable.items()}
        self._picks = frontier.loc[list(rows.values())].assign(label=list(rows))
        if offer is None:
            even = np.union1d(even_sample(frontier, MOST_FRONTIER).index, self._picks.index).astype(int)
            self._searched = _Tables(cloud, frontier.loc[even], self._picks, _labelled(results.baselines))
        else:
            points, baselines = (
                (offer.searched, results.baselines) if offer.is_held_out else (offer.shown, offer.baselines)
            )
            self._searched = _Tables(cloud, points, self._picks[:0], _labelled(baselines))

    def sections(self) -> dict[str, list[Plot]]:
        """Return the plots by the part of the report that shows them."""
        sections: dict[str, list[Plot]] = {name: [] for name in ("frontier", "pairs", "coverage", "held_out", "sizes")}
        searched, later, periods = self._searched, self._on_later_jobs(), self._results.manifest["periods"]
        if searched.cloud.empty:
            return sections
        pairs = list(combinations(self._metrics, 2))[:MOST_PAIRS] or [(_TRIAL, self._metrics[0])]

        def overview(name: str, tables: _Tables, heading: str) -> list[Plot]:
            if len(pairs) == 1:
                return [replace(self.scatter(name, *pairs[0], tables), heading=heading)]
            return [replace(self._parallel(name, tables), heading=heading)] if len(tables.frontier) else []

        earlier = (
            f"The first {periods['training']['jobs']:,} jobs, on which the search tuned"
            if "held_out" in periods
            else ""
        )
        sections["frontier"] = overview("frontier", searched, earlier)
        if later and len(later.frontier):
            heading = f"The last {periods['held_out']['jobs']:,} jobs, which the search never saw"
            sections["held_out"] = overview("held-out", later, heading)
        if len(pairs) > 1:
            sections["pairs"] = [self.scatter(f"pair-{number}", *pair) for number, pair in enumerate(pairs, 1)]
        if len(self._results.frontier):
            sections["coverage"] = [
                _against_budget(indicator, self._coverage, indicator, "the best found")
                for indicator in ("coverage", "hypervolume")
            ]
            if len(self._results.experiment["searches"]) > 1:
                own = self._results.own_coverage
                sections["coverage"].append(_against_budget("own-coverage", own, "coverage", "its own final frontier"))
        if self._results.has_log:
            sections["sizes"] = self._by_size()
        return sections

    def scatter(self, name: str, across: MetricInfo, up: MetricInfo, tables: _Tables | None = None) -> Plot:
        """Plot what was tried, the frontier and the baselines, by default on the jobs that the search saw."""
        cloud, frontier, picks, baselines = tables or self._searched

        def series(label: str, table: pd.DataFrame, style: Any, colour: str) -> Series:
            x, y = table[across.name].to_numpy(float), table[up.name].to_numpy(float)
            labels = tuple(table["label"]) if "label" in table and (style == "baseline" or "pair" not in name) else ()
            found = Series(label, x, y, style, colour, labels, tuple(table.index) if style == "frontier" else ())
            if style != "frontier" or not self._results.is_noisy:
                return found
            columns = (self._results.error_columns.get(metric.name) for metric in (across, up))
            errors = [table[column].to_numpy(float) if column else np.zeros(len(table)) for column in columns]
            return replace(found, errors=(errors[0], errors[1]))

        drawn = [
            series("breaks a limit", cloud[cloud["status"] == "infeasible"], "crosses", INFEASIBLE),
            series(
                "single calls" if self._results.is_noisy else "tried", cloud[cloud["status"] == "ok"], "cloud", CLOUD
            ),
            series("best trade-offs", frontier, "frontier", FRONTIER),
            series("balanced and extreme points", picks, "notable", NOTABLE),
            series("baselines", baselines, "baseline", INK),
        ]
        x, y = (np.concatenate([getattr(one, which) for one in drawn]) for which in "xy")
        return Plot(name, self._axis(across, x), self._axis(up, y), [one for one in drawn if len(one.x)])

    def _axis(self, metric: MetricInfo, values: np.ndarray) -> Axis:
        return axis_for(metric, values, self._names.title(metric.name))

    def _on_later_jobs(self) -> _Tables | None:
        """Return the same points with their values on the held-out jobs, leaving out any that lack those."""
        searched, offer, names = self._searched, self._offer, self._results.objectives.names
        if offer:
            if not offer.is_held_out:
                return None
            tables = [offer.shown, searched.marked, _labelled(offer.baselines)]
        else:
            held = self._results.checked("holdout").drop_duplicates("policy").set_index("policy")[names]
            tables = [table.drop(columns=names).join(held, on="policy") for table in searched[1:]]
        return _Tables(searched.cloud[:0], *(table.dropna(subset=names) for table in tables))

    def _named_lines(self, picks: pd.DataFrame, baselines: pd.DataFrame) -> list[tuple[Any, str, int]]:
        """Give each notable point and baseline a colour and a dash style."""
        rows = [row for table in (picks, baselines[:MOST_LINES]) for _, row in table.iterrows()]
        colours = [*islice(cycle(PALETTE[1:]), len(picks)), *islice(cycle(_GREYS), MOST_LINES)]
        return list(zip(rows, colours, range(1, len(rows) + 1)))

    def _parallel(self, name: str, tables: _Tables) -> Plot:
        """Draw parallel coordinates, with better to the left and a row for each objective so that long names fit."""
        objectives, names = self._results.objectives, self._results.objectives.names
        lines, frontier = self._named_lines(tables.marked, tables.baselines), tables.frontier
        values = np.array([*frontier[names].to_numpy(float), *(row[names].to_numpy(float) for row, _, _ in lines)])
        costs = objectives.costs(values)
        ideal, span = ideal_and_range(costs)
        places = (costs - ideal) / span
        down, count = -np.arange(len(names), dtype=float), len(frontier)
        strands = np.c_[places[:count], np.full(count, np.nan)].ravel()
        rows = tuple(np.repeat(frontier.index, len(names) + 1))
        series = [
            Series("best trade-offs", strands, np.tile(np.r_[down, np.nan], count), "strand", FRONTIER, rows=rows)
        ]
        for (row, colour, dash), own in zip(lines, places[count:]):
            series.append(Series(row["label"], own, down, "profile", colour, dash=dash))
        notes = []
        for k, metric in enumerate(self._metrics):
            best, worst = (metric.show(values[row, k]) for row in (costs[:, k].argmin(), costs[:, k].argmax()))
            notes.append(Label(f"{wrapped(self._names.title(metric.name))[0]}: best {best}", 0, -k, "left", 15, INK))
            notes.append(Label(f"worst {worst}", 1, -k, "right", -15, INK))
        data = pd.DataFrame(values, columns=names, index=[*frontier.index, *[-1] * len(lines)])
        data.insert(0, "series", [series[0].name] * count + [one.name for one in series[1:]], allow_duplicates=True)
        hidden = Axis("", is_hidden=True)
        return Plot(name, hidden, hidden, series, tuple(notes), "Each line is one setting; left is better.", data)

    def _by_size(self) -> list[Plot]:
        periods, plots = self._results.manifest["periods"], list[Plot]()
        unit = "GPU time" if periods["size_column"] == "size" else periods["size_column"]
        sizes = Axis(f"job size ({unit})", categories=tuple(entry["label"] for entry in periods["size_classes"]))
        for metric in [
            metric for metric in self._results.metrics.values() if "." in metric.name and " " not in metric.name
        ][:4]:
            series = []
            for row, colour, dash in self._named_lines(self._picks, self._searched.baselines):
                found = self._results.checked("size", row["policy"]).dropna(subset=metric.name)
                if len(found):
                    x, y = found["level"].to_numpy(), found[metric.name].to_numpy()
                    series.append(Series(row["label"], x, y, "profile", colour, dash=dash))
            if series:
                up = self._axis(metric, np.concatenate([one.y for one in series]))
                plots.append(Plot(f"by-size-{len(plots) + 1}", sizes, up, series))
        return plots


def _labelled(baselines: pd.DataFrame) -> pd.DataFrame:
    return baselines.assign(label=baselines.index, trial=0)[baselines["status"] == "ok"]


def _against_budget(name: str, coverage: pd.DataFrame, indicator: str, reference: str) -> Plot:
    """Plot an indicator's median over seeds, in a band from the worst seed to the best."""
    series, searches = [], over_seeds(coverage, indicator).groupby("search", sort=False)
    for index, ((search, rows), colour) in enumerate(zip(searches, cycle(PALETTE))):
        rows = rows.iloc[np.unique(np.geomspace(1, len(rows), 200).round().astype(int) - 1)]
        band = (rows["least"].to_numpy(), rows["most"].to_numpy()) if rows["seeds"].max() > 1 else None
        x, y = rows["evaluations"].to_numpy(), rows["median"].to_numpy()
        series.append(Series(str(search), x, y, "line", colour, band=band, dash=index))
    return Plot(name, Axis("evaluations", log=True), Axis(f"{indicator} of {reference} (%)", 0.01), series)
