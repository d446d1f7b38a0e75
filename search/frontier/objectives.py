"""Metrics as objectives: on their own scales, with less always better."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import moocore
import numpy as np

from simcore.inputs.times import format_duration
from simcore.metrics.measures import Metric

_ROUNDING = 1e-12


@dataclass(frozen=True)
class MetricInfo:
    """All that a stored run needs to know about a metric."""

    name: str
    unit: str
    log_scale: bool
    more_is_better: bool

    @classmethod
    def of(cls, metric: Metric) -> "MetricInfo":
        quantity = metric.quantity
        return cls(metric.name, quantity.unit, quantity.log_scale, quantity.more_is_better)

    @property
    def is_own(self) -> bool:
        """Tell whether this is a user's own metric, whose origin and magnitude may be anything."""
        return not (self.unit or self.log_scale)

    def is_same(self, value: Any, other: float) -> Any:
        return value == other if self.is_own else np.isclose(value, other, rtol=5e-4, atol=1e-9)

    def show(self, value: float | None) -> str:
        if value is None or not math.isfinite(value):
            return "-"
        if self.unit == "s":
            return format_duration(value)
        if self.unit == "fraction":
            return f"{value:.1%}"
        if self.is_own:
            return f"{value:,.9g}" if abs(value) >= 1e4 else f"{value:.5g}"
        number = f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}" if abs(value) >= 1e-6 else "0"
        return number + {"": "", "%": "%"}.get(self.unit, f" {self.unit}")


def with_error(metric: MetricInfo, value: float, error: float) -> str:
    """Write a value with its error, as in "3.14 ± 0.23", where the error's two digits decide those of the value."""
    if not 1e-12 * abs(value) < error < math.inf:
        return metric.show(value)
    decimals = 1 - math.floor(math.log10(error))
    return " ± ".join(f"{round(number, decimals):,.{max(decimals, 0)}f}" for number in (value, error))


class Objectives:
    def __init__(self, metrics: Sequence[MetricInfo]) -> None:
        self.metrics = list(metrics)
        self.names = [metric.name for metric in metrics]
        self.width = max(len(metrics), 2)
        self._log = np.array([metric.log_scale for metric in metrics])
        self._is_own = np.array([metric.is_own for metric in metrics])
        self._sign = np.array([-1.0 if metric.more_is_better else 1.0 for metric in metrics])

    def signed(self, values: np.ndarray) -> np.ndarray:
        """Flip the sign of objectives that are maximised.

        A lone objective is repeated, since the libraries need two.
        """
        return np.broadcast_to(values * self._sign, (len(values), self.width)).copy()

    def costs(self, values: np.ndarray) -> np.ndarray:
        """Return `signed` values, after `log1p` on the metrics with a logarithmic scale (mirrored below 0)."""
        values = np.where((np.abs(values) <= _ROUNDING) & ~self._is_own, 0.0, values)  # a user's metric may be so small
        sign = np.where(values < -1e-9, -1.0, values > 0)  # a rounding error is no negative value
        return self.signed(np.where(self._log, sign * np.log1p(np.abs(values)), values))

    def fallback_ranges(self, costs: np.ndarray) -> np.ndarray:
        """Return the range to give each objective if it does not vary along a frontier.

        That is 1 for a built-in metric. A user's may have any unit, so it is how far the median of `costs` is above
        the least.
        """
        typical = np.median(costs, axis=0) - costs.min(axis=0) if len(costs) else np.zeros(self.width)
        return np.where(self._is_own & (typical > 0), typical, 1.0)


def nondominated(costs: np.ndarray) -> np.ndarray:
    """Return the indices of the rows that no other beats, keeping the first of equal rows. All must be finite."""
    if len(costs) == 0:
        return np.empty(0, int)
    best = np.flatnonzero(moocore.is_nondominated(costs, keep_weakly=True))
    best = best[np.lexsort(costs[best].T)]  # equal rows become neighbours, and keep their order
    rows, is_first = costs[best], np.ones(len(best), bool)
    is_first[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    return np.sort(best[is_first])


def ideal_and_range(reference: np.ndarray, otherwise: np.ndarray | float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Return a frontier's ideal point and its range. An objective that does not vary gets the range `otherwise`."""
    ideal = reference.min(axis=0)
    span = reference.max(axis=0) - ideal
    return ideal, np.where(span > _ROUNDING * np.abs(ideal), span, otherwise)
