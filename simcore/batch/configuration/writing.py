"""Writing a policy as lines of `slurm.conf`."""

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
    return [f"{name}={getattr(policy, name)}" for name in names] + kept


def _lines(policy: Slurm, current: SlurmConf) -> dict[str, str]:
    lines = {"SchedulerType": "sched/backfill" if policy.backfill else "sched/builtin"}
    lines["SchedulerParameters"] = ",".join(_parameters(policy, current))
    lines["PriorityType"] = "priority/multifactor" if policy.multifactor else "priority/basic"
    if factors := policy.multifactor:
        lines |= {name: str(getattr(factors, key)) for name, key in WEIGHTS.items()}
        lines |= {name: _time(getattr(factors, key)) for name, key in TIMES.items()}
        lines[PERIOD] = "" if factors.calc_period_s == CALC_PERIOD else _time(factors.calc_period_s)
        lines[RESET] = "" if factors.usage_reset == "none" else factors.usage_reset.upper()
        lines["PriorityFavorSmall"] = "YES" if factors.favor_small else "NO"
        lines["PriorityFlags"] = ",".join([RELATIVE] * factors.small_relative_to_time + current.other_flags)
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
