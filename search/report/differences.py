"""Describing how two values, or two ways to run the same jobs, compare, in sentences and tables."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from search.frontier.objectives import MetricInfo
from search.studies.paired import CONFIDENCE, Difference, GroupChange, worst_hit
from simcore.inputs.errors import counted
from simcore.inputs.times import format_duration
from simcore.model.family import SettingChange, Terms


def change(metric: MetricInfo, value: float, baseline: float) -> str:
    """Describe `value` against `baseline`, as in "12% lower". Return "" where a ratio would mean nothing."""
    is_own = metric.is_own
    if metric.is_same(value, baseline):
        return "no change"
    if (
        is_own
        and np.isfinite([value, baseline]).all()
        and (min(value, baseline) <= 0 or abs(value / baseline - 1) < 1e-3)
    ):
        return f"{abs(value - baseline):.3g} {'higher' if value > baseline else 'lower'}"
    if (abs(baseline) < 1e-9 and not is_own) or not np.isfinite([value, baseline]).all():
        return ""
    ratio, direction = value / baseline, "higher" if value > baseline else "lower"
    if metric.unit == "fraction":
        points = 100 * abs(value - baseline)
        return f"{points:.{1 if points >= 0.095 else 2}f} points {direction}"
    if 0 < ratio < 0.001:
        return "over 99.9% lower"
    if ratio >= 3:
        return f"{ratio:,.1f} times as high"
    return f"{abs(ratio - 1):.{1 if ratio < 0.015 or abs(ratio - 1) < 0.095 else 0}%} {direction}"


def gain(metric: MetricInfo, value: float, baseline: float) -> int:
    """Return 1 if `value` is better than `baseline`, -1 if it is worse, and 0 if they are as good as equal."""
    if change(metric, value, baseline) == "no change":
        return 0
    return 1 if (value > baseline) == metric.more_is_better else -1


def listed(items: list[str]) -> str:
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)


_MOST_GROUPS = 4  # that lose, and as many that gain, of each kind
_GROUPS = {"qos": "jobs of QOS {}", "user": "user {}'s jobs", "account": "account {}'s jobs", "partition": "jobs in {}"}
_GROUPS["team"] = "team {}'s jobs"
_SIZES = {"size": "jobs of {} of GPU time", "nodes": "jobs of {} nodes", "cpus": "jobs of {} CPUs"}


def percent(change: float | None) -> str:
    if change is None:
        return "-"
    if -1 < change < -0.985:  # which is not yet all of it
        return f"{max(change, -0.999):+.1%}"
    return f"x{1 + change:,.1f}" if change >= 2 else f"{change:+.{1 if 0 < abs(change) < 0.095 else 0}%}"


def span(ends: Sequence[float] | None) -> str:
    return " to ".join(map(percent, ends)) if ends else "-"


def _shown(found: Difference, value: float | None) -> str:
    return MetricInfo("", found.unit, log_scale=False, more_is_better=False).show(value)


def interval_text(found: Difference) -> str:
    """Write a difference's interval in percent, or in the metric's own unit where a percentage would say nothing."""
    if found.interval and found.before and found.before > 0 and 1e-3 <= max(map(abs, found.interval)) < 1e3:
        return span(found.interval)
    return " to ".join("+-"[end < 0] + _shown(found, abs(end)) for end in found.absolute_interval or ()) or "-"


def interval_in_words(found: Difference) -> str:
    """Word a difference's interval, as in "between 8% and 58% lower". Return "" if its ends look the same."""

    def worded(end: str) -> tuple[str, str]:
        return (f"{end[1:]} times", "as high") if end[0] == "x" else (end[1:], "lower" if end[0] == "-" else "higher")

    low, _, high = interval_text(found).partition(" to ")
    if not high or low == high:
        return ""
    first, second = map(worded, (high, low) if high[0] == "-" else (low, high))
    return f"between {first[0] if first[1] == second[1] else ' '.join(first)} and {' '.join(second)}"


