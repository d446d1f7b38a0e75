"""The `plan` command."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from search.cli import options as shared
from search.cli.changes import Shakes
from search.cli.output import note, print_json, print_table, say
from simcore.inputs.errors import InputError, shown


def plan(
    site: Annotated[Path, Argument(metavar="SITE", help="A site's folder, from `collect`.", show_default=False)],
    targets: Annotated[
        list[str], Option("--target", metavar="EXPR", help="A ceiling such as 'wait.p95 <= 4h'. Repeatable.")
    ],
    prices: Annotated[
        list[str],
        Option("--price", metavar="PARTITION=PRICE", help="What one more node costs; in Kueue, a GPU. Repeatable."),
    ],
    load: Annotated[str | None, Option(metavar="FACTOR", help="Jobs arrive faster: 1.3, or +30%.")] = None,
    new_nodes: Annotated[
        str | None,
        Option(
            metavar="YAML|FILE", help="New kinds of node, for --price: '{big: {partition: batch, CPUs: 128, ...}}'."
        ),
    ] = None,
    remove: Annotated[
        list[str] | None, Option(metavar="NODES|PARTITION=N", help="Retire these nodes first. Repeatable.")
    ] = None,
    most: Annotated[
        list[str] | None,
        Option(
            metavar="PARTITION=N", help="Buy at most N nodes; by default 3 times the partition's size, and at least 16."
        ),
    ] = None,
    policy: Annotated[
        str | None, Option(metavar="FILE", help="Settings to change as well: a slurm.conf, or YAML.")
    ] = None,
    timezone: shared.Timezone = None,
    shakes: Shakes = None,
    json: shared.Json = False,
) -> None:
    """Find the cheapest nodes with which waits meet your targets, or what binds if no purchase helps.

    Example: schedfront plan site/ --target 'wait.p95 <= 4h' --load +30% --price gpu=180000 --price batch=12000
    """
    from search.api.capacity import as_json, capacity_plan
    from search.cli.inputs import read_jobs, read_policy, yaml_argument
    from search.report import capacity
    from simcore.model.building import family_of_folder
    from simcore.model.registry import terms_of

    need: dict[str, Any] = {"targets": targets, "load": load, "remove": remove or ()}
    need |= {"prices": _numbers("--price", prices), "most": _numbers("--most", most or [])}
    need["new_nodes"] = new_nodes and yaml_argument(new_nodes, "--new-nodes").data
    settings = read_policy(policy or "current", family_of_folder(site)).policy
    workload = read_jobs(site, shared.given(None, timezone=timezone))
    for caveat in workload.caveats():
        note(f"note: {caveat}")
    found = capacity_plan(workload, need, settings, shakes, progress=True)
    if json:
        print_json(as_json(found, terms_of(workload)))
        return
    for sentence in (f"Verdict: {found.verdict}", *capacity.answer(found, terms_of(workload)), ""):
        say(sentence)
    print_table(capacity.targets_table(found), text_columns=(0, 6))
    say("")
    if doubts := list(capacity.uncertainty(found)):
        for sentence in (*doubts, ""):
            say(sentence)
    if len(table := capacity.frontier_table(found)) > 2:
        say("The frontier of cost against waits:")
        print_table(table, text_columns=(len(table[0]) - 1,))
        say("")
    say(capacity.method(found))


def _numbers(option: str, pairs: list[str]) -> dict[str, float]:
    """Parse NAME=NUMBER pairs. A separator of thousands is refused, since 12.000 and 12,000 may each mean twelve."""
    found = {}
    for pair in pairs:
        if not (match := re.fullmatch(r"\s*([^=\s]+)\s*=\s*([0-9]{1,12}(?:\.[0-9]{1,2})?)\s*", pair)):
            example = "gpu=180000" if option == "--price" else "gpu=8"
            raise InputError(f"{option} {shown(pair)}: write PARTITION=NUMBER with no separators, as in {example}")
        if match[1] in found:
            raise InputError(f"{option} gives {match[1]} twice; keep one")
        found[match[1]] = float(match[2])
    return found
