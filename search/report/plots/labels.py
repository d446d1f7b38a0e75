"""Where to put the labels of points, so that they do not cover each other."""

from typing import Literal

import numpy as np

from search.report.plots.shapes import Label, Plot

_WIDTH, _HEIGHT = 300, 300  # pixels, roughly, of the area drawn in on a phone
_LETTER, _LINE = 7, 15
_MOST_LETTERS = 28


def place_labels(plot: Plot) -> list[Label]:
    """Each label leans towards the middle, and takes the nearest free line above or below its point."""
    labels = list(plot.notes)
    taken: list[tuple[float, float, float]] = []
    for series in plot.series:
        for text, x, y in zip(series.labels, plot.x.place(series.x), plot.y.place(series.y)):
            if not np.isfinite([x, y]).all():
                continue
            text = text if len(text) <= _MOST_LETTERS else text[: _MOST_LETTERS - 1] + "…"
            across, up = _WIDTH * _share(plot, "x", x), _HEIGHT * _share(plot, "y", y)
            width, leans_right = _LETTER * len(text), across <= _WIDTH / 2
            left = across if leans_right else across - width
            rises = [
                side * lines * _LINE
                for lines in range(1, 6)
                for side in ((1, -1) if series.style == "baseline" else (-1, 1))
            ]
            free = (
                r
                for r in rises
                if not any(a < left + width and left < b and abs(at - up - r) < _LINE for a, b, at in taken)
            )
            rise = next(free, rises[0])
            taken.append((left, left + width, up + rise))
            labels.append(
                Label(text=text, x=x, y=y, anchor="left" if leans_right else "right", rise=rise, colour=series.colour)
            )
    return labels


def _share(plot: Plot, which: Literal["x", "y"], value: float) -> float:
    placed = np.append(plot.placed(which), value)
    placed = np.log(placed) if getattr(plot, which).log else placed
    return float((placed[-1] - placed.min()) / (np.ptp(placed) or 1))
