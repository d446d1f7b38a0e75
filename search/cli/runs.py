"""Commands that make a run or read one."""

import json as jsonlib
import os
import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from search.cli import options as shared
from search.cli.output import note, print_json, print_table, say
from simcore.errors import InputError, unknown

if TYPE_CHECKING:
    from search.store.snapshot import Snapshot

_ROWS_AFTER_A_RUN = 12


def run(
    experiment: Annotated[
        Path, Argument(metavar="EXPERIMENT", help="An experiment file, or a name from `examples`.", show_default=False)
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="The run directory; runs/NAME by default.")] = None,
    address: Annotated[str | None, Option(metavar="ADDR", help="A Ray cluster: HOST:PORT, or 'auto'.")] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Evaluations at once; all cores by default.")] = None,
    executor: Annotated[str, Option(metavar="ray|threads", help="'threads' runs without Ray.")] = "ray",
    wait: Annotated[str, Option(metavar="DURATION", help="How long a cluster may have no workers.")] = "45s",
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key, as in budget=256. Repeatable.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """Search, or resume a search; ends with the frontier and DIR/report.html.

    Example: schedfront run experiment.yaml --out runs/first --set budget=256
    """
    received = [signal.SIGINT]

    def stop(number: int, frame: object) -> None:
        received[0] = signal.Signals(number)
        for kind in (signal.SIGINT, signal.SIGTERM):
            signal.signal(kind, signal.SIG_IGN)  # let the store close and Ray stop
        raise KeyboardInterrupt

    for kind in (signal.SIGINT, signal.SIGTERM):
        signal.signal(kind, stop)
    try:
        from search import driver
        from search.experiment.source import parse_settings

        overrides = parse_settings(settings or [])
        result = driver.run(
            experiment, out, address=address, workers=workers, executor=executor, wait=wait, overrides=overrides
        )
    except KeyboardInterrupt:
        note(f"Stopped. What was finished is stored. To resume: {shlex.join(['schedfront', *sys.argv[1:]])}")
        sys.stderr.flush()
        os._exit(128 + received[0])  # a thread may still be inside a kernel or the compiler
    _print_frontier(_open(result.path), json, _ROWS_AFTER_A_RUN)
    (note if json else say)(f"Report: {result.path / 'report.html'}")


def examples(name: Annotated[str | None, Argument(metavar="[NAME]", help="Print this one.")] = None) -> None:
    """List the bundled experiments, which `run` takes by name, or print one to start from.

    Example: schedfront examples slowdown > experiment.yaml
    """
    from search.experiment.bundled import bundled_experiments

    bundled = {label: path.read_text("utf-8") for label, path in bundled_experiments().items()}
    if name is None:
        print_table(
            [["name", "question"], *([label, text.splitlines()[0][2:]] for label, text in bundled.items())], (0, 1)
        )
    elif name in bundled:
        print(bundled[name], end="")
    else:
        raise InputError(unknown("bundled experiment", name, bundled))


def frontier(directory: shared.RunDirectory, json: shared.Json = False) -> None:
    """List the feasible evaluations that no other beats.

    Example: schedfront frontier runs/first --json
    """
    _print_frontier(_open(directory), json)


