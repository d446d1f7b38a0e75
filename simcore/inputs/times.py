"""Parsing and formatting dates and durations, as people and Slurm write them."""

import math
import re
from datetime import UTC, datetime, timedelta

from simcore.inputs.errors import InputError, shown

# Dates and times on the site's clock, in seconds since 1970. A time without a zone is treated as UTC.

HOUR = 3600.0
DAY = 24 * HOUR
WEEK_HOURS = 168
MONDAY = 4 * DAY  # the first Monday of 1970

_LATEST = 2e11  # some 6,000 years on, and still within what `datetime` holds


def as_date(time: float, origin: float | None) -> str | None:
    """Format the moment `time` seconds after `origin`, or return None if it is not a valid date."""
    if origin is None or not 0 <= origin + time < _LATEST:
        return None
    return (datetime(1970, 1, 1) + timedelta(seconds=origin + time)).isoformat(" ", "seconds")


def seconds_since_1970(text: str) -> float:
    """Parse an ISO date and time into seconds since 1970. Raise ValueError for any other text."""
    stamp = datetime.fromisoformat(text)
    return (stamp if stamp.tzinfo else stamp.replace(tzinfo=UTC)).timestamp()


NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")

_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_WITH_UNIT = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*(s|min|m|h|d|w|)", re.ASCII)
_CLOCK = re.compile(r"(?:(\d{1,9})(?:-| days?,? ))?(?:(\d{1,9}):)?(\d{1,9}):(\d\d(?:\.\d+)?)", re.ASCII)


def clock_seconds(text: str) -> float | None:
    """Parse `[D-][HH:]MM:SS` into seconds, or return None if `text` has another form."""
    match = _CLOCK.fullmatch(text)
    if match is None:
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def parse_duration(text: str) -> float:
    """Parse a duration such as `3600`, `90m`, `4h`, `7d`, `12:00:00` or `1-12:00:00` into seconds."""
    plain = text.strip().lower()
    if match := _WITH_UNIT.fullmatch(plain):
        return float(match[1]) * _UNITS[match[2]]
    if plain.count(":") == 2 and (seconds := clock_seconds(plain)) is not None:
        return seconds
    raise InputError(f"{shown(text)} is not a duration; write seconds, or 90m, 4h, 7d or 1-12:00:00")


def unit_of_duration(seconds: float) -> tuple[str, float]:
    """Choose the unit in which to write a duration, and give its length in seconds: 5400 gives ("h", 3600)."""
    units = (("d", 86400.0, 2), ("h", 3600.0, 1), ("min", 60.0, 2))
    return next(((unit, length) for unit, length, least in units if abs(seconds) >= least * length), ("s", 1.0))


def format_duration(seconds: float) -> str:
    """Format a duration to three significant figures in a suitable unit: 5400 gives "1.5 h"."""
    if not math.isfinite(seconds):
        return "-"
    unit, length = unit_of_duration(seconds)
    count = seconds / length
    return f"{count:.3g} {unit}" if abs(count) < 999 else f"{count:,.0f} {unit}"
