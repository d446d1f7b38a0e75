"""Reading a site's priority and backfill settings from `slurm.conf`, and writing a policy as its lines."""

import re
from dataclasses import dataclass, field
from typing import Any

from simcore.batch.policies import Multifactor, Slurm
from simcore.errors import InputError, at, shown, unknown
from simcore.models import parse

_WEIGHTS = {
    "PriorityWeightAge": "weight_age",
    "PriorityWeightJobSize": "weight_size",
    "PriorityWeightFairshare": "weight_fairshare",
    "PriorityWeightPartition": "weight_partition",
    "PriorityWeightQOS": "weight_qos",
}
_TIMES = {"PriorityMaxAge": "max_age_s", "PriorityDecayHalfLife": "half_life_s"}
_PARAMETERS = ("bf_interval", "bf_max_job_test", "bf_max_job_user", "bf_resolution", "bf_window", "default_queue_depth")
_RELATIVE = "SMALL_RELATIVE_TO_TIME"
_MODELLED = (
    "PriorityType",
    "SchedulerType",
    "PriorityFavorSmall",
    "PriorityFlags",
    "SchedulerParameters",
    *_WEIGHTS,
    *_TIMES,
)
_SHAPES_THE_SCHEDULE = re.compile(
    "priority|preempt|partitionname|fairshare|accountingstorageenforce|topologyplugin|overtimelimit"
)
_TIME = re.compile(r"(?:(\d{1,6})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?", re.ASCII)


@dataclass(frozen=True)
class SlurmConf:
    policy: dict[str, Any]
    other_parameters: list[str] = field(default_factory=list)  # of SchedulerParameters; an export keeps them
    other_flags: list[str] = field(default_factory=list)  # of PriorityFlags, likewise
    not_modelled: list[str] = field(default_factory=list)


def read_slurm_conf(text: str) -> SlurmConf:
    settings, ignored = _settings(text)
    if not settings.keys() & {*map(str.lower, _MODELLED), "clustername", "slurmctldhost", "controlmachine"}:
        raise InputError("has no Key=Value line of Slurm's; give a slurm.conf, or the output of `scontrol show config`")
    known = {name: settings.pop(name.lower()) for name in _MODELLED if name.lower() in settings}
    ignored += [written for key, (_, written, _) in settings.items() if _SHAPES_THE_SCHEDULE.match(key)]
    ignored += [
        f"{name} (outside SchedulerParameters; remove the space before it)" for name in _PARAMETERS if name in settings
    ]
    values = {name: value for name, (_, _, value) in known.items()}
    for name, kinds in (
        ("PriorityType", ("priority/multifactor", "priority/basic")),
        ("SchedulerType", ("sched/backfill", "sched/builtin")),
    ):
        if values.get(name, kinds[0]).lower() not in kinds:
            raise InputError(f"line {known[name][0]}: {unknown(name, values[name], kinds)}")
    flags = _items(values.get("PriorityFlags", "").upper())
    policy: dict[str, Any] = {"backfill": values.get("SchedulerType", "").lower() != "sched/builtin"}
    if "PriorityType" not in values:
        ignored.append("no PriorityType: taken as priority/multifactor, though Debian 12's Slurm takes priority/basic")
    if values.get("PriorityType", "").lower() != "priority/basic":
        factors: dict[str, Any] = {
            "small_relative_to_time": _RELATIVE in flags,
            "favor_small": values.get("PriorityFavorSmall", "no"),
        }
        for name, key in (_WEIGHTS | _TIMES).items():
            if name in values:
                with at(f"line {known[name][0]}, {name}"):
                    factors[key] = _minutes(values[name]) * 60 if name in _TIMES else values[name]
                    parse(Multifactor, {key: factors[key]})
        policy |= {"priority": "multifactor", "multifactor": factors}
    others = _read_parameters(_items(values.get("SchedulerParameters", "")), policy, ignored)
    flags = [flag for flag in flags if flag != _RELATIVE]
    ignored += [f"SchedulerParameters {item}" for item in others] + [f"PriorityFlags {flag}" for flag in flags]
    return SlurmConf(parse(Slurm, policy).to_dict(), others, flags, ignored)


