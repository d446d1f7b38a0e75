"""The `inspect` command."""

from typing import Any

from search.cli import options as shared
from search.cli.output import note, print_json, print_table, say
from simcore.inputs.counting import counted
from simcore.inputs.durations import format_duration


@shared.reads_log
def inspect(
    log: shared.Log,
    gpus: shared.Gpus = None,
    nodes: shared.Nodes = None,
    machines: shared.Machines = None,
    cluster: shared.ClusterSpec = None,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Show what was read from a log, what was dropped and why, its span, load and sizes.

    Example: schedfront inspect jobs.csv --gpus 64
    """
    from search.cli.inputs import read_cluster, read_log
    from simcore.model.registry import parse_cluster
    from simcore.workload.summary import summarise

    machine = read_cluster(cluster, log, gpus=gpus, nodes=nodes, machines=machines)
    workload = read_log(log, reading)
    summary = summarise(workload, parse_cluster(machine).capacity if machine else None)
    if json:
        print_json(summary)
    else:
        _print_summary(summary)
        if workload.unused:
            note(f"note: columns not used: {', '.join(workload.unused[:30])}; map any with --column OURS=THEIRS")


def _print_summary(summary: dict[str, Any]) -> None:
    from simcore.workload.table import list_drops

    since = f" from {summary['first_submit']}" if summary["first_submit"] else ""
    say(f"{counted(summary['jobs'], 'job[s]')} ({summary['format']}) over {format_duration(summary['span'])}{since}")
    say(f"Dropped: {list_drops(summary['dropped']) or 'none'}")
    if summary["span"]:
        load = f", a load of {summary['load']:.2f} on {summary['capacity']:,}" if summary["capacity"] else ""
        say(f"Demand: {summary['mean_demand']:,.1f} nodes or GPUs on average{load}")
    if "site" in summary:
        say(f"Site: {', '.join(f'{name} {value}' for name, value in summary['site'].items())}")
    if summary["distinct"]:
        say(f"Distinct: {', '.join(f'{name} {count:,}' for name, count in summary['distinct'].items())}")
    rows = [["", "min", "p50", "avg", "p95", "max"]]
    for name, spread in summary["sizes"].items():
        rows.append(
            [name, *(f"{spread[x]:,.6g}" if name == "nodes" else format_duration(spread[x]) for x in rows[0][1:])]
        )
    say("")
    print_table(rows)
    for notice in summary["notices"]:
        note(f"note: {notice}")
