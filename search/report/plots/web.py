"""Plots as Plotly figures."""

import html
from typing import Any

import numpy as np

from search.report.plots.gallery import INK
from search.report.plots.labels import on_a_phone, place_labels
from search.report.plots.shapes import Axis, Label, Plot, Series, wrapped

_MARKERS: dict[str, dict[str, Any]] = {
    "cloud": {"size": 4, "opacity": 0.55},
    "crosses": {"size": 4, "symbol": "x", "opacity": 0.55},
    "frontier": {"size": 8},
    "notable": {"size": 14, "symbol": "circle-open", "line": {"width": 2.5}},
    "baseline": {"size": 10, "symbol": "diamond"},
    "profile": {"size": 7},
    "strand": {"size": 5},
}
_DASHES = {"solid": "none", "dash": "7 4", "dot": "2 3"}  # with the like in SVG
_SYMBOLS = {
    "circle": "●",
    "square": "■",
    "triangle-up": "▲",
    "diamond": "◆",
    "triangle-down": "▼",
    "cross": "✚",
    "x": "✖",
}


def as_text(name: str) -> str:
    """Escape a name, since Plotly would read tags and templates in it."""
    return html.escape(name, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def panel(plot: Plot) -> dict[str, Any]:
    """Describe what the page shows around a plot. The legend is text, which wraps and prints better than Plotly's."""
    legend = []
    for series in plot.series:
        look = _look(series)
        dash = _DASHES[look["line"]["dash"]] if "lines" in look["mode"] else None
        mark = "·" if series.style == "cloud" else _SYMBOLS.get(look["marker"]["symbol"], "○")
        legend.append({"name": series.name, "colour": series.colour, "mark": mark, "dash": dash})
    can_choose = any(series.rows for series in plot.series)
    about = plot.caption or f"{plot.y.title} against {plot.x.title}"
    words = {"name": plot.name, "heading": plot.heading, "caption": plot.caption, "about": about}
    return words | {"legend": legend, "can_choose": can_choose}


def figure(plot: Plot) -> dict[str, Any]:
    traces = [trace for series in plot.series for trace in _traces(plot, series)]
    layout = {
        "xaxis": _axis(plot.x, plot.placed("x"), 0.03),
        "yaxis": _axis(plot.y, plot.placed("y"), 0.35),
        "annotations": [_annotation(plot, label) for label in (*plot.notes, *place_labels(plot, on_a_phone(plot)))],
        "showlegend": False,
        "margin": {"l": 10, "r": 16, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "color": INK, "size": 12},
        "hovermode": "closest",
        "dragmode": False,
    }
    return {"data": traces, "layout": layout}


def _look(series: Series) -> dict[str, Any]:
    symbol, dash = (list(kinds)[series.dash % len(kinds)] for kinds in (_SYMBOLS, _DASHES))
    return {
        "mode": "lines+markers" if series.style in ("line", "profile", "strand") else "markers",
        "line": {"color": series.colour, "width": 2, "dash": dash},
        "marker": {
            "color": series.colour,
            "symbol": symbol,
            **_MARKERS.get(series.style, {"size": 8, "maxdisplayed": 7}),
        },
    }


def _short(values: np.ndarray) -> list[float]:
    return [float(f"{value:.5g}") for value in values]


def _traces(plot: Plot, series: Series) -> list[dict[str, Any]]:
    x, name = _short(plot.x.place(series.x)), "<br>".join(map(as_text, wrapped(series.name)))
    trace: dict[str, Any] = {"type": "scatter", "name": name, "x": x, "y": _short(plot.y.place(series.y))}
    trace |= _look(series)
    if series.style == "strand":
        trace["line"]["width"], trace["opacity"], trace["hoverinfo"] = 1, 0.35, "name"
    elif plot.y.is_hidden:
        trace["hoverinfo"] = "name"
    elif series.style in ("cloud", "crosses"):
        trace["hoverinfo"] = "skip"
    else:
        true = zip(series.x / plot.x.divisor, series.y / plot.y.divisor)
        trace["hovertext"] = [f"{up:,.4g}" if plot.x.categories else f"{across:,.4g}, {up:,.4g}" for across, up in true]
        trace["hoverinfo"] = "text+name"
    for key, axis, errors in zip(("error_x", "error_y"), (plot.x, plot.y), series.errors or ()):
        trace[key] = {"array": _short(errors / axis.divisor), "color": series.colour, "thickness": 1, "width": 0}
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
    return [band | {"fillcolor": series.colour, "hoverinfo": "skip"}, trace]


def _annotation(plot: Plot, label: Label) -> dict[str, Any]:
    place = {
        "x": _on_axis(plot.x, label.x),
        "y": _on_axis(plot.y, label.y),
        "xanchor": label.anchor,
    }
    look: dict[str, Any] = {"font": {"color": label.colour, "size": 12}, "bgcolor": "rgba(255,255,255,0.75)"}
    if label.has_leader:
        look |= {"ax": label.shift, "ay": -label.rise, "arrowhead": 0, "arrowwidth": 0.6, "arrowcolor": label.colour}
    else:
        look |= {"showarrow": False, "xshift": label.shift, "yshift": label.rise}
    return {"text": as_text(label.text), **place, **look}


def _on_axis(axis: Axis, placed: float) -> float:
    return float(np.log10(placed)) if axis.log else placed


def _axis(axis: Axis, placed: np.ndarray, margin: float) -> dict[str, Any]:
    if axis.is_hidden:
        return {"visible": False, "range": [placed.min() - margin, placed.max() + margin]}
    title = {"text": "<br>".join(map(as_text, wrapped(axis.title, 42))), "standoff": 8}
    settings = {"title": title, "automargin": True, "gridcolor": "#e8ecf1", "zeroline": False}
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
