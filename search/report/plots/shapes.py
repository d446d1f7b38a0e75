"""Plots as data, so that the page and the figures for papers agree."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from search.frontier.objectives import MetricInfo
from simcore.inputs.errors import InputError, unknown
from simcore.inputs.models import Model, Number

_TIME_UNITS = (("days", 86400.0), ("hours", 3600.0), ("minutes", 60.0), ("seconds", 1.0))


def wrapped(name: str, width: int = 36) -> list[str]:
    """Wrap a name into the lines of a legend or a label."""
    return textwrap.wrap(name, width, max_lines=3, placeholder=" …") or [name]


@dataclass(frozen=True)
class Axis:
    """One axis of a plot. A `log` axis shows log(value + `offset`), so that zero has a place."""

    title: str
    divisor: float = 1.0
    log: bool = False
    offset: float = 0.0
    categories: tuple[str, ...] = ()
    unit: str = ""
    is_hidden: bool = False

    def place(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values, float) / self.divisor + self.offset

    def ticks(self, placed: np.ndarray) -> tuple[list[float], list[str]] | None:
        """Return the places and labels of categories, or of round values on a log axis.

        None lets the library choose.
        """
        if self.categories:
            return list(map(float, range(len(self.categories)))), list(self.categories)
        if not (self.log and len(placed)):
            return None
        low, high = placed.min() - self.offset, placed.max() - self.offset
        least = max(low, 2 * self.offset) / 1.3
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
    style: Literal["cloud", "crosses", "frontier", "notable", "baseline", "line", "strand", "profile"]
    colour: str
    labels: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()  # for points that can be chosen, their places among those offered
    band: tuple[np.ndarray, np.ndarray] | None = None
    dash: int = 0  # lines differ by this too, and not by colour alone
    errors: tuple[np.ndarray, np.ndarray] | None = None  # half the lengths of error bars, across and up


class Label(NamedTuple):
    text: str
    x: float
    y: float
    anchor: Literal["left", "center", "right"]
    rise: float  # pixels, or on paper points, from the point up to the label's middle
    colour: str
    shift: float = 0.0  # likewise, to the right
    has_leader: bool = False  # whether a line joins it to its point


@dataclass(frozen=True)
class Plot:
    name: str
    x: Axis
    y: Axis
    series: list[Series]
    notes: tuple[Label, ...] = ()
    caption: str = ""
    data: pd.DataFrame | None = None  # if what is drawn is not the values themselves
    heading: str = ""  # which a page puts above it

    def table(self) -> pd.DataFrame:
        """Return the plotted values as a table, in the units of the axes.

        The index has the place of each point that can be chosen, and -1 for any other.
        """
        if self.data is not None:
            return self.data
        parts = []
        for one in self.series:
            x = np.array(self.x.categories)[one.x.astype(int)] if self.x.categories else one.x / self.x.divisor
            columns = {"series": one.labels or one.name, self.x.title: x, self.y.title: one.y / self.y.divisor}
            band = dict(zip(("worst seed", "best seed"), (edge / self.y.divisor for edge in one.band or ())))
            errors = {
                f"{axis.title}: error": own / axis.divisor for axis, own in zip((self.x, self.y), one.errors or ())
            }
            parts.append(pd.DataFrame(columns | band | errors, index=one.rows or [-1] * len(x)))
        return pd.concat(parts)

    def placed(self, which: Literal["x", "y"]) -> np.ndarray:
        values = getattr(self, which).place(np.concatenate([getattr(series, which) for series in self.series]))
        return values[np.isfinite(values)]


def axis_for(metric: MetricInfo, values: np.ndarray, name: str = "") -> Axis:
    """Make an axis in a unit that suits the values, with a logarithmic scale if their span is wide."""
    values = values[np.isfinite(values)]
    positive = values[values > 1e-6]
    unit, divisor = {"fraction": ("%", 0.01)}.get(metric.unit, (metric.unit, 1.0))
    if metric.unit == "s" and len(positive):
        unit, divisor = next((u for u in _TIME_UNITS if np.median(positive) >= 2 * u[1]), _TIME_UNITS[-1])
    title = (
        (name or metric.name) + (f" ({unit})" if unit else "") + (", more is better" if metric.more_is_better else "")
    )
    if not (metric.log_scale and len(positive) and positive.max() > 8 * positive.min()):
        return Axis(title, divisor, unit=unit)
    if len(positive) == len(values) and positive.max() < 1e5 * positive.min():
        return Axis(title, divisor, unit=unit, log=True)
    least = max(np.percentile(positive, 10), positive.max() / 1e4)  # smaller values are drawn as next to zero
    return Axis(title, divisor, unit=unit, log=True, offset=10 ** np.floor(np.log10(least / divisor)))


def _as_size(given: Any) -> Any:
    """Split a size that is written as on the command line, such as `3.3x2.4`."""
    return given.lower().split("x") if isinstance(given, str) else given


Inches = Annotated[Number, Field(ge=1.5, le=40)]


class FigureOptions(Model):
    """How figures are to be drawn: their width and height, and the names of the series to keep."""

    size: Annotated[tuple[Inches, Inches] | None, BeforeValidator(_as_size)] = None
    series: Annotated[tuple[str, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one or ())] = ()


def narrowed(plots: list[Plot], names: Sequence[str]) -> list[Plot]:
    """Keep only the series and the baselines that are named. A plot that has none of a kind named keeps them all."""
    known = [name for plot in plots for one in plot.series for name in (one.name, *_baselines_of(one))]
    for name in names:
        if name not in known:
            raise InputError(unknown("series", name, dict.fromkeys(known)))
    return [replace(plot, series=list(_kept(plot.series, names))) for plot in plots]


def _baselines_of(series: Series) -> tuple[str, ...]:
    return series.labels if series.style == "baseline" else ()


def _kept(series: list[Series], names: Sequence[str]) -> Iterator[Series]:
    keeps_all = not any(one.name in names for one in series)
    for one in series:
        if rows := [row for row, label in enumerate(_baselines_of(one)) if label in names]:
            yield replace(one, x=one.x[rows], y=one.y[rows], labels=tuple(one.labels[row] for row in rows))
        elif keeps_all or one.name in names:
            yield one
