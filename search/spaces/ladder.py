"""A setting that takes round numbers, or stays as the site has it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from search.spaces.base import Range

NO_LIMIT = 10**9  # the rung that lifts a limit
ROUND = tuple(digit * 10**power for power in range(10) for digit in (1, 2, 5))
ROUND_MINUTES = (10, 30, 60, 120, 240, 360, 720, *(1440 * days for days in (1, 2, 3, 5, 7, 10, 14, 21, 30)))

_SPAN = 1000  # the most by which two rungs above 0 differ


@dataclass(frozen=True)
class Ladder(Range):
    """The `rungs` between its ends, and the site's `own` value, which has half as many chances as all the rest."""

    own: int = 0
    rungs: tuple[int, ...] = ROUND
    extra: tuple[int, ...] = ()  # steps beyond the ends

    @classmethod
    def around(cls, own: int, low: float, high: float, rungs: tuple[int, ...] = ROUND, *extra: int) -> "Ladder":
        return cls(min(low, high), high, integer=True, own=own, rungs=rungs, extra=(own, *extra))

    @cached_property
    def steps(self) -> list[int]:
        """In order."""
        inside = {rung for rung in (0, *self.rungs) if self.low <= rung <= self.high}
        return sorted({rung for rung in inside if not 0 < rung * _SPAN < self.high} | set(self.extra))

    @cached_property
    def _chances(self) -> list[int]:
        return sorted(self.steps + [self.own] * (len(self.steps) // 2 - 1) * (self.own in self.steps))

    def at(self, share: float, finely: bool = False) -> int:
        return self._chances[min(int(share * len(self._chances)), len(self._chances) - 1)]

    def nearest(self, value: float) -> int:
        return min(self.steps, key=lambda step: abs(math.log1p(step) - math.log1p(value)))

    def share_of(self, value: float) -> float:
        """Where `at` gives the step nearest to `value`."""
        step = self.nearest(value)
        return (self._chances.index(step) + self._chances.count(step) / 2) / len(self._chances)

    def narrowed(self, wanted: Any) -> "Ladder":
        """True leaves it as it is, and False pins it to the site's own."""
        if wanted is True:
            return self
        ends = Range(0, 0, integer=True).narrowed(self.own if wanted is False else wanted)
        own = [self.own] * (ends.low <= self.own <= ends.high)
        return replace(self, low=ends.low, high=ends.high, extra=(int(ends.low), int(ends.high), *own))

    @property
    def is_free(self) -> bool:
        return len(self.steps) > 1
