"""Reading a site's priority and backfill settings from `slurm.conf`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simcore.batch.settings.policies import Multifactor, Slurm
from simcore.inputs.errors import InputError, at, naming, unknown
from simcore.inputs.files import read_bytes
from simcore.inputs.models import parse
from simcore.slurmconf.syntax import comma_list, conf_lines, slurm_minutes

WEIGHTS = {
    "PriorityWeightAge": "weight_age",
    "PriorityWeightJobSize": "weight_size",
    "PriorityWeightFairshare": "weight_fairshare",
    "PriorityWeightPartition": "weight_partition",
    "PriorityWeightQOS": "weight_qos",
}
TIMES = {"PriorityMaxAge": "max_age_s", "PriorityDecayHalfLife": "half_life_s"}
PARAMETERS = ("bf_interval", "bf_max_job_test", "bf_max_job_user", "bf_resolution", "bf_window", "default_queue_depth")
# An export names these only where the site does, or where they are not at their defaults.
RARER_PARAMETERS = (
    *("sched_interval", "batch_sched_delay", "bf_node_space_size"),
    *("bf_max_job_assoc", "bf_max_job_part", "bf_max_job_user_part"),
    *("bf_min_age_reserve", "bf_min_prio_reserve", "bf_job_part_count_reserve"),
)
PERIOD, RESET = "PriorityCalcPeriod", "PriorityUsageResetPeriod"
RELATIVE = "SMALL_RELATIVE_TO_TIME"
_MODELLED = (
    "PriorityType",
    "SchedulerType",
    "PriorityFavorSmall",
    "PriorityFlags",
    "SchedulerParameters",
    *WEIGHTS,
    *TIMES,
    PERIOD,
    RESET,
)
_ALL_PARAMETERS = (*PARAMETERS, *RARER_PARAMETERS)
_SHAPES_THE_SCHEDULE = re.compile(
    "priority|preempt|partitionname|fairshare|accountingstorageenforce|topologyplugin|overtimelimit"
)


@dataclass(frozen=True)
class SlurmConf:
    policy: dict[str, Any]
    other_parameters: list[str] = field(default_factory=list)  # those not in PARAMETERS; an export keeps them
    other_flags: list[str] = field(default_factory=list)  # of PriorityFlags, likewise
    not_modelled: list[str] = field(default_factory=list)


def load_slurm_conf(path: Path) -> SlurmConf:
    with naming(path):
        return read_slurm_conf(read_bytes(path).decode("utf-8-sig", "replace"))  # only ASCII matters


def read_slurm_conf(text: str) -> SlurmConf:
    settings, ignored = _settings(text)
    if not settings.keys() & {*map(str.lower, _MODELLED), "clustername", "slurmctldhost", "controlmachine"}:
        raise InputError("has no Key=Value line of Slurm's; give a slurm.conf, or the output of `scontrol show config`")
    known = {name: settings.pop(name.lower()) for name in _MODELLED if name.lower() in settings}
    ignored += [written for key, (_, written, _) in settings.items() if _SHAPES_THE_SCHEDULE.match(key)]
    ignored += [
        f"{name} (outside SchedulerParameters; remove the space before it)"
        for name in _ALL_PARAMETERS
        if name in settings
    ]
    values = {name: value for name, (_, _, value) in known.items()}
    for name, kinds in (
        ("PriorityType", ("priority/multifactor", "priority/basic")),
        ("SchedulerType", ("sched/backfill", "sched/builtin")),
    ):
        if values.get(name, kinds[0]).lower() not in kinds:
            raise InputError(f"line {known[name][0]}: {unknown(name, values[name], kinds)}")
    flags = comma_list(values.get("PriorityFlags", "").upper())
    policy: dict[str, Any] = {"backfill": values.get("SchedulerType", "").lower() != "sched/builtin"}
    if "PriorityType" not in values:
        ignored.append("no PriorityType: taken as priority/multifactor, though Debian 12's Slurm takes priority/basic")
    if values.get("PriorityType", "").lower() != "priority/basic":
        factors: dict[str, Any] = {
            "small_relative_to_time": RELATIVE in flags,
            "favor_small": values.get("PriorityFavorSmall", "no"),
        }
        for name, key in (WEIGHTS | TIMES | {PERIOD: "calc_period_s", RESET: "usage_reset"}).items():
            if name in values:
                with at(f"line {known[name][0]}, {name}"):
                    factors[key] = _factor(name, values[name])
                    parse(Multifactor, {key: factors[key]})
        if "accountingstoragetype" in settings:
            _drop_without_slurmdbd(settings["accountingstoragetype"][2], factors, ignored)
        policy |= {"priority": "multifactor", "multifactor": factors}
    others = _read_parameters(comma_list(values.get("SchedulerParameters", "")), policy, ignored)
    flags = [flag for flag in flags if flag != RELATIVE]
    ignored += [f"SchedulerParameters {item}" for item in others if parameter_name(item) not in RARER_PARAMETERS]
    ignored += [f"PriorityFlags {flag}" for flag in flags]
    return SlurmConf(parse(Slurm, policy).to_dict(), others, flags, ignored)


def parameter_name(item: str) -> str:
    """Of one item of SchedulerParameters."""
    return item.partition("=")[0].lower()


def _factor(name: str, value: str) -> str | int:
    if name == RESET:  # NOW clears usage once, as Slurm starts, and a replay has none before then
        return "none" if value.lower() in ("", "now") else value.lower()
    return value if name in WEIGHTS else slurm_minutes(value) * 60


def _drop_without_slurmdbd(storage: str, factors: dict[str, Any], ignored: list[str]) -> None:
    if "slurmdbd" not in storage.lower():
        given = parse(Multifactor, factors)
        for name in ("PriorityWeightAge", "PriorityWeightFairshare"):
            if getattr(given, WEIGHTS[name]):
                del factors[WEIGHTS[name]]
                ignored.append(f"{name} (Slurm takes it as 0, since AccountingStorageType is not slurmdbd)")


def _settings(text: str) -> tuple[dict[str, tuple[int, str, str]], list[str]]:
    """By lower-case key: its line, its spelling and its value. The last of a repeated key counts, as in Slurm."""
    settings, includes = {}, []
    for line in conf_lines(text):
        if line.included is not None:
            includes.append(f"{line.text.strip()} (not read; paste its lines in)")
        for key, value in line.pairs:
            if value not in ("", "(null)", "NONE", "0") or key.lower() in map(str.lower, _MODELLED):
                settings[key.lower()] = line.number, key, "" if value == "(null)" else value
            if key.lower() in ("partitionname", "nodename"):
                break  # the rest of the line describes that
    return settings, includes


def _read_parameters(items: list[str], policy: dict[str, Any], ignored: list[str]) -> list[str]:
    """Put the parameters that are modelled into `policy`, and return all but `PARAMETERS`."""
    pairs = [(name.lower(), value) for name, _, value in (item.partition("=") for item in items)]
    for name, value in sorted(pair for pair in pairs if pair[0] in _ALL_PARAMETERS):
        if (name, value) == ("bf_interval", "-1"):
            policy["backfill"] = False
            continue
        try:
            parse(Slurm, {name: value})
            policy[name] = value
        except InputError:
            ignored.append(f"SchedulerParameters {name}={value} (out of range, so Slurm uses its default)")
    return [item for item, (name, _) in zip(items, pairs) if name not in PARAMETERS]