def coverage(
    directory: shared.RunDirectory,
    reference: Annotated[
        Path | None, Option(metavar="FILE", help="A table of points to measure against, instead of the best found.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """Show how much of the frontier each search found for its budget.

    Example: schedfront coverage runs/first
    """
    from search.frontier.coverage import standings
    from search.report.findings import coverage_caveats

    snapshot = _open(directory)
    table = snapshot.coverage(reference)
    if json:
        print_json(table.to_dict("records"))
    else:
        print_table(standings(table))
    for caveat in coverage_caveats(snapshot) if reference is None else ():
        note(f"note: {caveat}")


def pick(
    directory: shared.RunDirectory,
    where: Annotated[
        list[str] | None, Option(metavar="EXPR", help="A limit such as 'pred_error.avg <= 5'. Repeatable.")
    ] = None,
    best: Annotated[str | None, Option(metavar="METRIC", help="Take the best by this metric, not the knee.")] = None,
    format: Annotated[str, Option(metavar="yaml|slurm", help="How to print the policy.")] = "yaml",
    json: shared.Json = False,
) -> None:
    """Print one policy to deploy: the knee of the frontier, or the best by one metric.

    Example: schedfront pick runs/first --where 'pred_error.avg <= 5' --best jct.avg
    """
    from search.experiment.yamlfile import dump
    from search.report.wording import gain
    from simcore.batch.slurm_conf import SlurmConf
    from simcore.batch.slurm_export import write_slurm_conf

    if format not in ("yaml", "slurm"):
        raise InputError(f"--format: {unknown('format', format, ['yaml', 'slurm'])}")
    snapshot = _open(directory)
    point = _point(snapshot.pick(where or [], best), snapshot)
    text = dump(point["policy"])
    if format == "slurm":
        current = snapshot.manifest.get("current")
        text = point["slurm_conf"] = write_slurm_conf(point["policy"], current and SlurmConf(**current))
    if json:
        print_json(point)
        return
    print(text, end="")
    values = ", ".join(f"{name} {snapshot.metrics[name].show(value)}" for name, value in point["metrics"].items())
    note(f"From {point['search']}, seed {point['seed']}, trial {point['trial']}: {values}")
    if (label := snapshot.main_baseline) is not None:
        before = snapshot.baselines.loc[label]
        note(
            f"Under {label}: "
            + ", ".join(f"{name} {metric.show(before[name])}" for name, metric in snapshot.metrics.items())
        )
        if all(gain(m, point["metrics"][m.name], before[m.name]) <= 0 for m in snapshot.objectives.metrics):
            note(f"warning: this policy is no better than {label} in any objective, so there is no reason to change")
    if "holdout" in point:
        note(
            "On held-out jobs: "
            + ", ".join(f"{name} {snapshot.metrics[name].show(value)}" for name, value in point["holdout"].items())
        )


def report(
    directory: shared.RunDirectory,
    figures: Annotated[Path | None, Option(metavar="DIR", help="Also write each plot there, as PDF and PNG.")] = None,
    json: shared.Json = False,
) -> None:
    """Write RUN/report.html afresh.

    Example: schedfront report runs/first --figures figures
    """
    from search.results import Run

    path = Run(directory).report(figures)
    if json:
        print_json({"report": str(path)})
    else:
        say(str(path))


def _open(directory: Path) -> "Snapshot":
    from search.store.snapshot import Snapshot

    snapshot = Snapshot(directory)
    if len(snapshot.evaluations) < snapshot.planned:
        note(f"note: this run is unfinished: {len(snapshot.evaluations):,} of {snapshot.planned:,} evaluations")
    return snapshot


def _point(row: Any, snapshot: "Snapshot") -> dict[str, Any]:
    where = {name: row[name] for name in ("search", "seed", "trial")}
    point = {**where, "policy": jsonlib.loads(row["policy"]), "metrics": {name: row[name] for name in snapshot.metrics}}
    return point | ({"holdout": snapshot.held_out[row["policy"]]} if row["policy"] in snapshot.held_out else {})


def _print_frontier(snapshot: "Snapshot", as_json: bool, most: int | None = None) -> None:
    from search.frontier.picking import notable
    from search.report.findings import answer
    from simcore.fidelity import disagreement

    rows = snapshot.frontier.to_dict("records")
    if as_json:
        print_json([_point(row, snapshot) for row in rows])
        return
    roles = {row: label for label, row in notable(snapshot.frontier, snapshot.objectives).items()}
    stride = 1 if most is None else -(-len(rows) // most) or 1
    table = [["", *snapshot.metrics, "search", "seed", "trial"]]
    for index, row in enumerate(rows):
        if index % stride == 0 or index in roles:
            values = (metric.show(row[name]) for name, metric in snapshot.metrics.items())
            table.append([roles.get(index, ""), *values, row["search"], str(row["seed"]), str(row["trial"])])
    shown = len(table) - 1
    for label, row in snapshot.baselines.iterrows():
        table.append([f"baseline {label}", *(metric.show(row[name]) for name, metric in snapshot.metrics.items())])
    print_table(table, text_columns=(0, len(snapshot.metrics) + 1))
    if shown < len(rows):
        say(f"({shown} of {len(rows)} frontier points; `schedfront frontier` lists them all)")
    print()
    say(" ".join(answer(snapshot)))
    if mismatch := disagreement(snapshot.fidelity):
        note(f"warning: under {snapshot.main_baseline}, {mismatch}")
