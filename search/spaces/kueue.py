"""The spaces of a Kueue cluster: small changes to its own settings, and queues for jobs of each size."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from search.spaces.around import Around, Changes, Ladder, Options, dials_of
from search.spaces.base import Choice, Parameter, Range, Space
from simcore.inputs.errors import InputError
from simcore.metrics.measures import Replay

AS_NOW, EVERY, UNLIMITED = "as it is", "*", "unlimited"
_MOST_TEAMS = 24  # that have parameters of their own, the busiest first
_SETTINGS = {
    "reclaimWithinCohort": ("Never", "LowerPriority", "Any"),
    "withinClusterQueue": ("Never", "LowerPriority"),
    "borrowWithinCohort": ("Never", "LowerPriority"),
    "queueingStrategy": ("StrictFIFO", "BestEffortFIFO"),
    "whenCanBorrow": ("MayStopSearch", "TryNextFlavor"),
}
_LIMITS = {"borrowingLimit": ("50%", "100%", "200%", UNLIMITED), "lendingLimit": ("50%", "75%", "90%", UNLIMITED)}
_MULTIPLES = (0.25, 0.5, 0.75, 1.25, 1.5, 2, 3)  # of a team's present quota
_WEIGHTS = (0.25, 0.5, 1.0, 2.0, 4.0)


def _options(own: Any, values: tuple[Any, ...]) -> Options:
    """Offer some values beside the present one, which is drawn as often as all the others together."""
    others = tuple(value for value in values if value != own)
    return Options((own,) * max(len(others), 1) + others)


class Kueue(Around):
    """Changes to a Kueue cluster's quotas, limits, weights and preemption settings.

    Each flavor's total quota stays as it is. `schedfront init` lists the parameters for your cluster.
    """

    family = "kueue"
    requests: Mapping[str, str] = {"fairSharing": "also turns fair sharing on or off, which needs a restart of Kueue"}

    @cached_property
    def _dials(self) -> Any:
        return dials_of(self.family, self.workload)

    def _shared(self, key: str) -> Any:
        """Return the value of a setting that all ClusterQueues have, or AS_NOW if they differ."""
        values = {own[key] for own in self._dials.settings.values()}
        return values.pop() if len(values) == 1 else AS_NOW

    def parameters(self) -> Mapping[str, Parameter]:
        dials, busiest = self._dials, self._dials.teams[:_MOST_TEAMS]
        found: dict[str, Parameter] = {"followDemand": Ladder.around(0, 0, 100, (25, 50, 75, 100))}
        is_apart = len(dials.settings) > 1 and not all(own["cohortName"] for own in dials.settings.values())
        found["cohortName"] = _options(AS_NOW, (next(iter(dials.trees), "shared"),) if is_apart else ())
        for key, values in _LIMITS.items():
            found[key] = _options(AS_NOW if any(one[2] == key for one in dials.limits) else UNLIMITED, values)
        found |= {key: _options(self._shared(key), values) for key, values in _SETTINGS.items()}
        found["fairSharing"] = _options("on" if dials.is_fair else "off", ("on", "off"))
        for flavor, quotas in dials.quotas.items():
            total = sum(quotas.values())
            for team in (team for team in busiest if team in quotas and len(quotas) > 1):
                rungs = tuple(
                    math.ceil(multiple * (quotas[team] or total / len(quotas) / 2)) for multiple in _MULTIPLES
                )
                found[f"nominalQuota:{team}:{flavor}"] = Ladder.around(
                    quotas[team], rungs[0], min(rungs[-1], total), rungs
                )
        for (team, flavor, key), own in dials.limits.items():
            if team in busiest:
                quota = dials.quotas[flavor][team]
                amounts = {
                    math.ceil(multiple * quota) for multiple in (0.25, 0.5, 1 if key == "borrowingLimit" else 0.75)
                }
                found[f"{key}:{team}:{flavor}"] = _options(own, (*sorted(amounts), UNLIMITED))
        for team in busiest if dials.is_fair else ():
            found[f"weight:{team}"] = _options(dials.settings[team]["weight"], _WEIGHTS)
        return found

    def defaults(self, params: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"fairSharing": False}

    def _idle_settings(self, replay: Replay) -> dict[str, str]:
        dials, idle = self._dials, dict[str, str]()
        if not dials.has_priorities:
            idle |= dict.fromkeys(("withinClusterQueue", "borrowWithinCohort"), "all jobs have one priority")
        if len(dials.settings) == 1:
            sharing = ("followDemand", *_LIMITS, "reclaimWithinCohort", "borrowWithinCohort", "whenCanBorrow")
            idle |= dict.fromkeys(sharing, "there is only one ClusterQueue")
        if len(dials.quotas) == 1:
            idle["whenCanBorrow"] = "there is only one flavor"
        return idle

    def policy(self, values: Mapping[str, Any]) -> dict[str, Any]:
        own = self._own
        changed = {name: value for name, value in values.items() if value != own[name]}
        every = {key: changed[key] for key in (*_SETTINGS, *_LIMITS) if key in changed}
        if every.get("reclaimWithinCohort") == "Never" and own["borrowWithinCohort"] != "Never":
            every["borrowWithinCohort"] = "Never"
        reclaims = [
            every.get("reclaimWithinCohort", one["reclaimWithinCohort"]) for one in self._dials.settings.values()
        ]
        if "Never" in reclaims and every.get("borrowWithinCohort") == "LowerPriority":  # which Kueue would refuse
            del every["borrowWithinCohort"]
        if any(one["preference"] for one in self._dials.settings.values()):
            every.pop("whenCanBorrow", None)
        queues: dict[str, dict[str, Any]] = {EVERY: every}
        for team, settings in self._dials.settings.items():
            queues[team] = (
                {"cohortName": changed["cohortName"]} if "cohortName" in changed and not settings["cohortName"] else {}
            )
        for name, value in changed.items():
            key, *place = name.split(":")
            if key == "weight":
                queues[place[0]][key] = value
            elif key in _LIMITS and place:
                queues[place[0]].setdefault(key, {})[place[1]] = value
        for flavor in self._dials.quotas:
            for team, units in self._quotas(flavor, values).items():
                queues[team].setdefault("nominalQuota", {})[flavor] = units
        fair = {"fairSharing": changed["fairSharing"] == "on"} if "fairSharing" in changed else {}
        return self.with_changes(self.changes({"clusterQueues": queues, **fair}))

    @cached_property
    def _own(self) -> dict[str, Any]:
        return {name: one.own if isinstance(one, Ladder) else one.at(0.0) for name, one in self.parameters().items()}

    def _quotas(self, flavor: str, values: Mapping[str, Any]) -> dict[str, int]:
        """Return the quotas of a flavor that change. The wanted ones are scaled so that their total stays the same."""
        now, demand = self._dials.quotas[flavor], np.array(list(self._dials.demand[flavor].values()))
        own = np.array(list(now.values()), float)
        wanted = np.array([values.get(f"nominalQuota:{team}:{flavor}", units) for team, units in now.items()], float)
        if demand.any():
            wanted = np.maximum(wanted + values["followDemand"] / 100 * (demand * own.sum() / demand.sum() - own), 0)
        if (wanted == own).all():
            return {}
        shared = self._dials.shared_out(flavor, wanted.tolist())
        return {team: units for team, units in shared.items() if units != now[team]}

    def must_run(self, policy: dict[str, Any]) -> dict[str, Any]:
        """Leave out the queues' changes. One may leave too little for some job, which fails that trial alone."""
        return {key: value for key, value in policy.items() if key != "clusterQueues"}

    def landmarks(self) -> list[dict[str, float]]:
        """List the present settings, free borrowing with and without reclaiming, and then each setting at its ends."""
        own, moves = self.single_moves()
        free = {name: 1.0 for name in ("cohortName", *_LIMITS) if self._own[name] == AS_NOW}
        bold = [free, free | {"reclaimWithinCohort": 1.0}, free | {"followDemand": 1.0}]
        found = [own | {name: end for name, end in move.items() if name in own} for move in ({}, *bold, *moves)]
        return [point for index, point in enumerate(found) if point not in found[:index]]

    def changes(self, policy: Mapping[str, Any]) -> Changes:
        """Return a policy's changes. All the nominal quotas of a flavor count as one, since they keep its total."""
        found: Changes = {(key,): value for key, value in policy.items() if key not in ("policy", "clusterQueues")}
        for team, change in policy.get("clusterQueues", {}).items():
            for key, value in change.items():
                if key == "nominalQuota":
                    for flavor, units in value.items():
                        found.setdefault((key, flavor), {})[team] = units
                elif key == "cohortName":  # A cohort is of no use until several queues are in it.
                    found.setdefault((key, ""), {})[team] = value
                else:
                    found[key, team] = value
        return found

    def with_changes(self, changes: Changes) -> dict[str, Any]:
        policy: dict[str, Any] = {"policy": "kueue"}

        def of(team: str) -> dict[str, Any]:
            return policy.setdefault("clusterQueues", {}).setdefault(team, {})

        for (key, *place), value in sorted(changes.items(), key=lambda change: change[0]):
            if not place:
                policy[key] = value
            elif key in ("nominalQuota", "cohortName"):
                for team, own in value.items():
                    of(team)[key] = own if key == "cohortName" else of(team).get(key, {}) | {place[0]: own}
            else:
                of(place[0])[key] = value
        return policy


