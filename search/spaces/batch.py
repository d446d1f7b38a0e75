"""Spaces of batch policies."""

from collections.abc import Mapping
from typing import Any

from search.spaces.base import Choice, Parameter, Range, Space
from simcore.inputs.errors import KeyedError

_PRIORITIES = ("fcfs", "sjf", "saf", "wfp")
_SELECTION: dict[str, Parameter] = {
    "window": Range(1, 50, log=True, integer=True),
    "starvation_limit": Range(1, 1000, log=True, integer=True),
    "priority": Choice(_PRIORITIES),
    "backfill": Choice(("easy", "none")),
}


class _BatchSpace(Space):
    family = "batch"


class Batch(_BatchSpace):
    """The `easy` policy, with its `priority` and its `backfill_order`.

    Three quarters of the space has `priority: score`, and the rest has `fcfs`, `sjf`, `saf` or `wfp`. The score's
    parameters are `wait` (0 to 1), `nodes` (-1 to 1), `requested_time` (-1 to 0.25) and `front_after_s` (0.1 to 100
    times the longest run time).
    """

    def parameters(self) -> Mapping[str, Parameter]:
        longest = max(float(self.workload["runtime"].max()), 1.0)
        return {
            "priority": Choice((*_PRIORITIES, *["score"] * 12)),  # only `score` has settings to explore
            "wait": Range(0.0, 1.0),
            "nodes": Range(-1.0, 1.0),
            "requested_time": Range(-1.0, 0.25),
            "front_after_s": Range(longest / 10, longest * 100, log=True),
            "backfill_order": Choice(("queue", "sjf")),
        }

    def landmarks(self) -> list[dict[str, float]]:
        return [{"priority": (k + 0.5) / 16, "backfill_order": 0.25} for k in range(len(_PRIORITIES))]

    def policy(self, values: Mapping[str, Any]) -> dict[str, Any]:
        policy = {"policy": "easy", "priority": values["priority"]}
        if values["priority"] == "score":
            policy["score"] = {name: values[name] for name in ("wait", "nodes", "requested_time", "front_after_s")}
        return policy | {"backfill_order": values["backfill_order"]}


class Bbsched(_BatchSpace):
    """The `bbsched` policy.

    The parameters are `window` (1 to 50), `starvation_limit` (1 to 1,000), `priority`, `backfill` and `decision_factor`
    (0.1 to 20). If `params` lets `solver` be `genetic`, then `generations` (10 to 1,000) and `population` (4 to 64) are
    searched too.
    """

    def parameters(self) -> Mapping[str, Parameter]:
        return {
            **_SELECTION,
            "decision_factor": Range(0.1, 20.0, log=True),
            "solver": Choice(("auto", "exact", "genetic")),
            "generations": Range(10, 1000, log=True, integer=True),
            "population": Range(4, 64, log=True, integer=True),
        }

    def defaults(self, params: Mapping[str, Any]) -> Mapping[str, Any]:
        solvers = params.get("solver", "auto")
        genetic = "genetic" in (solvers if isinstance(solvers, list | tuple) else [solvers])
        return {} if genetic else {"solver": "auto", "generations": 500, "population": 20}

    def policy(self, values: Mapping[str, Any]) -> dict[str, Any]:
        unused = {"generations", "population"} - self.narrowed if values["solver"] != "genetic" else set()
        return {"policy": "bbsched", **{name: value for name, value in values.items() if name not in unused}}


class Power(_BatchSpace):
    """The `power_aware` policy, on a cluster with `power_cap_w`.

    The parameters are `window` (1 to 50), `starvation_limit` (1 to 1,000), `priority`, `backfill`, `margin` (0.7 to
    1.5) and `alpha` (0.000001 to 0.5).
    """

    def parameters(self) -> Mapping[str, Parameter]:
        if self.cluster.power_cap_w is None or "power_w" not in self.workload:
            raise KeyedError(
                ("space",), "power needs power_cap_w in the cluster, and a power_w column or `power: true`"
            )
        return {**_SELECTION, "margin": Range(0.7, 1.5), "alpha": Range(1e-6, 0.5, log=True)}

    def policy(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {"policy": "power_aware", **values}
