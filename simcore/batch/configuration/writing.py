"""Writing a policy as lines of `slurm.conf`, or as a patch."""

from typing import Any

from simcore.batch.configuration.reading import (
    PARAMETERS,
    PERIOD,
    RARER_PARAMETERS,
    RELATIVE,
    RESET,
    TIMES,
    WEIGHTS,
    SlurmConf,
    parameter_name,
)
from simcore.batch.settings.policies import CALC_PERIOD, Slurm
from simcore.inputs.errors import InputError
from simcore.inputs.models import parse
from simcore.model.family import Patch
from simcore.slurmconf.defaults import NEW_DEFAULTS, default_settings
from simcore.slurmconf.files import walk
from simcore.slurmconf.patch.assemble import Target, assemble
from simcore.slurmconf.patch.changes import UNKNOWN, Change, parameter_items, setting_changes, without_overridden
from simcore.slurmconf.patch.hazards import Facts, setting_hazards
from simcore.slurmconf.patch.scripts import comments
from simcore.slurmconf.values import seconds

_LINE = "SchedulerParameters"
_PLAIN = parse(Slurm, {"priority": "multifactor"})


def _time(seconds: float) -> str:
    hours, minutes = divmod(int(seconds) // 60, 60)
    return f"{hours // 24}-{hours % 24:02}:{minutes:02}:00"


def _parameters(policy: Slurm, current: SlurmConf) -> list[str]:
    """The site's own items stay as it wrote them, unless the policy changes them."""
    site = parse(Slurm, current.policy)
    changed = [name for name in RARER_PARAMETERS if getattr(policy, name) != getattr(site, name)]
    kept = [item for item in current.other_parameters if parameter_name(item) not in changed]
    given = policy.to_dict().keys() - set(map(parameter_name, kept))
    names = [*PARAMETERS, *(name for name in RARER_PARAMETERS if name in given)]
    if not policy.bf_max_job_user and any(parameter_name(item) == "bf_max_job_assoc" for item in (*kept, *names)):
        names.remove("bf_max_job_user")
    return [f"{name}={getattr(policy, name)}" for name in names] + kept


def _lines(policy: Slurm, current: SlurmConf) -> dict[str, str]:
    lines = {"SchedulerType": "sched/backfill" if policy.backfill else "sched/builtin"}
    lines[_LINE] = ",".join(_parameters(policy, current))
    lines["PriorityType"] = "priority/multifactor" if policy.multifactor else "priority/basic"
    if factors := policy.multifactor:
        lines |= {name: str(getattr(factors, key)) for name, key in WEIGHTS.items()}
        lines |= {name: _time(getattr(factors, key)) for name, key in TIMES.items()}
        lines[PERIOD] = "" if factors.calc_period_s == CALC_PERIOD else _time(factors.calc_period_s)
        lines[RESET] = "" if factors.usage_reset == "none" else factors.usage_reset.upper()
        lines["PriorityFavorSmall"] = "YES" if factors.favor_small else "NO"
        lines["PriorityFlags"] = ",".join([RELATIVE] * factors.small_relative_to_time + current.other_flags)
    return lines


def _exportable(settings: dict[str, Any]) -> Slurm:
    if settings["policy"] != "slurm" or settings.get("priority", "fcfs") not in ("fcfs", "multifactor"):
        raise InputError(
            f"only a policy simulated as `slurm` can be exported, and this is {settings['policy']}: gains under "
            "another planner may not carry over. Search with space: slurm"
        )
    return parse(Slurm, settings)


def _before_and_after(policy: Slurm, site: SlurmConf) -> tuple[dict[str, str], dict[str, str]]:
    """Whatever the policy does not change stays as the site wrote it, if the run has kept that."""
    own = parse(Slurm, site.policy)
    old, new = _lines(own, site), _lines(policy, site)
    if site.settings is None:
        return old, old | new
    after = site.settings | {name: value for name, value in new.items() if value != old.get(name)}
    if policy.multifactor and not own.multifactor:  # the site's other keys were idle, and most need not be written
        needless = {name for name, value in _lines(_PLAIN, site).items() if new[name] == value} - {"PriorityType"}
        after = {name: value for name, value in after.items() if name in site.settings or name not in needless}
    items = parameter_items(site.settings.get(_LINE))
    if policy.backfill and items.get("bf_interval", "").endswith("=-1"):
        del items["bf_interval"]
    for name in (*PARAMETERS, *RARER_PARAMETERS):
        if (value := getattr(policy, name)) != getattr(own, name):
            items[name] = "" if value is None else f"{name}={value}"
    return site.settings, after | {_LINE: ",".join(filter(None, items.values()))}


def _facts(site: SlurmConf) -> Facts:
    pairs = [pair for _, line in walk(site.files) for pair in line.pairs] if site.files else []
    longest = max((seconds(value, 0) for key, value in pairs if key.lower() == "maxtime"), default=0)
    return Facts((site.version[0], site.version[1]) if site.version else NEW_DEFAULTS, None, longest)


def write_slurm_conf(settings: dict[str, Any], current: SlurmConf | None) -> str:
    """The lines that set this policy, each marked if it changes `current`."""
    policy, site = _exportable(settings), current or SlurmConf(settings)
    (before, wanted), facts, text = _before_and_after(policy, site), _facts(site), []
    after = without_overridden(before if current else {}, wanted, facts.version)
    for name, usual in _lines(policy, site).items():
        old, value = before.get(name, ""), after.get(name, usual * (name == "PriorityType"))
        if value or old:
            line = f"{name}={value}" if value else f"# Remove {name}"
            is_same = current is None or name not in after or value == old
            text.append(line if is_same else f"{line}  # changed from {old or 'its default'}")
    if policy.multifactor and (policy.multifactor.weight_age or policy.multifactor.weight_fairshare):
        text.append("# The age and fair-share factors need accounting through slurmdbd.")
    if current is None:
        text.append("# Add any other SchedulerParameters and PriorityFlags that you use: these lines replace yours.")
    hazards = setting_hazards(before if current else {}, wanted, facts)
    return "\n".join(text) + "\n" + comments(f"Hazard: {hazard}" for hazard in hazards)


def pooled_patch(settings: dict[str, Any], current: SlurmConf | None) -> Patch:
    policy, site = _exportable(settings), current or SlurmConf(settings)
    (before, wanted), facts, notes = _before_and_after(policy, site), _facts(site), []
    before = before if current else {}
    after = without_overridden(before, wanted, facts.version)
    if current is None:
        changes = [Change(name, UNKNOWN, value) for name, value in after.items() if value]
    else:
        changes = setting_changes(before, after, facts.version)
    if current and site.version is None:
        notes.append("Slurm's version is not known, so the defaults are taken to be those of 23.11.")
        if "PriorityType" not in after and any(one.key.startswith("Priority") for one in changes):
            changes.append(Change("PriorityType", "", default_settings(facts.version)["PriorityType"]))
    target = Target(facts.version, site.files, before.get("ClusterName", ""), notes=notes)
    return assemble(changes, setting_hazards(before, wanted, facts), target)
