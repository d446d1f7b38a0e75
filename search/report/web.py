"""Plots as Plotly figures."""

import html
from typing import Any

import numpy as np

from search.report.plots import INK, Axis, Plot, Series

_MARKERS: dict[str, dict[str, Any]] = {
    "cloud": {"size": 4, "opacity": 0.55},
    "frontier": {"size": 7},
    "notable": {"size": 14, "symbol": "circle-open", "line": {"width": 2.5}},
    "baseline": {"size": 10, "symbol": "diamond"},
    "profile": {"size": 6},
}
_DASHES = ("solid", "dash", "dot")


def as_text(name: str) -> str:
    """Plotly reads tags and templates in names, so these are escaped."""
    return html.escape(name, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def figure(plot: Plot) -> dict[str, Any]:
    traces = [trace for series in plot.series for trace in _traces(plot, series)]
    layout = {
        "xaxis": _axis(plot.x, plot.placed("x")),
        "yaxis": _axis(plot.y, plot.placed("y")),
        "annotations": [note for series in plot.series for note in _labels(plot, series)],
        "legend": {"orientation": "h", "yanchor": "bottom", "y": 1.02, "x": 0},
        "showlegend": True,
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "font": {"family": "system-ui, sans-serif", "color": INK, "size": 13},
        "hovermode": "closest",
    }
    return {"data": traces, "layout": layout}


def _short(values: np.ndarray) -> list[float]:
    return [float(f"{value:.5g}") for value in values]


def _traces(plot: Plot, series: Series) -> list[dict[str, Any]]:
    x, name = _short(plot.x.place(series.x)), as_text(series.name)
    trace: dict[str, Any] = {
        "type": "scatter",
        "name": name,
        "legendgroup": name,
        "x": x,
        "y": _short(plot.y.place(series.y)),
    }
    trace["mode"] = {"line": "lines", "profile": "lines+markers"}.get(series.style, "markers")
    trace["line"] = {"color": series.colour, "width": 2, "dash": _DASHES[series.dash % len(_DASHES)]}
    trace["marker"] = {"color": series.colour, **_MARKERS.get(series.style, {})}
    if series.style == "cloud":
        trace["hoverinfo"] = "skip"
    else:
        true = zip(series.x / plot.x.divisor, series.y / plot.y.divisor)
        trace["hovertext"] = [f"{across:,.4g}, {up:,.4g}" for across, up in true]
        trace["hoverinfo"] = "text+name"
    if series.rows:
        trace["customdata"] = [int(row) for row in series.rows]
    if series.band is None:
        return [trace]
    low, high = (_short(plot.y.place(edge)) for edge in series.band)
    band = {
        "type": "scatter",
        "x": x + x[::-1],
        "y": high + low[::-1],
        "fill": "toself",
        "mode": "none",
        "opacity": 0.13,
    }
    return [band | {"fillcolor": series.colour, "legendgroup": name, "showlegend": False, "hoverinfo": "skip"}, trace]


def _labels(plot: Plot, series: Series) -> list[dict[str, Any]]:
    """Baselines are labelled above and notable points below, each leaning towards the middle."""
    notes, middle = [], _on_axis(plot.x, np.array([plot.placed("x").min(), plot.placed("x").max()])).mean()
    places = zip(_on_axis(plot.x, plot.x.place(series.x)), _on_axis(plot.y, plot.y.place(series.y)))
    for label, (x, y) in zip(series.labels, places):
        notes.append(
            {
                **{
                    "x": x,
                    "y": y,
                    "text": as_text(label[:40]),
                    "showarrow": False,
                    "xanchor": "left" if x <= middle else "right",
                },
                **{"yshift": 15 if series.style == "baseline" else -17, "font": {"color": series.colour, "size": 12}},
                "bgcolor": "rgba(255,255,255,0.7)",
            }
        )
    return notes


def _on_axis(axis: Axis, placed: np.ndarray) -> np.ndarray:
    return np.log10(placed) if axis.log else placed


def _axis(axis: Axis, placed: np.ndarray) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "title": {"text": as_text(axis.title)},
        "automargin": True,
        "gridcolor": "#e8ecf1",
        "zeroline": False,
    }
    if axis.categories:
        return settings | {
            "tickvals": list(range(len(axis.categories))),
            "ticktext": list(map(as_text, axis.categories)),
        }
    if axis.log and len(placed):
        values, labels = axis.ticks(placed)
        return settings | {"type": "log", "tickvals": values, "ticktext": labels}
    return settings
