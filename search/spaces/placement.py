"""The space of placement policies."""

from collections.abc import Mapping
from typing import Any

from search.spaces.base import Choice, Parameter, Range, Space


class Placement(Space):
    """The `quincy` policy.

    The parameters are `locality_threshold` (0 to 1), `core_cost` (1 to 50), `wait_cost` (0.005 to 50) and `preemption`.
    Only the ratios of the costs matter, so `rack_cost` stays at 1 unless `params` gives it a range.
    """

    family = "placement"

    def parameters(self) -> Mapping[str, Parameter]:
        return {
            "locality_threshold": Range(0.0, 1.0),
            "rack_cost": Range(0.0, 10.0),
            "core_cost": Range(1.0, 50.0, log=True),
            "wait_cost": Range(0.005, 50.0, log=True),
            "preemption": Choice((False, True)),
        }

    def defaults(self, params: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"rack_cost": 1}

    def policy(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {"policy": "quincy", **values}
