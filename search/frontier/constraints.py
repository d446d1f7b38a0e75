"""Limits on metrics: `pred_error.p99 <= 100`, `wait.max <= 12h`, `jct.max <= 1.1 * fifo`."""

import math
import operator
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from simcore.inputs.durations import NUMBER, parse_duration
from simcore.inputs.errors import InputError, shown, unknown

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_CONSTRAINT = re.compile(r"\s*([\w.@-]+(?::[^\s<>]+)?)\s*(<=|>=|<|>)\s*(\S.*)", re.DOTALL)
_FORMS = "write METRIC <= NUMBER or METRIC <= FACTOR * BASELINE, as in 'jct.max <= 1.1 * fifo'"


@dataclass(frozen=True)
class Constraint:
    metric: str
    comparison: str
    limit: float  # or the factor on `baseline`
    baseline: str | None = None
    is_duration: bool = False

    def against(self, baselines: Mapping[str, Mapping[str, float]]) -> "Constraint":
        """The same constraint with an absolute limit."""
        if self.baseline is None:
            return self
        value = baselines[self.baseline][self.metric]
        if not math.isfinite(value):
            raise InputError(f"a constraint is relative to {shown(self.baseline)}, which failed; use another baseline")
        return replace(self, limit=self.limit * value, baseline=None)

    def holds(self, values: Any) -> Any:
        return _COMPARISONS[self.comparison](values, self.limit)

    def violation(self, value: float) -> float:
        """0 if the constraint holds, else by how much it is missed, as a share of the limit."""
        return 0.0 if self.holds(value) else max(abs(value - self.limit) / (abs(self.limit) or 1.0), 1e-12)

    def check_unit(self, unit: str) -> None:
        if self.is_duration and unit != "s":
            raise InputError(f"{self.metric} is not a time; give its limit as a plain number")
        if unit == "fraction" and self.baseline is None and self.limit > 1:
            raise InputError(f"{self.metric} is a fraction; write {self.limit:g}% as {self.limit / 100:g}")


def parse_constraint(text: str, baselines: Collection[str]) -> Constraint:
    match = _CONSTRAINT.fullmatch(text) if len(text) <= 500 else None
    if match is None:
        raise InputError(f"{shown(text)} is not a constraint; {_FORMS}")
    metric, comparison, bound = match[1], match[2], match[3].strip()
    if NUMBER.fullmatch(bound):
        return Constraint(metric, comparison, _finite(bound))
    if bound in baselines:
        return Constraint(metric, comparison, 1.0, bound)
    left, times, right = (part.strip() for part in bound.partition("*"))
    if times and (NUMBER.fullmatch(left) or NUMBER.fullmatch(right)):
        factor, label = (left, right) if NUMBER.fullmatch(left) else (right, left)
        if label not in baselines:
            raise InputError(f"{shown(text)}: {unknown('baseline', label, baselines)}")
        return Constraint(metric, comparison, _finite(factor), label)
    if not bound[0].isdigit():
        raise InputError(f"{shown(text)}: {unknown('baseline', bound, baselines)}")
    try:
        return Constraint(metric, comparison, _finite(parse_duration(bound)), is_duration=True)
    except InputError:
        raise InputError(f"{shown(text)} has a limit that cannot be read; {_FORMS}") from None


def _finite(number: str | float) -> float:
    if not math.isfinite(float(number)):
        raise InputError(f"{shown(number)} is too large for a limit")
    return float(number)
