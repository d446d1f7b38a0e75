"""Describing a limit or a licence in words, and writing the policy that would double it."""

import math
from typing import Any

from simcore.site.engine.records import BUDGET, HELD, PAST_USE, RUN_TIME
from simcore.site.settings.description import Association, Configuration, lineage
from simcore.site.settings.parameters import ASSOCIATION, QOS
from simcore.site.tables.limits import Limit
from simcore.slurmconf.values import is_set, seconds, tres, whole_number

_SPELT = {key.lower(): key for key in (*QOS, *ASSOCIATION)}
_NOUNS = {"jobs": "jobs", "cpu": "CPUs", "mem": "MB of memory", "node": "nodes", "gres/gpu": "GPUs"}
_MEANINGS = {
    HELD: "{most} {noun} at once",
    RUN_TIME: "running jobs whose {noun} times minutes left add up to {most}",
    BUDGET: "a budget of {most} {noun} times minutes",
    PAST_USE: "{most} minutes of running in all",
}


def setting_of(limit: Limit, configuration: Configuration) -> Limit:
    """Return the limit as it is set. One setting may have a counter for each user, and MaxJobs may be inherited."""
    owner, associations = limit.owner, configuration.associations
    if isinstance(owner, Association):
        owner = next(one for one in lineage(owner, associations) if is_set(associations[one].get(limit.key)))
    return limit._replace(owner=owner, whose="", holds=True)


def _holder(owner: Association | str) -> tuple[str, str]:
    """Return the section and name under which a policy changes an owner's limits."""
    return ("QOS", owner) if isinstance(owner, str) else owner.entry


def _amount(limit: Limit) -> int:
    return round(limit.most / (1 if limit.kind == HELD else 60))


def name_of(limit: Limit) -> str:
    """Name a setting, as in "MaxTRESPU=cpu=48 of QOS normal" or "the licence solver, of which there are 4"."""
    if limit.key == "licenses":
        return f"the licence {limit.what.removeprefix('license/')}, of which the site has {_amount(limit):,}"
    section, name = _holder(limit.owner)
    resource = "" if limit.what == "jobs" else f"{limit.what}="
    return (
        f"{_SPELT[limit.key]}={resource}{_amount(limit)} of {section if section == 'QOS' else section.lower()} {name}"
    )


def meaning_of(limit: Limit) -> str:
    """Say what a limit allows, as in "each user 48 CPUs at once"."""
    apart = {"pu": "each user ", "pa": "each account "}.get(limit.key[-2:], "each user " * (limit.key == "maxjobs"))
    return apart + _MEANINGS[limit.kind].format(most=f"{_amount(limit):,}", noun=_NOUNS.get(limit.what, limit.what))


def doubled(limit: Limit, configuration: Configuration) -> dict[str, Any]:
    """Return a policy with twice the value that is set, which may be a percentage or be scaled by a LimitFactor."""
    if limit.key == "licenses":
        return {"Licenses": {limit.what.removeprefix("license/"): max(2 * _amount(limit), 1)}}
    owner = limit.owner
    text = (configuration.qos[owner] if isinstance(owner, str) else configuration.associations[owner])[limit.key]
    value: int | str
    if "tres" in limit.key:
        value = f"{limit.what}={max(math.ceil(2 * tres(text)[limit.what]), 1)}"
    else:
        value = max(2 * (seconds(text, 0) // 60 if limit.key == "grpwall" else whole_number(text, 0)), 1)
    section, name = _holder(owner)
    return {section: {name: {_SPELT[limit.key]: value}}}
