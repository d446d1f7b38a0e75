"""The spaces of Slurm's settings, for a collected site and for a bare log."""

from collections.abc import Mapping
from typing import Any

from search.spaces.around import (
    AGE,
    FAIRSHARE,
    HALF_LIFE,
    LONGEST_WINDOW,
    MAX_AGE,
    NO_LIMIT,
    PERIODS,
    PLANNER,
    QUOTAS,
    RELATIVE,
    ROUND,
    SIZE,
    STANDING,
    WEIGHTS,
    AroundSlurm,
    Changes,
    Ladder,
    dials_of,
    shortest_window,
)
from search.spaces.base import Choice, Parameter, Range, Space
from simcore.inputs.errors import InputError, at
from simcore.metrics.measures import Replay
from simcore.model.registry import family_named, parse_policy
from simcore.slurmconf.values import slurm_time
from simcore.workload.table import Workload

_OF_PRIORITY = {*WEIGHTS, *STANDING, *PERIODS, "PriorityFavorSmall"}
_REQUESTS = {"limits": ("QOS", "Account", "User"), "partitions": ("PartitionName",)}


class Site(AroundSlurm):
    """Changes, in round numbers, to a collected site's priority and backfill settings.

    The limits that held the site's jobs back are raised too. Its other limits are searched if `params` has `limits:
    true`, and its partitions' sizes if it has `partitions: true`. `schedfront init` lists the parameters for your site.
    """

    family = "site"
    requests: Mapping[str, str] = {
        "limits": "searches every limit of a QOS or account, up and down; false keeps those that are not listed here",
        "partitions": "searches the partitions' sizes",
    }

    def __init__(
        self,
        workload: Workload,
        cluster: Any,
        params: Mapping[str, Any] | None = None,
        current: Mapping[str, Any] | None = None,
        replay: Replay | None = None,
    ) -> None:
        self._dials, params = dials_of(self.family, workload), dict(params or {})
        # The limits that are searched by default, each with the range within which it is raised.
        self.holding = {} if replay is None or params.get("limits") is False else self._dials.holding(replay)
        for request, sections in _REQUESTS.items():
            with at("params", request):
                if (wanted := params.pop(request, False)) not in (True, False):
                    raise InputError("must be true or false; to give one a range, name it as `init` does")
                offered = [name for name in self._dials.usual if name.startswith(sections)]
                if wanted and not offered:
                    raise InputError(f"the site has no {request} that could be changed; remove this")
                params = dict.fromkeys(offered if wanted else (), True) | params
        params = self.holding | params
        self._asked = [name for name in self._dials.amounts if name in params]
        # If a name is not known, the error can then suggest the right one.
        if any(name.startswith(sum(_REQUESTS.values(), ())) and name not in self._asked for name in params):
            self._asked = list(self._dials.amounts)
        super().__init__(workload, cluster, params, current, replay)

    def read(self) -> dict[str, Any]:
        amounts = {name: NO_LIMIT if own is None else own for name, (own, _, _) in self._dials.amounts.items()}
        return {**self._dials.settings, **amounts}

    def parameters(self) -> Mapping[str, Parameter]:
        found: dict[str, Parameter] = {}  # these come first, so that they are tried first
        for name in self._asked:
            own, low, high = self._dials.amounts[name]
            if name.startswith(_REQUESTS["partitions"]):
                rungs = tuple(low + round((high - low) * eighth / 8) for eighth in range(9))
                found[name] = Ladder.around(own, low, high, rungs)
            else:
                found[name] = Ladder.around(self.own[name], low, high, ROUND, NO_LIMIT)
        return found | dict(super().parameters())

    def must_run(self, policy: dict[str, Any]) -> dict[str, Any]:
        """Leave out limits and partitions. One may be too small for some job, which fails that trial alone."""
        return {key: value for key, value in policy.items() if key not in sum(_REQUESTS.values(), ())}

    def landmarks(self) -> list[dict[str, float]]:
        """Add the point at which every limit that holds jobs is raised, since a job may be held by several."""
        own, *others = super().landmarks()
        raised = {name: 1.0 for name in self.holding if name in self.free}
        return [own, *[own | raised] * (len(raised) > 1), *others]

    def with_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        policy: dict[str, Any] = {"policy": "site"}
        if settings.keys() & {*WEIGHTS, *STANDING} and not self.own["multifactor"]:
            policy["PriorityType"] = "priority/multifactor"
            policy |= dict.fromkeys(self._dials.dormant, 0)
        policy |= {name: value for name, value in settings.items() if name in _OF_PRIORITY}
        policy |= {name: slurm_time(60 * settings[name]) for name in (MAX_AGE, HALF_LIFE) if name in settings}
        if "PriorityFavorSmall" in settings:
            policy["PriorityFavorSmall"] = "YES" if settings["PriorityFavorSmall"] else "NO"
        if RELATIVE in settings:
            others = [flag for flag in self.own["flags"] if flag.upper() != RELATIVE]
            policy["PriorityFlags"] = ",".join(others + [RELATIVE] * settings[RELATIVE]) or None
        planner = {name: settings[name] for name in PLANNER if name in settings}
        planner |= {name: None for name in QUOTAS if planner.get(name) == NO_LIMIT}
        if "backfill" in settings and self.own["builtin"]:
            policy["SchedulerType"] = "sched/backfill"
        elif "backfill" in settings:
            planner.setdefault("bf_interval", self.own["bf_interval"] if settings["backfill"] else -1)
        amounts = {
            name: None if value == NO_LIMIT else value for name, value in settings.items() if name in self._asked
        }
        return policy | ({"SchedulerParameters": planner} if planner else {}) | self._dials.turned(amounts)

    def changes(self, policy: Mapping[str, Any]) -> dict[Any, Any]:
        """Return a policy's changes by the path to each key. Moving nodes between partitions counts as one change."""

        def flat(path: tuple[str, ...], value: Any) -> dict[Any, Any]:
            if isinstance(value, Mapping) and path not in (("PartitionName",), ("NodeName",)):
                return {k: v for key, inner in value.items() for k, v in flat((*path, key), inner).items()}
            return {path: value}

        return flat((), {key: value for key, value in policy.items() if key != "policy"})

    def with_changes(self, changes: dict[Any, Any]) -> dict[str, Any]:
        policy: dict[str, Any] = {"policy": "site"}
        for (*parents, last), value in changes.items():
            node = policy
            for parent in parents:
                node = node.setdefault(parent, {})
            node[last] = value
        return policy


