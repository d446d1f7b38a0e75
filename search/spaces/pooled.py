"""The space around a `slurm.conf`, for a log that is replayed on pooled units."""

from collections.abc import Mapping
from typing import Any

from search.spaces.around import (
    AGE,
    FAIRSHARE,
    HALF_LIFE,
    MAX_AGE,
    PERIODS,
    PLANNER,
    QUOTAS,
    RELATIVE,
    SIZE,
    STANDING,
    WEIGHTS,
    Around,
    Changes,
)
from search.spaces.ladder import NO_LIMIT, Ladder
from simcore.inputs.errors import InputError
from simcore.model.policies import parse_policy
from simcore.model.registry import family_named

_FACTORS = {
    **{AGE: "weight_age", FAIRSHARE: "weight_fairshare", SIZE: "weight_size"},
    **dict(zip(STANDING, ("weight_partition", "weight_qos"))),
    **{MAX_AGE: "max_age_s", HALF_LIFE: "half_life_s"},
    **{"PriorityFavorSmall": "favor_small", RELATIVE: "small_relative_to_time"},
}


class SlurmPatch(Around):
    """Without `current`, the changes are to Slurm's defaults."""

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
        """A policy from another space has its weights brought to the site's scale, and all its values rounded."""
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
