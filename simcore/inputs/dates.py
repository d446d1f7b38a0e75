"""The site's clock. A date and time without a zone is taken as it stands, and counted in seconds since 1970."""

from datetime import UTC, datetime, timedelta

HOUR = 3600.0
DAY = 24 * HOUR
WEEK_HOURS = 168
MONDAY = 4 * DAY  # the first of 1970

_LATEST = 2e11  # some 6,000 years on, and still within what `datetime` holds


def as_date(time: float, origin: float | None) -> str | None:
    """The date and time that is `time` after `origin`, or None if there is no such date."""
    if origin is None or not 0 <= origin + time < _LATEST:
        return None
    return (datetime(1970, 1, 1) + timedelta(seconds=origin + time)).isoformat(" ", "seconds")


def seconds_since_1970(text: str) -> float:
    """Raises ValueError unless `text` is an ISO date and time."""
    stamp = datetime.fromisoformat(text)
    return (stamp if stamp.tzinfo else stamp.replace(tzinfo=UTC)).timestamp()
