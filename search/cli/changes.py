"""Commands that weigh a change: `compare` before it is made, and `verify` after."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from search.cli import options as shared
from search.cli.output import note, print_json, print_table, say
from simcore.inputs.errors import InputError

if TYPE_CHECKING:
    from simcore.model.family import Terms
    from simcore.model.scenario import Scenario

Shakes = Annotated[
    int | None,
    Option(
        metavar="N",
        parser=shared.whole,
        help="How many replays with jittered arrivals measure the noise; 10, or 3 of a long log.",
    ),
]


@shared.reads_log
def compare(
    log: shared.Log,
    add_nodes: Annotated[
        list[str] | None, Option(metavar="N|PARTITION=N", help="Add N nodes, or remove some if N is below 0.")
    ] = None,
    user_jobs: Annotated[list[str] | None, Option(metavar="N", help="Each user may run N jobs at once.")] = None,
    move: Annotated[
        list[str] | None, Option(metavar="NODES=TO|N:FROM=TO", help="Move nodes to another partition.")
    ] = None,
    load: Annotated[list[str] | None, Option(metavar="FACTOR", help="Jobs arrive faster: 1.2, or +20%.")] = None,
    policies: Annotated[
        list[str] | None,
        Option("--policy", metavar="NAME|FILE", help="A slurm.conf, Kueue's objects, or YAML of changes."),
    ] = None,
    together: Annotated[bool, Option("--together", help="Make all the changes at once, not each alone.")] = False,
    base: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="The policy to compare with, if not the site's own or the default one."),
    ] = None,
    gpus: shared.Gpus = None,
    nodes: shared.Nodes = None,
    machines: shared.Machines = None,
    cluster: shared.ClusterSpec = None,
    metrics: shared.Metrics = None,
    shakes: Shakes = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For a site: write the change as a diff, with scripts to apply it.")
    ] = None,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Ask what a change would do, with the noise in each difference and who would wait longer.

    Each change may be repeated, and is set against things as they are. At a site, --policy takes any setting or limit,
    as in '{QOS: {normal: {MaxJobsPU: 50}}}', and rules for jobs, as in '{Jobs: [{time_limit: 1.5 * used}]}'.

    Example: schedfront compare site/ --add-nodes 8 --user-jobs 20 --load +20%
    """
    from search.api.questions import compare as compared
    from search.cli.inputs import read_cluster, read_policy, read_site
    from simcore.metrics.fidelity import disagreement
    from simcore.model.registry import parse_policy

    asked = {"policy": policies, "add_nodes": add_nodes, "move": move, "user_jobs": user_jobs, "load": load}
    pairs = [(key, value) for key, values in asked.items() for value in values or ()]
    if not pairs:
        raise InputError("give a change: --add-nodes, --user-jobs, --move, --load or --policy")
    if together and any(len(values or ()) > 1 for values in (policies, user_jobs, load)):
        raise InputError("--together can repeat only --add-nodes and --move; give each other option once")
    scenario = _scenario(log, reading, read_cluster(cluster, log, gpus=gpus, nodes=nodes, machines=machines))
    family = scenario.family

    def policy(spec: str) -> Any:
        chosen = read_policy(spec, family, cluster)
        with chosen.document.with_error_locations():
            # With other changes still to be made, it is checked against the jobs only after those.
            is_whole = spec == base or not (together and (add_nodes or move or user_jobs))
            return scenario.policy(chosen.policy) if is_whole else parse_policy(chosen.policy, family)

    changes = {
        f"--{key.replace('_', '-')} {value}": {key: policy(value) if key == "policy" else value} for key, value in pairs
    }
    if together:
        merged = {key: value for one in changes.values() for key, value in one.items()}
        label = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in pairs)
        changes = {label: merged | {"add_nodes": add_nodes, "move": move}}
    usual = (cluster and read_site(cluster).policy) or next(iter(family.baselines.values()))
    present = policy(base) if base else usual
    options: dict[str, Any] = {"metrics": metrics, "shakes": shakes, "out": out}
    found = compared(scenario.workload, scenario.cluster, present, changes, progress=True, **options)
    if json:
        print_json(found)
    for one in () if json else found:
        say(f"With {one['change']}:")
        _print_comparison(one, is_last=one is found[-1])
    advice = "See `schedfront audit`." if family.audit else family.terms.if_it_misfits
    if mismatch := disagreement(found[0]["fidelity"], advice):
        note(f"warning: as things are, {mismatch}")
    if out is not None:
        _print_patch(found[0]["patch"], out, family.terms)