def move(name: str, found: Difference) -> str:
    """Say how a metric moves, as in "wait.avg from 5 min to 4 min (-20%)"."""
    relative = "" if found.change is None else f" ({percent(found.change)})"
    return f"{name} from {_shown(found, found.before)} to {_shown(found, found.after)}{relative}"


def differences_table(differences: Mapping[str, Difference], title: Callable[[str], str] = str) -> list[list[str]]:
    rows = [["metric", "before", "after", "change", f"{CONFIDENCE:.0%} interval", "verdict"]]
    for name, one in differences.items():
        values = (_shown(one, value) for value in (one.before, one.after))
        rows.append([title(name), *values, percent(one.change), interval_text(one), one.verdict])
    return rows


def method(replays: int, jobs: int | None) -> str:
    """Say how the figures of a table of differences were measured. `jobs` is None for a user's own evaluator."""
    if jobs is None:
        return f"Each figure is the mean of {counted(replays, 'evaluation[s]')}; intervals are bootstrapped."
    if replays == 1:
        return f"Each figure is of one replay, over {counted(jobs, 'job[s]')}."
    return (
        f"Each figure is the mean of {replays} replays with arrival times slightly shaken, over "
        f"{counted(jobs, 'job[s]')}. Each interval is a bootstrap over consecutive blocks of those jobs. It allows for "
        "which jobs happened to come, but not for a fault of the model."
    )


def change_in_words(change: SettingChange) -> str:
    return f"{change['key']} from {change['before'] or 'unset'} to {change['after'] or 'unset'}"


def changes_in_words(changes: Iterable[SettingChange]) -> str:
    return listed(list(map(change_in_words, changes)))


def how_to_apply(folder: Path, terms: Terms) -> str:
    apply, rollback = (shlex.quote(str(folder / name)) for name in ("apply.sh", "rollback.sh"))
    return f"Wrote {folder}. {terms.how_to_apply.format(apply=apply, rollback=rollback)}"


def group_name(row: GroupChange, size_column: str = "") -> str:
    """Name a group of jobs, as in "account ml's jobs" or "jobs of 2 to 8 nodes"."""
    name = _GROUPS.get(row.by, _SIZES.get(size_column, "jobs of size {}")).format(row.group)
    return name.replace("of 1 nodes", "of 1 node").replace("of 1 CPUs", "of 1 CPU")


def worst_hit_in_words(rows: Iterable[GroupChange]) -> str:
    worst = [
        f"{group_name(row)} ({row.jobs:,}), from {format_duration(row.before)} to {format_duration(row.after)}"
        for row in worst_hit(rows)
    ]
    return f"The mean wait rises most for {'; '.join(worst)}." if worst else "No group's mean wait rises beyond chance."


def _most_moved(rows: Sequence[GroupChange]) -> Iterator[GroupChange]:
    """Give, for each kind of group that has more than one, those that are hit hardest and then those best served."""
    for by in dict.fromkeys(row.by for row in rows):
        own = sorted((row for row in rows if row.by == by), key=lambda row: row.before - row.after)
        if len(own) > 1:
            yield from own[:_MOST_GROUPS] + own[_MOST_GROUPS:][-_MOST_GROUPS:]


def who_pays_table(rows: Sequence[GroupChange], felt: str = "Mean wait", size_column: str = "") -> list[list[str]]:
    table = [[f"{felt} of", "Jobs", "Before", "After", "Change"]]
    for row in _most_moved(rows):
        rise = row.after - row.before
        moved = f"{'▲' if rise > 0 else '▼'} {format_duration(abs(rise))} {'longer' if rise > 0 else 'shorter'}"
        waits = map(format_duration, (row.before, row.after))
        table.append(
            [group_name(row, size_column), f"{row.jobs:,}", *waits, moved if row.has_moved else "about the same"]
        )
    return table
