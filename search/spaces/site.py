"""The space of a site's own settings, in Slurm's names."""

import math
from collections.abc import Mapping
from typing import Any

from search.spaces.base import Choice, Parameter, Range, Space
from simcore.slurmconf.values import is_yes, names, seconds, whole

_LONGEST_WINDOW = 43_200  # minutes
_MOST_WEIGHT = 2**32 // 8  # so that their sum is a priority
_RELATIVE = "SMALL_RELATIVE_TO_TIME"
_PERIODS = ("PriorityMaxAge", "PriorityDecayHalfLife")
# Searched only if `params` names them. The first two say whom the site favours, and the rest cost slurmctld time,
# which a replay does not see.
_KEPT: dict[str, Parameter] = {
    "PriorityWeightPartition": Range(0, _MOST_WEIGHT, integer=True),
    "PriorityWeightQOS": Range(0, _MOST_WEIGHT, integer=True),
    "bf_interval": Range(10, 600, log=True, integer=True),
    "bf_resolution": Range(30, 1800, log=True, integer=True),
    "default_queue_depth": Range(10, 10_000, log=True, integer=True),
}


class Site(Space):
    """Priority and backfill. Whatever is not searched stays as the site has it."""

    family = "site"

    def parameters(self) -> Mapping[str, Parameter]:
        self._own: Mapping[str, str] = self.workload.site.current()["settings"]
        # Only ratios of weights matter, so the ranges are about the site's largest.
        weights = [
            whole(value, 0)
            for key, value in self._own.items()
            if key.startswith("PriorityWeight") and key != "PriorityWeightTRES"
        ]
        scale = max([*weights, 1000])

        def weight(most: int) -> Range:
            return Range(scale // 1000, min(scale * most, _MOST_WEIGHT), log=True, integer=True)

        longest = min(math.ceil(self.workload["requested_time"].max() / 60), _LONGEST_WINDOW)
        return {
            "PriorityWeightAge": weight(10),
            "PriorityWeightFairshare": weight(10),
            "PriorityWeightJobSize": weight(1000),  # a job's size is a small share of a large cluster
            "PriorityFavorSmall": Choice((False, True)),
            _RELATIVE: Choice((False, True)),
            "PriorityMaxAge": Range(60, 30 * 1440, log=True, integer=True),
            "PriorityDecayHalfLife": Range(60, 30 * 1440, log=True, integer=True),
            "bf_max_job_test": Range(100, 3000, log=True, integer=True),
            "bf_max_job_user": Choice((0, 0, 0, 5, 20)),
            # A window shorter than the longest time limit lets wide jobs starve.
            "bf_window": Range(longest, min(4 * longest, _LONGEST_WINDOW), log=True, integer=True),
            **_KEPT,
        }

    def defaults(self, params: Mapping[str, Any]) -> Mapping[str, Any]:
        return {name: parameter.at(0.0) for name, parameter in _KEPT.items()}

    def landmarks(self) -> list[dict[str, float]]:
        """The nearest to the site's own priority."""
        own: dict[str, float] = {name: whole(self._own.get(name), 0) for name in self.ranges if "Weight" in name}
        own |= {name: seconds(self._own.get(name), 7 * 86400) / 60 for name in _PERIODS}
        near = {
            name: math.log(max(value, ends.low) / ends.low) / math.log((ends.high + 1) / ends.low)
            for name, value in own.items()
            if isinstance(ends := self.ranges[name], Range) and ends.log
        }
        near["PriorityFavorSmall"] = is_yes(self._own.get("PriorityFavorSmall"))
        near[_RELATIVE] = _RELATIVE in self._flags()
        return [{name: min(float(share), 1.0) for name, share in near.items()} | {"bf_max_job_user": 0.0}]

    def _flags(self) -> list[str]:
        return [flag.upper() for flag in names(self._own.get("PriorityFlags"))]

    def policy(self, values: Mapping[str, Any]) -> dict[str, Any]:
        values = {name: value for name, value in values.items() if name not in _KEPT or name in self.narrowed}
        policy = {"PriorityType": "priority/multifactor"} | {
            k: v for k, v in values.items() if k.startswith("Priority")
        }
        if values[_RELATIVE] != (_RELATIVE in self._flags()):
            others = [flag for flag in self._flags() if flag != _RELATIVE]
            policy["PriorityFlags"] = ",".join(others + [_RELATIVE] * values[_RELATIVE])
        planner = {name: value for name, value in values.items() if name.islower()}
        return {"policy": "site", **policy, "SchedulerParameters": planner}
