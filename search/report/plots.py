"""The report's plots as data, so that the page and the figures for papers show the same thing."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any, Literal

import numpy as np
import pandas as pd

from search.frontier.coverage import over_seeds
from search.frontier.objectives import MetricInfo
from search.frontier.picking import notable
from search.store.snapshot import Snapshot

MOST_POINTS = 6_000  # of the dominated evaluations drawn
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#7f7f2a")
INK, FRONTIER, NOTABLE, BASELINE, CLOUD, INFEASIBLE = "#1c2430", PALETTE[0], PALETTE[1], "#1c2430", "#a9b4c2", "#e8c9a0"
_TIME_UNITS = (("days", 86400.0), ("hours", 3600.0), ("minutes", 60.0), ("seconds", 1.0))


@dataclass(frozen=True)
class Axis:
    """`log` axes show log(value + `offset`), so that zero has a place."""

    title: str
    divisor: float = 1.0
    log: bool = False
    offset: float = 0.0
    categories: tuple[str, ...] = ()

    def place(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values, float) / self.divisor + self.offset

    def ticks(self, placed: np.ndarray) -> tuple[list[float], list[str]]:
        """Round values for a log axis, and their labels."""
        low, high = placed.min() - self.offset, placed.max() - self.offset
        least = max(low, self.offset) / 1.3
        decades = np.arange(np.floor(np.log10(least)), np.ceil(np.log10(max(high, least))) + 1)
        steps = (1, 2, 5) if len(decades) <= 4 else (1, 3) if len(decades) <= 5 else (1,)
        values = [0.0] * bool(self.offset) + [
            v for d in decades for s in steps if least <= (v := s * 10**d) <= 1.3 * high
        ]
        return [value + self.offset for value in values], [f"{value:,.10g}" for value in values]


@dataclass(frozen=True)
class Series:
    name: str
    x: np.ndarray
    y: np.ndarray
    style: Literal["cloud", "frontier", "notable", "baseline", "line", "profile"]
    colour: str
    labels: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()  # of the frontier, for points that can be chosen
    band: tuple[np.ndarray, np.ndarray] | None = None
    dash: int = 0


@dataclass(frozen=True)
class Plot:
    name: str
    x: Axis
    y: Axis
    series: list[Series]

    def placed(self, which: Literal["x", "y"]) -> np.ndarray:
        values = getattr(self, which).place(np.concatenate([getattr(series, which) for series in self.series]))
        return values[np.isfinite(values)]


def axis_for(metric: MetricInfo, values: np.ndarray) -> Axis:
    """In a unit that suits the values, and logarithmic where their span is wide."""
    values = values[np.isfinite(values)]
    positive = values[values > 1e-6]
    unit, divisor = {"fraction": ("%", 0.01)}.get(metric.unit, (metric.unit, 1.0))
    if metric.unit == "s" and len(positive):
        unit, divisor = next((u for u in _TIME_UNITS if np.median(positive) >= 2 * u[1]), _TIME_UNITS[-1])
    title = metric.name + (f" ({unit})" if unit else "") + (", more is better" if metric.more_is_better else "")
    if not (metric.log_scale and len(positive) and positive.max() > 8 * positive.min()):
        return Axis(title, divisor)
    if len(positive) == len(values) and positive.max() < 1e5 * positive.min():
        return Axis(title, divisor, log=True)
    return Axis(title, divisor, log=True, offset=10 ** np.floor(np.log10(np.percentile(positive, 10) / divisor)))


def drawn(evaluations: pd.DataFrame) -> pd.DataFrame:
    """The evaluations worth drawing: no failures or repeats, and an even sample of very many."""
    kept = evaluations[(evaluations["status"] != "failed") & ~evaluations["repeat"]]
    return kept.sample(MOST_POINTS, random_state=0) if len(kept) > MOST_POINTS else kept


def frontier_plot(snapshot: Snapshot, across: MetricInfo, up: MetricInfo, name: str) -> Plot:
    cloud, frontier = drawn(snapshot.evaluations), snapshot.frontier
    baselines = snapshot.baselines[snapshot.baselines["status"] == "ok"]
    picks = notable(frontier, snapshot.objectives)

    def series(label: str, table: pd.DataFrame, style: Any, colour: str, **extra: Any) -> Series:
        return Series(label, table[across.name].to_numpy(), table[up.name].to_numpy(), style, colour, **extra)

    all_series = [
        series("infeasible", cloud[cloud["status"] == "infeasible"], "cloud", INFEASIBLE),
        series("evaluated", cloud[cloud["status"] == "ok"], "cloud", CLOUD),
        series("frontier (best found)", frontier, "frontier", FRONTIER, rows=tuple(frontier.index)),
        series(
            "knee and extremes",
            frontier.loc[list(picks.values())],
            "notable",
            NOTABLE,
            labels=tuple(picks),
            rows=tuple(picks.values()),
        ),
        series("baselines", baselines, "baseline", BASELINE, labels=tuple(baselines.index)),
    ]
    x, y = (np.concatenate([getattr(one, which) for one in all_series]) for which in "xy")
    return Plot(name, axis_for(across, x), axis_for(up, y), [one for one in all_series if len(one.x)])


def coverage_plot(coverage: pd.DataFrame, indicator: str) -> Plot:
    """The median over seeds, in a band from the worst seed to the best."""
    series = []
    for index, ((search, rows), colour) in enumerate(
        zip(over_seeds(coverage, indicator).groupby("search", sort=False), cycle(PALETTE))
    ):
        rows = rows.iloc[np.unique(np.geomspace(1, len(rows), 300).round().astype(int) - 1)]
        band = (rows["least"].to_numpy(), rows["most"].to_numpy()) if rows["seeds"].max() > 1 else None
        x, y = rows["evaluations"].to_numpy(), rows["median"].to_numpy()
        series.append(Series(str(search), x, y, "line", colour, band=band, dash=index // len(PALETTE)))
    return Plot(indicator, Axis("evaluations", log=True), Axis(f"{indicator} of the best found (%)", 0.01), series)
