"""Plots as Plotly figures."""

import html
from typing import Any

import numpy as np

from search.report.labels import Label, place_labels
from search.report.plots import INK
from search.report.shapes import Axis, Plot, Series, wrapped

_MARKERS: dict[str, dict[str, Any]] = {
    "cloud": {"size": 4, "opacity": 0.55},
    "frontier": {"size": 7},
    "notable": {"size": 14, "symbol": "circle-open", "line": {"width": 2.5}},
    "baseline": {"size": 10, "symbol": "diamond"},
    "profile": {"size": 7},
    "strand": {"size": 5},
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
        "annotations": [_annotation(plot, label) for label in place_labels(plot)],
        "legend": {"orientation": "h", "yanchor": "bottom", "y": 1.02, "x": 0, "tracegroupgap": 0},
        "showlegend": True,
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "font": {"family": "system-ui, sans-serif", "color": INK, "size": 13},
        "hovermode": "closest",
    }
    return {"data": traces, "layout": layout}


def _short(values: np.ndarray) -> list[float]:
    return [float(f"{value:.5g}") for value in values]


def _traces(plot: Plot, series: Series) -> list[dict[str, Any]]:
    x, name = _short(plot.x.place(series.x)), "<br>".join(map(as_text, wrapped(series.name)))
    trace: dict[str, Any] = {
        "type": "scatter",
        "name": name,
        "legendgroup": name,
        "x": x,
        "y": _short(plot.y.place(series.y)),
    }
    trace["mode"] = {"line": "lines", "profile": "lines+markers", "strand": "lines+markers"}.get(
        series.style, "markers"
    )
    trace["line"] = {"color": series.colour, "width": 2, "dash": _DASHES[series.dash % len(_DASHES)]}
    trace["marker"] = {"color": series.colour, **_MARKERS.get(series.style, {})}
    if series.style == "strand":
        trace["line"]["width"], trace["opacity"], trace["hoverinfo"] = 1, 0.35, "name"
    elif plot.y.categories:
        trace["hoverinfo"] = "name"
    elif series.style == "cloud":
        trace["hoverinfo"] = "skip"
    else:
        true = zip(series.x / plot.x.divisor, series.y / plot.y.divisor)
        trace["hovertext"] = [f"{up:,.4g}" if plot.x.categories else f"{across:,.4g}, {up:,.4g}" for across, up in true]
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


def _annotation(plot: Plot, label: Label) -> dict[str, Any]:
    place = {
        "x": _on_axis(plot.x, label.x),
        "y": _on_axis(plot.y, label.y),
        "xanchor": label.anchor,
        "yshift": label.rise,
    }
    look = {"showarrow": False, "font": {"color": label.colour, "size": 12}}
    return {"text": as_text(label.text), **place, **look}


def _on_axis(axis: Axis, placed: float) -> float:
    return float(np.log10(placed)) if axis.log else placed


def _axis(axis: Axis, placed: np.ndarray) -> dict[str, Any]:
    settings = {"title": {"text": as_text(axis.title)}, "automargin": True, "gridcolor": "#e8ecf1", "zeroline": False}
    settings["type"] = "log" if axis.log else "linear"
    if ticks := axis.ticks(placed):
        settings |= {
            "tickvals": ticks[0],
            "ticktext": [as_text(label).replace(" to ", " to<br>") for label in ticks[1]],
        }
    if len(axis.categories) > 2:
        # Plotly hides a label that runs off the edge, as the last one does if it leans or lacks room.
        settings |= {"range": [-0.5, len(axis.categories) - 0.5], "autotickangles": [0, -90]}
    return settings