def _settings(text: str) -> tuple[dict[str, tuple[int, str, str]], list[str]]:
    """By lower-case key: its line, its spelling and its value. The last of a repeated key counts, as in Slurm."""
    settings, includes, pending = {}, [], ""
    for number, raw in enumerate(text.splitlines(), 1):
        line = pending + re.split(r"(?<!\\)#", raw)[0].rstrip()
        pending = line[:-1] if line.endswith("\\") else ""
        if pending:
            continue
        if re.match(r"\s*include\s", line, re.IGNORECASE):
            includes.append(f"{line.strip()} (not read; paste its lines in)")
        for key, value in re.findall(r'(?<!\S)(\w+)\s*=\s*("[^"]*"|\S*)', line):
            if value not in ("", "(null)", "NONE", "0") or key.lower() in map(str.lower, _MODELLED):
                settings[key.lower()] = number, key, "" if value == "(null)" else value.strip('"')
            if key.lower() in ("partitionname", "nodename"):
                break  # the rest of the line describes that
    return settings, includes


def _items(value: str) -> list[str]:
    return [item for item in value.split(",") if item]


def _minutes(text: str) -> int:
    """Slurm's `minutes`, `minutes:seconds`, `hours:minutes:seconds` and `days-hours[:minutes[:seconds]]`."""
    match = _TIME.fullmatch(text)
    if match is None:
        raise InputError(f"{shown(text)} is not a Slurm time, such as 7-0 or 12:00:00")
    units = (3600, 60, 1) if match[1] or match[4] else (60, 1, 0)
    seconds = 86400 * int(match[1] or 0) + sum(unit * int(part or 0) for unit, part in zip(units, match.groups()[1:]))
    return -(-seconds // 60)


def _read_parameters(items: list[str], policy: dict[str, Any], ignored: list[str]) -> list[str]:
    """Put the parameters that are modelled into `policy`, and return the others."""
    pairs = [(name.lower(), value) for name, _, value in (item.partition("=") for item in items)]
    for name, value in sorted(pair for pair in pairs if pair[0] in _PARAMETERS):
        if (name, value) == ("bf_interval", "-1"):
            policy["backfill"] = False
            continue
        try:
            parse(Slurm, {"bf_max_job_test": policy.get("bf_max_job_test", 500), name: value})
            policy[name] = value
        except InputError:
            ignored.append(f"SchedulerParameters {name}={value} (out of range, so Slurm uses its default)")
    return [item for item, (name, _) in zip(items, pairs) if name not in _PARAMETERS]


def _lines(policy: Slurm, current: SlurmConf) -> dict[str, str]:
    lines = {"SchedulerType": "sched/backfill" if policy.backfill else "sched/builtin"}
    parameters = [f"{name}={getattr(policy, name)}" for name in _PARAMETERS]
    lines["SchedulerParameters"] = ",".join(parameters + current.other_parameters)
    lines["PriorityType"] = "priority/multifactor" if policy.multifactor else "priority/basic"
    if factors := policy.multifactor:
        lines |= {name: str(getattr(factors, key)) for name, key in _WEIGHTS.items()}
        for name, key in _TIMES.items():
            hours, minutes = divmod(int(getattr(factors, key)) // 60, 60)
            lines[name] = f"{hours // 24}-{hours % 24:02}:{minutes:02}:00"
        lines["PriorityFavorSmall"] = "YES" if factors.favor_small else "NO"
        lines["PriorityFlags"] = ",".join([_RELATIVE] * factors.small_relative_to_time + current.other_flags)
    return lines


def write_slurm_conf(settings: dict[str, Any], current: SlurmConf | None) -> str:
    """The lines that set this policy, each marked if it changes `current`."""
    if settings["policy"] != "slurm" or settings.get("priority", "fcfs") not in ("fcfs", "multifactor"):
        raise InputError(
            f"only a policy simulated as `slurm` can be exported, and this is {settings['policy']}: gains under "
            "another planner may not carry over. Search with space: slurm"
        )
    policy, site = parse(Slurm, settings), current or SlurmConf(settings)
    before, text = _lines(parse(Slurm, site.policy), site), []
    for name, value in _lines(policy, site).items():
        old = before.get(name, "")
        if value or old:
            line = f"{name}={value}" if value else f"# Remove {name}"
            text.append(line if value == old else f"{line}  # changed from {old or 'its default'}")
    if policy.multifactor and (policy.multifactor.weight_age or policy.multifactor.weight_fairshare):
        text.append("# The age and fair-share factors need accounting through slurmdbd.")
    if current is None:
        text.append("# Add any other SchedulerParameters and PriorityFlags that you use: these lines replace yours.")
    return "\n".join(text) + "\n"
