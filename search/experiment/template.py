"""The commented experiment that `init` writes."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from search.evaluation.periods import training_jobs, usual_holdout
from search.experiment.model import labelled
from search.experiment.site_file import SITE
from search.samplers.registry import SAMPLERS
from search.spaces.around import NO_LIMIT, Around, Ladder, Options
from search.spaces.registry import SPACES, default_space, make_space, spaces_of
from simcore.inputs.errors import InputError, at, counted
from simcore.inputs.times import format_duration
from simcore.inputs.yaml_text import inline
from simcore.model.registry import cluster_settings
from simcore.model.scenario import Scenario

_FEWEST_JOBS = 100  # for a constraint by period
_STEADY_JOBS = 3_000  # with fewer, chance alone moves a period's longest wait by more than a tenth
_AUTO_BUDGET = "budget: auto  # stops when further gain is within the replay's noise; a number is spent in full"
_FIXED_BUDGET = "budget: 512  # evaluations for each search and seed; raise it and run again to extend the run"


class Extras(NamedTuple):
    """What the user gave `init` beside a log and a cluster."""

    site_policy: Any = None
    site_path: str | None = None  # stands in for the cluster
    current: str | None = None
    requests: tuple[str, ...] = ()  # of the space's `params`
    has_own_nodes: bool = False  # whether `current` is replayed on nodes that other policies are not


def starter_experiment(
    name: str, recipe: Mapping[str, Any], notes: Mapping[str, str], scenario: Scenario, extras: Extras
) -> str:
    """Write a commented experiment. `notes` holds comments for keys of the workload, and for `cluster`."""
    site_policy, site_path = extras.site_policy, extras.site_path
    family, workload = scenario.family, scenario.workload
    starter = family.starter(workload, site_policy is not None, extras.current is not None)
    objectives = starter.objectives or family.objectives
    spaces = sorted(spaces_of(family.name), key=lambda name: name != starter.space)
    baselines: Any = ["current"] if extras.has_own_nodes else list(family.baselines)
    if site_policy is not None and not extras.has_own_nodes:
        baselines = [SITE, *baselines] if site_path else labelled([SITE, *baselines]) | {SITE: site_policy}
    elif workload.in_force and family.decide:
        baselines = {"in_force": workload.in_force["policy"]} | labelled(baselines)
    elif starter.baselines:
        baselines = {name: {"policy": name} for name in starter.baselines} | labelled(baselines)
    baseline = "current" if extras.current else next(iter(baselines))
    is_long = len(workload) >= _FEWEST_JOBS
    limit = f'# constraints: ["{objectives[-1]} <= 1.5 * {baseline}"]'
    if starter.guard:
        factor = 1.1 if len(workload) >= _STEADY_JOBS else 1.5
        limits = [f"wait.max <= {factor} * {starter.guard} in 7 of 8 periods", *starter.limits]
        limit = f"{'' if is_long else '# '}constraints: {json.dumps(limits)}"
    site = [line for comment in starter.comments for line in (*(f"# {text}" for text in comment.splitlines()), "")]
    load = workload.load(scenario.cluster.capacity)

    def line(key: str, value: Any, indent: str = "") -> str:
        return f"{indent}{key}: {inline(value)}" + (f"  # {notes[key]}" if key in notes else "")

    lines = [
        f"# {counted(len(workload), 'job[s]')} over {format_duration(workload.span)}, "
        f"offering this cluster a load of {load:.2f}.",
        line("name", name),
        "",
        "workload:  # paths are relative to this file",
        *(line(key, value, "  ") for key, value in recipe.items()),
        "",
        line("cluster", site_path or cluster_settings(scenario.cluster, exclude_defaults=True)),
        *[line("current", extras.current)] * bool(extras.current),
        "",
        *site,
        "# Metrics. Those marked * take .avg, .max, .sum or a percentile such as .p99.",
        *(
            f"#   {key + '*' * (not quantity.whole_run):<18} {quantity.about}"
            for key, quantity in family.quantities.items()
        ),
        line("objectives", list(objectives)),
        *[line("metrics", list(starter.metrics)) + "  # stored beside the objectives"] * bool(starter.metrics),
        "",
        "# Limits are absolute, or relative to a baseline. One that holds in most periods tends to hold on later jobs.",
        *(
            f'# To protect groups, add such as "wait.avg <= 1.2 * {starter.guard} + 5m for every {group}".'
            for column, group in (("group", "account"), ("team", "team"))
            if starter.guard and column in workload
        ),
        limit,
        "",
        "# Gains are measured against the first baseline.",
        line("baselines", baselines),
        "",
        _AUTO_BUDGET if issubclass(SPACES[spaces[0]], Around) else _FIXED_BUDGET,
        "# time_limit: 30m  # the run then ends within about this time, with its test and report",
        "seeds: [0]",
        "",
        f"# Spaces, the default first: {', '.join(spaces)}.",
        f"# Samplers: {', '.join(SAMPLERS)}.",
        "searches:",
        *_search(spaces[0], scenario, extras.requests),
        "",
        "# The search sees the earlier jobs, and its result is tested on this share of later ones. 0 holds none out.",
        ("" if is_long else "# ") + "validation: {holdout: 0.3}",
    ]
    return "\n".join(lines) + "\n"


def _search(name: str, scenario: Scenario, requests: tuple[str, ...]) -> list[str]:
    if not issubclass(SPACES[name], Around) and not requests:
        is_usual = name == default_space(scenario.family.name)  # left unsaid, the space follows `current`
        return [f"  default: {{{'' if is_usual else f'space: {name}, '}sampler: auto}}"]
    if scenario.family.folders is None:
        if requests:
            raise InputError(f"--{requests[0]} needs a site's folder as the log; `schedfront collect` makes one")
        return [f"  default: {{space: {name}, sampler: auto}}  # round changes to slurm.conf; the run ends in a patch"]
    # What is worth searching is judged from the jobs that the search will see.
    jobs = len(scenario.workload)
    seen = scenario.with_jobs(scenario.workload.take(slice(training_jobs(jobs, usual_holdout(jobs)))))
    with at(f"--{' --'.join(requests)}"):
        SPACES[name](scenario.workload, scenario.cluster, dict.fromkeys(requests, True))  # names the flag at fault
    space = make_space(name, seen, dict.fromkeys(requests, True))
    lines = [
        "  default:",
        f"    space: {name}  # round changes to the site's own settings; the run ends in a small patch",
        "    sampler: auto",
        "    params:  # true searches a setting, false keeps the site's, and [low, high] gives a range",
    ]
    for key in space.free:
        if isinstance(ladder := space.ranges[key], Ladder):
            own, low, high = (
                "no limit" if x == NO_LIMIT else x for x in (ladder.own, *ladder.steps[:: len(ladder.steps) - 1])
            )
            if NO_LIMIT not in ladder.steps and key in getattr(space, "holding", ()):
                lines.append(f"      {inline(key)}: [{low}, {high}]  # now {own}, which holds jobs back")
            else:
                lines.append(f"      {inline(key)}: true  # now {own}; tries {low} to {high}")
        elif isinstance(ladder, Options):
            now, *others = dict.fromkeys(ladder.options)
            lines.append(f"      {inline(key)}: true  # now {now}; tries {', '.join(map(str, others))}")
    lines += [f"      # {key}: true  # left out, because {why}" for key, why in space.skipped.items()]
    offered = space.requests if isinstance(space, Around) else {}
    return lines + [f"      # {key}: true  # {about}" for key, about in offered.items() if key not in requests]
