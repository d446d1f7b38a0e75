"""Cutting a period into steps, and writing its times and hours, for every family's `why` and `health`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simcore.inputs.times import DAY, HOUR, as_date

_MOST_STEPS = 48
_STEPS = (600, 1800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 7 * DAY, 28 * DAY, 364 * DAY)


def steps_over(begin: int, end: int) -> np.ndarray:
    """Cut a period into at most 48 steps of a round length. Return the times between them, and both its ends."""
    step = int(next((step for step in _STEPS if end - begin <= step * _MOST_STEPS), _STEPS[-1]))
    return np.r_[np.arange(begin, end, step), end]


def waiting_over_time(seconds: np.ndarray, causes: Sequence[str]) -> dict[str, Any]:
    """Summarise job-seconds, by step and cause, as the hours that `health` gives."""
    hours = seconds / HOUR
    return {
        "hours": float(hours.sum()),
        "causes": dict(zip(causes, hours.sum(axis=0).tolist())),
        "over_time": {cause: steps.tolist() for cause, steps in zip(causes, hours.T) if steps.any()},
    }


def iso_time(time: float) -> str | None:
    """Write seconds since 1970 as in "2025-03-01T14:30:00", or return None if that is no valid date."""
    return (date := as_date(float(time), 0)) and date.replace(" ", "T")


def format_hours(seconds: float) -> str:
    """Write seconds as a number of hours with no unit, as in "0.25" or "1,200"."""
    return f"{seconds / HOUR:,.0f}" if seconds >= 10 * HOUR else f"{seconds / HOUR:.2g}"
