"""Reading a site's priority and backfill settings from `slurm.conf`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simcore.batch.settings.policies import Multifactor, Slurm
from simcore.inputs.errors import InputError, at, naming, unknown
from simcore.inputs.files import read_bytes
from simcore.inputs.models import parse
from simcore.slurmconf.conf import Included
from simcore.slurmconf.defaults import NEW_DEFAULTS, Version, default_parameters, default_settings
from simcore.slurmconf.files import MAIN, Files, kept_files, on_disk, walk
from simcore.slurmconf.syntax import comma_list, slurm_minutes
from simcore.slurmconf.values import ENDLESS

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
_FOR_EXPORT = (
    *("ClusterName", "PriorityWeightAssoc", "PriorityWeightTRES", "AccountingStorageType", "AccountingStorageEnforce"),
)
_SHOWN = "scontrol-config.txt"
_LONGEST = 300_000_000  # seconds: the most that a policy takes, which stands for INFINITE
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
    # A run of release 1 has none of these.
    settings: dict[str, str] | None = None  # those that bear on an export, as the site wrote them
    files: dict[str, str] = field(default_factory=dict)  # none if it is scontrol's output that was read
    version: list[int] | None = None


def load_slurm_conf(path: Path) -> SlurmConf:
    """Slurm's version is in the output of `scontrol show config`, which this may be or lie beside."""
    with naming(path):
        text = read_bytes(path).decode("utf-8-sig", "replace")  # only ASCII matters
        beside = [one for one in (path.parent / name for name in (_SHOWN, f"{_SHOWN}.gz")) if one.is_file()]
        shown = read_bytes(beside[0]).decode("utf-8", "replace") if beside else ""
        return read_slurm_conf(text, on_disk(path, text), _version(shown))


def _version(shown: str) -> Version | None:
    match = re.search(r"^SLURM_VERSION\s*=\s*(\d\d)\.(\d\d)", shown, re.MULTILINE)
    return (int(match[1]), int(match[2])) if match else None


def read_slurm_conf(
    text: str, included: Included = lambda name, place: {}, version: Version | None = None
) -> SlurmConf:
    files, version = kept_files(text, included), _version(text) or version
    settings, ignored = _settings(files)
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
            raise InputError(f"{known[name][0]}: {unknown(name, values[name], kinds)}")
    flags = comma_list(values.get("PriorityFlags", "").upper())
    policy: dict[str, Any] = {"backfill": values.get("SchedulerType", "").lower() != "sched/builtin"}
    defaults = default_settings(version or NEW_DEFAULTS)
    if "PriorityType" not in values and version is None:
        ignored.append(
            "no PriorityType: taken as priority/multifactor, as from Slurm 23.11, though earlier versions take "
            f"priority/basic; to give the version, save the output of `scontrol show config` beside it as {_SHOWN}"
        )
    if (defaults | values)["PriorityType"].lower() != "priority/basic":
        factors: dict[str, Any] = {
            "small_relative_to_time": RELATIVE in flags,
            "favor_small": _switch(values.get("PriorityFavorSmall", "no")),
        }
        for name, key in (WEIGHTS | TIMES | {PERIOD: "calc_period_s", RESET: "usage_reset"}).items():
            if name in values:
                with at(f"{known[name][0]}, {name}"):
                    factors[key] = _factor(name, values[name])
                    parse(Multifactor, {key: factors[key]})
        if "accountingstoragetype" in settings:
            _drop_without_slurmdbd(settings["accountingstoragetype"][2], factors, ignored)
        policy |= {"priority": "multifactor", "multifactor": factors}
    policy["bf_max_job_test"] = default_parameters(version or NEW_DEFAULTS)["bf_max_job_test"]
    others = _read_parameters(comma_list(values.get("SchedulerParameters", "")), policy, ignored)
    flags = [flag for flag in flags if flag != RELATIVE]
    ignored += [f"SchedulerParameters {item}" for item in others if parameter_name(item) not in RARER_PARAMETERS]
    ignored += [f"PriorityFlags {flag}" for flag in flags]
    values |= {name: settings[name.lower()][2] for name in _FOR_EXPORT if name.lower() in settings}
    is_shown = bool(settings.keys() & {"slurm_version", "boot_time", "hash_val"})
    kept, numbers = {} if is_shown else files, list(version) if version else None
    return SlurmConf(parse(Slurm, policy).to_dict(), others, flags, ignored, values, kept, numbers)


def _switch(value: str) -> str:
    return {"up": "yes", "down": "no"}.get(value.lower(), value)


def parameter_name(item: str) -> str:
    """Of one item of SchedulerParameters."""
    return item.partition("=")[0].lower()


def _factor(name: str, value: str) -> str | int:
    if name == RESET:  # NOW clears usage once, as Slurm starts, and a replay has none before then
        return "none" if value.lower() in ("", "now") else value.lower()
    if name in WEIGHTS:
        return 2**32 - 1 if value.lower() in ("unlimited", "infinite") else value
    return _LONGEST if value.lower() in ENDLESS else min(slurm_minutes(value) * 60, _LONGEST)


def _drop_without_slurmdbd(storage: str, factors: dict[str, Any], ignored: list[str]) -> None:
    if "slurmdbd" not in storage.lower():
        given = parse(Multifactor, factors)
        for name in ("PriorityWeightAge", "PriorityWeightFairshare"):
            if getattr(given, WEIGHTS[name]):
                del factors[WEIGHTS[name]]
                ignored.append(f"{name} (Slurm takes it as 0, since AccountingStorageType is not slurmdbd)")


def _settings(files: Files) -> tuple[dict[str, tuple[str, str, str]], list[str]]:
    """By lower-case key: its place, its spelling and its value. The last of a repeated key counts, as in Slurm."""
    settings, includes = {}, []
    for name, line in walk(files):
        place = f"line {line.number}" if name == MAIN else f"{name}, line {line.number}"
        if line.included is not None:
            includes.append(f"{line.text.strip()} (not found; put the file beside this one)")
        for key, value in line.pairs:
            if value not in ("", "(null)", "NONE", "0") or key.lower() in map(str.lower, _MODELLED):
                settings[key.lower()] = place, key, "" if value == "(null)" else value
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