_AGE_WEIGHT = 10_000  # only ratios of weights matter
_FACTORS = {
    **{AGE: "weight_age", FAIRSHARE: "weight_fairshare", SIZE: "weight_size"},
    **dict(zip(STANDING, ("weight_partition", "weight_qos"))),
    **{MAX_AGE: "max_age_s", HALF_LIFE: "half_life_s"},
    **{"PriorityFavorSmall": "favor_small", RELATIVE: "small_relative_to_time"},
}


class SlurmPatch(AroundSlurm):
    """Changes, in round numbers, to the priority and backfill settings of the `slurm.conf` in `current`.

    Without `current`, the changes are to Slurm's defaults. `schedfront init` lists the parameters for your file.
    """

    family = "batch"

    def _settings(self, policy: Mapping[str, Any]) -> dict[str, Any]:
        if policy["policy"] != "slurm" or policy.get("priority", "fcfs") not in ("fcfs", "multifactor"):
            raise InputError("only a policy simulated as `slurm` is a change to slurm.conf; search `slurm-patch`")
        whole = parse_policy({**policy, "priority": "multifactor"}, family_named(self.family)).model_dump()
        settings = {name: whole["multifactor"][key] for name, key in _FACTORS.items()}
        settings |= {name: round(settings[name] / 60) for name in PERIODS}
        return settings | {name: whole[name] for name in ("backfill", *PLANNER)}

    def read(self) -> dict[str, Any]:
        return self._settings({"policy": "slurm", **self.current}) | {"other_weights": 0}

    def with_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        planner = {name: value for name, value in settings.items() if name not in _FACTORS}
        planner |= {name: 0 for name in QUOTAS if planner.get(name) == NO_LIMIT}
        policy = {"policy": "slurm", **self.current, **planner}
        if "multifactor" in policy or settings.keys() & {*WEIGHTS, *STANDING}:
            factors = {
                key: 60 * settings[name] if name in PERIODS else settings[name]
                for name, key in _FACTORS.items()
                if name in settings
            }
            policy |= {"priority": "multifactor", "multifactor": {**policy.get("multifactor", {}), **factors}}
        return policy

    def changes(self, policy: Mapping[str, Any]) -> Changes:
        """Return a policy's changes, with its weights brought to the site's scale and all its values rounded."""
        settings = self._settings(policy)
        settings |= {name: settings[name] or NO_LIMIT for name in QUOTAS}
        ladders = {name: one for name in settings if isinstance(one := self.ranges[name], Ladder)}
        free = [name for name in WEIGHTS if name in self.free and settings[name]]
        if any(settings[name] not in ladders[name].steps for name in free):
            scale = min(ladders[name].steps[-1] / settings[name] for name in free)
            settings |= {name: settings[name] * scale for name in free}
        settings |= {name: ladder.nearest(settings[name]) for name, ladder in ladders.items()}
        return {name: value for name, value in settings.items() if value != self.own[name]}

    def with_changes(self, changes: Changes) -> dict[str, Any]:
        return self.with_settings(changes)