class KueueWfq(Space):
    """Weighted fair queueing in Kueue: each team, or a whole cohort, is divided into ClusterQueues by job size.

    The parameters are `divide` (what is divided), `by`, `queues` (2 to 4), `kept` and `reclaim`. `larger_1` to
    `larger_3` set the thresholds, and `favour_1` to `favour_3` set the queues' shares of the quota.
    """

    family = "kueue"
    _MOST_QUEUES = 4

    @cached_property
    def _dials(self) -> Any:
        return dials_of(self.family, self.workload)

    def parameters(self) -> Mapping[str, Parameter]:
        return {
            "divide": Choice((EVERY, *self._dials.cohorts, *self._dials.settings)),
            "by": Choice(("gpu_time", "gpus")),
            "queues": Range(2, self._MOST_QUEUES, integer=True),
            # Each threshold is given by the share of the larger jobs, among those that earlier queues have left.
            **{f"larger_{k}": Range(0.01, 0.7, log=True) for k in range(1, self._MOST_QUEUES)},
            # Each queue's share of the quota is its share of the work, times this. The last queue's factor is 1.
            **{f"favour_{k}": Range(0.5, 50.0, log=True) for k in range(1, self._MOST_QUEUES)},
            "kept": Choice((0.0, 0.0, 0.25, 0.5, 1.0)),
            "reclaim": Choice((False, True)),
        }

    def defaults(self, params: Mapping[str, Any]) -> Mapping[str, Any]:
        """Divide each team or the largest tree of cohorts, by GPU time."""
        trees = sorted(self._dials.trees, key=lambda root: -len(self._dials.trees[root]))
        usual = {"by": "gpu_time", "divide": [EVERY, *trees[:1]]}
        return {name: value for name, value in usual.items() if name not in params}

    def _sizes_and_work(self, divide: str, by: str) -> tuple[np.ndarray, np.ndarray]:
        jobs = self.workload
        teams = self._dials.trees.get(divide) or ([divide] if divide in self._dials.teams else self._dials.teams)
        rows = jobs.among("team", tuple(teams))
        rows = rows if rows.any() else ~rows
        return (jobs["nodes"] if by == "gpus" else jobs.columns.get("size_estimate", jobs["size"]))[rows], jobs["size"][
            rows
        ]

    def policy(self, values: Mapping[str, Any]) -> dict[str, Any]:
        if not 2 <= values["queues"] <= self._MOST_QUEUES:
            raise InputError(f"queues must be from 2 to {self._MOST_QUEUES}")
        sizes, work = self._sizes_and_work(values["divide"], values["by"])
        larger = np.cumprod([values[f"larger_{k}"] for k in range(1, values["queues"])]).clip(0, 1)
        thresholds = sorted({max(float(f"{size:.2g}"), 1.0) for size in np.quantile(sizes, 1 - larger, method="lower")})
        demand = np.bincount(np.searchsorted(thresholds, sizes), work, len(thresholds) + 1) / max(work.sum(), 1)
        favours = [*(values[f"favour_{k}"] for k in range(1, len(thresholds) + 1)), 1.0]
        shares = np.maximum(demand, 0.01) * favours
        rule = {"by": values["by"], "thresholds": thresholds}
        rule |= {"shares": [float(f"{share:.2g}") for share in shares / shares.sum()]}
        return {
            "policy": "kueue",
            "sizeQueues": {values["divide"]: rule | {key: values[key] for key in ("kept", "reclaim")}},
        }

    def must_run(self, policy: dict[str, Any]) -> dict[str, Any]:
        """Leave out what is kept from lending. It may leave too little for some job, which fails that trial alone."""
        return policy | {"sizeQueues": {name: rule | {"kept": 0.0} for name, rule in policy["sizeQueues"].items()}}
