"""Two ways to run the same jobs, in sentences and tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from search.frontier.objectives import MetricInfo
from search.report.wording import listed
from search.studies.intervals import CONFIDENCE
from search.studies.paired import worst_hit
from simcore.inputs.counting import counted
from simcore.inputs.durations import format_duration

Row = Mapping[str, Any]

_MOST_GROUPS = 4  # that lose, and as many that gain, of each kind
_KINDS = {"qos": "QOS", "size": "jobs of size"}


def percent(change: float | None) -> str:
    if change is None:
        return "-"
    return f"x{1 + change:,.1f}" if change >= 2 else f"{change:+.{1 if 0 < abs(change) < 0.095 else 0}%}"


def span(ends: Sequence[float] | None) -> str:
    return " to ".join(map(percent, ends)) if ends else "-"


def shown(difference: Row, which: str) -> str:
    return MetricInfo("", difference["unit"], log_scale=False, more_is_better=False).show(difference[which])


def move(name: str, difference: Row) -> str:
    """As in "wait.avg from 5 min to 4 min (-20%)"."""
    relative = "" if difference["change"] is None else f" ({percent(difference['change'])})"
    return f"{name} from {shown(difference, 'before')} to {shown(difference, 'after')}{relative}"


def differences_table(differences: Mapping[str, Row], title: Callable[[str], str] = str) -> list[list[str]]:
    rows = [["metric", "before", "after", "change", f"{CONFIDENCE:.0%} interval", "verdict"]]
    for name, one in differences.items():
        interval = span(one["interval"] if one["before"] else None)
        rows.append(
            [title(name), shown(one, "before"), shown(one, "after"), percent(one["change"]), interval, one["verdict"]]
        )
    return rows


def method(found: Row) -> str:
    return (
        f"Each figure is the mean of {counted(found['replays'], 'replay[s]')} with arrivals shaken by a few seconds, "
        f"over {counted(found['jobs'], 'job[s]')}. An interval allows for that chance and for which jobs came, "
        "but not for the model."
    )


def change_in_words(change: Row) -> str:
    return f"{change['key']} from {change['before'] or 'unset'} to {change['after'] or 'unset'}"


def changes_in_words(changes: Iterable[Row]) -> str:
    return listed(list(map(change_in_words, changes)))


def _named(row: Row) -> str:
    return f"{_KINDS.get(row['by'], row['by'])} {row['group']}"


def worst_hit_in_words(rows: Iterable[Row]) -> str:
    worst = [
        f"{_named(row)} ({counted(row['jobs'], 'job[s]')}), "
        f"from {format_duration(row['before'])} to {format_duration(row['after'])}"
        for row in worst_hit(rows)
    ]
    return f"The mean wait rises most for {'; '.join(worst)}." if worst else "No group's mean wait rises beyond chance."


def most_moved(rows: Sequence[Row]) -> Iterator[Row | int]:
    """For each kind of group: the worst hit, how many are left out, and the best served. A lone group says nothing."""
    for by in dict.fromkeys(row["by"] for row in rows):
        own = sorted((row for row in rows if row["by"] == by), key=lambda row: row["before"] - row["after"])
        if len(own) > 2 * _MOST_GROUPS:
            yield from own[:_MOST_GROUPS]
            yield len(own) - 2 * _MOST_GROUPS
            yield from own[-_MOST_GROUPS:]
        elif len(own) > 1:
            yield from own


def who_pays_table(rows: Sequence[Row]) -> list[list[str]]:
    table = [["mean wait of", "jobs", "before", "after", "change", "by chance"]]
    for row in most_moved(rows):
        if isinstance(row, int):
            table.append([f"({row:,} more between)", "", "", "", "", ""])
        else:
            change = percent(row["after"] / row["before"] - 1 if row["before"] else None)
            waits = (format_duration(row[which]) for which in ("before", "after"))
            table.append([_named(row), f"{row['jobs']:,}", *waits, change, f"±{format_duration(2 * row['noise'])}"])
    return table
