"""Run times and arrivals, drawn from a cluster's history."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from simcore.inputs.dates import DAY

_LIKENESS: list[list[str]] = [["user", "name", "limit"], ["user", "limit"], ["limit"], []]  # the closest first
_DOUBT = 5  # among n like jobs, a draw looks further afield with the chance of _DOUBT in n + _DOUBT
_MOST_REDRAWS = 8
_WEEK = 7 * DAY


class _Pool(NamedTuple):
    group: np.ndarray  # by job
    keys: np.ndarray  # of the jobs that have run, sorted: twice the group, plus the share of its limit
    shares: np.ndarray  # likewise
    is_whole: np.ndarray


class RunTimes:
    """A job runs for the same share of its limit as a like job that got further than it has so far.

    If that job had not ended, the draw is made again from where it had got to. That is the Kaplan-Meier estimate,
    without which long jobs would be too few.
    """

    def __init__(self, jobs: pd.DataFrame) -> None:
        self._limit, self._ran, self._is_whole = (jobs[name].to_numpy() for name in ("limit", "ran", "is_whole"))
        self._shares, self._pools = np.minimum(self._ran / self._limit, 1.0), []
        known = np.flatnonzero(self._is_whole | (self._ran > 0))
        for columns in _LIKENESS:
            group = jobs.groupby(columns, observed=True).ngroup().to_numpy() if columns else np.zeros(len(jobs), int)
            keys = 2 * group + self._shares
            order = known[np.argsort(keys[known], kind="stable")]
            self._pools.append(_Pool(group, keys[order], self._shares[order], self._is_whole[order]))

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For these jobs. One that has ended keeps its own."""
        shares, unknown = self._shares[rows], np.flatnonzero(~self._is_whole[rows])
        for _ in range(_MOST_REDRAWS):
            shares[unknown], is_whole = self._further(rows[unknown], shares[unknown], rng)
            unknown = unknown[~is_whole]
        drawn = np.maximum(np.ceil(shares * self._limit[rows]), self._ran[rows] + 1)
        return np.where(self._is_whole[rows], np.maximum(self._ran[rows], 1), drawn)

    def _further(self, rows: np.ndarray, past: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Where no job has got further, any share up to the limit is as likely."""
        shares, is_whole, is_open = rng.uniform(past, 1), np.ones(len(rows), bool), np.ones(len(rows), bool)
        for pool in self._pools:
            first, last = (pool.keys.searchsorted(2 * pool.group[rows] + share, "right") for share in (past, 1))
            doubt = 1 if pool is self._pools[-1] else _DOUBT
            place = first + rng.integers(last - first + doubt)
            found = is_open & (place < last)
            shares[found], is_whole[found] = pool.shares[place[found]], pool.is_whole[place[found]]
            is_open &= ~found
        return shares, is_whole


class Arrivals:
    """Whole stretches of the past are submitted again, so that bursts and each user's habits are kept.

    A stretch is a day, from the same time of day, and with three weeks of history on the same weekday. With under
    three days of history, it is a quarter of that history, from anywhere in it. Nothing is drawn further ahead than
    four times the history, which says little of that time and, if it was a busy one, would pile up jobs without end.
    """

    def __init__(self, jobs: pd.DataFrame, now: int) -> None:
        self._rows, self._now = np.flatnonzero(jobs["can_recur"]), now
        self._submit = jobs["submit"].to_numpy()[self._rows]
        self._span = int(now - self._submit[0]) if len(self._rows) else 0
        self._cycle = int(_WEEK if self._span >= 3 * _WEEK else DAY if self._span >= 3 * DAY else 1)
        self._length = int(DAY) if self._cycle > 1 else max(self._span // 4, 900)

    def draw(self, until: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The jobs, and how much later each comes. A later `until` only adds to them."""
        rows, delays = [np.empty(0, int)], [np.empty(0, int)]
        for begin in range(self._now, min(until, self._now + 4 * self._span), self._length):
            # The stretch must lie within the history, if that is long enough.
            least = -((self._now - begin - self._length) // self._cycle)
            most = max((begin - self._now + self._span) // self._cycle, least)
            delay = self._cycle * int(rng.integers(least, most + 1))
            first, last = self._submit.searchsorted([begin - delay, min(begin + self._length, until) - delay], "right")
            rows.append(self._rows[first:last])
            delays.append(np.full(last - first, delay))
        return np.concatenate(rows), np.concatenate(delays)
