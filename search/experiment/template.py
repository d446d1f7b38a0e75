"""The commented experiment that `init` writes."""

from collections.abc import Mapping
from typing import Any

from search.experiment.model import labelled
from search.experiment.site_file import SITE
from search.experiment.yaml_text import inline
from search.samplers.registry import SAMPLERS
from search.spaces.registry import spaces_of
from simcore.inputs.durations import format_duration
from simcore.model.registry import cluster_settings
from simcore.model.scenario import Scenario


def starter_experiment(
    name: str,
    recipe: Mapping[str, Any],
    notes: Mapping[str, str],
    scenario: Scenario,
    site_policy: Any,
    site_path: str | None,
) -> str:
    """`notes` holds comments for keys of the workload, and for `cluster`, which `site_path` may stand in for."""
    family, workload = scenario.family, scenario.workload
    starter, cost = family.starter(workload, site_policy is not None), family.objectives[-1]
    spaces = sorted(spaces_of(family.name), key=lambda name: name != starter.space)
    baselines: Any = list(family.baselines)
    if site_policy is not None:
        baselines = [SITE, *baselines] if site_path else labelled([SITE, *baselines]) | {SITE: site_policy}
    elif starter.baselines:
        baselines = {name: {"policy": name} for name in starter.baselines} | labelled(baselines)
    baseline = next(iter(baselines))
    site = [line for comment in starter.comments for line in (*(f"# {text}" for text in comment.splitlines()), "")]
    load = workload.load(scenario.cluster.capacity)

    def line(key: str, value: Any, indent: str = "") -> str:
        return f"{indent}{key}: {inline(value)}" + (f"  # {notes[key]}" if key in notes else "")

    lines = [
        f"# {len(workload):,} jobs over {format_duration(workload.span)}, offering this cluster a load of {load:.2f}.",
        line("name", name),
        "",
        "workload:  # paths are relative to this file",
        *(line(key, value, "  ") for key, value in recipe.items()),
        "",
        line("cluster", site_path or cluster_settings(scenario.cluster, exclude_defaults=True)),
        *(site or [""]),
        "# Metrics. Those marked * take .avg, .max, .sum or a percentile such as .p99.",
        *(
            f"#   {key + '*' * (not quantity.whole_run):<18} {quantity.about}"
            for key, quantity in family.quantities.items()
        ),
        line("objectives", list(family.objectives)),
        "",
        "# Limits are absolute, or relative to a baseline.",
        f'# constraints: ["{cost} <= 1.5 * {baseline}"]',
        "",
        "# Gains are told against the first.",
        line("baselines", baselines),
        "",
        "budget: 512  # evaluations for each search and seed; raise it and run again to extend the run",
        "seeds: [0]",
        "",
        f"# Spaces, the default first: {', '.join(spaces)}.",
        f"# Samplers: {', '.join(SAMPLERS)}.",
        "searches:",
        # Left unsaid, the space follows `current`.
        f"  default: {{{'' if spaces == spaces_of(family.name) else f'space: {spaces[0]}, '}sampler: auto}}",
        "",
        "# Search on the earlier jobs, and test the frontier on the later ones.",
        ("" if len(workload) >= 100 else "# ") + "validation: {holdout: 0.3}",
    ]
    return "\n".join(lines) + "\n"