class Slurm(Space):
    """The `slurm` policy with multifactor priority, over wide ranges.

    The parameters are `weight_size` and `weight_fairshare` (against a `weight_age` of 10,000), `favor_small`,
    `small_relative_to_time`, `max_age_s`, `half_life_s`, `bf_max_job_test`, `bf_max_job_user`, and `bf_window` from the
    longest time limit up. Other settings stay as `current` has them. So does a half-life of 0, unless `params` names
    `half_life_s`.
    """

    family = "batch"

    def parameters(self) -> Mapping[str, Parameter]:
        longest = shortest_window(self.workload)
        return {
            "weight_age": Range(100, 1_000_000, log=True, integer=True),
            "weight_size": Range(10, 1_000_000_000, log=True, integer=True),
            "weight_fairshare": Range(10, 1_000_000, log=True, integer=True),
            "favor_small": Choice((False, True)),
            "small_relative_to_time": Choice((False, True)),
            "max_age_s": Range(6 * 3600, 30 * 86400, log=True),
            "half_life_s": Range(3600, 30 * 86400, log=True),
            "bf_max_job_test": Range(100, 3000, log=True, integer=True),
            "bf_max_job_user": Choice((0, 0, 0, 5, 20)),
            "bf_window": Range(longest, min(4 * longest, LONGEST_WINDOW), log=True, integer=True),
        }

    def defaults(self, params: Mapping[str, Any]) -> Mapping[str, Any]:
        """Pin the age weight, and a half-life of 0, since decaying usage would refill the site's budgets."""
        half_life = self.current.get("multifactor", {}).get("half_life_s", 7 * 86400)
        pinned = {"weight_age": _AGE_WEIGHT} | ({} if half_life else {"half_life_s": 0})
        without_users = {"weight_fairshare": 0, "half_life_s": half_life, "bf_max_job_user": 0}
        return pinned | ({} if "user" in self.workload else without_users)

    def landmarks(self) -> list[dict[str, float]]:
        return [{"weight_size": 0.0, "weight_fairshare": 0.0, "bf_max_job_user": 0.0}]  # close to arrival order

    def policy(self, values: Mapping[str, Any]) -> dict[str, Any]:
        planner = {name: value for name, value in values.items() if name.startswith("bf_")}
        factors = {**self.current.get("multifactor", {}), **{k: v for k, v in values.items() if k not in planner}}
        factors |= {name: 60 * round(factors[name] / 60) for name in ("max_age_s", "half_life_s")}
        kept = {name: value for name, value in self.current.items() if name != "backfill"}
        return {"policy": "slurm", **kept, **planner, "priority": "multifactor", "multifactor": factors}