@shared.reads_log
def verify(
    log: shared.Log,
    before: Annotated[
        Path,
        Option(metavar="RUN|SITE|FILE", help="The run that advised it, the earlier folder, or the old slurm.conf."),
    ],
    after: Annotated[Path | None, Option(metavar="FILE", help="The new slurm.conf, if LOG is not a site.")] = None,
    since: Annotated[str | None, Option(metavar="DATE", help="When the change was made, on the log's clock.")] = None,
    nodes: shared.Nodes = None,
    cluster: shared.ClusterSpec = None,
    metrics: shared.Metrics = None,
    shakes: Shakes = None,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """After a change, replay the new jobs under the old and the new settings: does the model fit, and what was gained?

    Example: schedfront verify later/ --before runs/site --since 2025-06-02
    """
    from search.api.questions import verify as verified
    from search.cli.inputs import read_cluster
    from search.report import audit

    scenario = _scenario(log, reading, read_cluster(cluster, log, nodes=nodes))
    options: dict[str, Any] = {"after": after, "since": since, "metrics": metrics, "shakes": shakes}
    found = verified(scenario.workload, scenario.cluster, before, progress=True, **options)
    sentences = audit.verified(found)
    if json:
        print_json(found | {"summary": " ".join(sentences)})
        return
    for sentence in sentences:
        say(sentence)
    for finding in audit.findings(found["audit"]) if audit.doubt(found["audit"]) else ():
        say(finding)
    if found["changes"]:
        say("")
        _print_comparison(found, is_last=True, names_worst=False)


def _scenario(log: Path, reading: dict[str, Any], cluster: dict[str, Any]) -> "Scenario":
    from search.cli.inputs import read_jobs
    from simcore.model.scenario import Scenario

    workload = read_jobs(log, reading)
    if not (cluster or workload.site or workload.capacity):
        raise InputError("the log does not say how large its cluster is; give --nodes N, or --cluster")
    scenario = Scenario(workload, cluster or ({} if workload.site else {"nodes": workload.capacity}))
    for caveat in scenario.workload.caveats():
        note(f"note: {caveat}")
    return scenario


def _print_patch(patch: dict[str, Any], out: Path, terms: "Terms") -> None:
    from search.report.differences import how_to_apply

    note(how_to_apply(out, terms) if patch["changes"] else f"Wrote {out}, though no setting changes.")
    for sentence in patch["by_hand"]:
        note(f"To do by hand: {sentence}")
    for sentence in patch["hazards"]:
        note(f"Hazard: {sentence}")


def _print_comparison(found: dict[str, Any], is_last: bool, names_worst: bool = True) -> None:
    from search.report.differences import differences_table, method, who_pays_table, worst_hit_in_words
    from search.studies.paired import Difference, GroupChange
    from simcore.metrics.measures import unfinished_in_words

    differences = {name: Difference(**values) for name, values in found["differences"].items()}
    groups = [GroupChange(**row) for row in found["who_pays"]]
    print_table(differences_table(differences), text_columns=(0, 5))
    if "unfinished" in found:
        say(unfinished_in_words(found["unfinished"]))
    if names_worst:
        say(worst_hit_in_words(groups))
    elif len(table := who_pays_table(groups)) > 1:
        say("")
        print_table(table)
    say("")
    if is_last:
        say(f"{method(found['replays'], found['jobs'])} With --json, every group's waits are given.")
