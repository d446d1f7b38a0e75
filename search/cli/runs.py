"""Commands that make a run, and the experiments bundled for it."""

import os
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from search.cli import options as shared
from search.cli.output import note, print_json, print_table, say, write
from search.cli.results import print_frontier
from search.cli.wrappers import ended_by_ctrl_c
from search.meter import end_meter
from simcore.inputs.errors import InputError, unknown

_ROWS_AFTER_A_RUN = 12


def run(
    experiment: Annotated[
        Path,
        Argument(
            metavar="EXPERIMENT", help="A YAML file, a name from `examples`, or a run to resume.", show_default=False
        ),
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="The run directory; runs/NAME by default.")] = None,
    address: shared.RayAddress = None,
    workers: shared.Workers = None,
    time_limit: Annotated[
        str | None, Option(metavar="DURATION", help="End within about this time, with a decision; such as 20m.")
    ] = None,
    executor: Annotated[
        str, Option(metavar="ray|threads", help="Where evaluations run; by default on Ray only for a cluster or GPUs.")
    ] = "auto",
    wait: Annotated[
        str, Option(metavar="DURATION", help="Give up once the Ray cluster has had no workers for this long.")
    ] = "45s",
    expect_nodes: Annotated[
        int, Option(metavar="N", parser=shared.whole, help="Begin only when the Ray cluster has this many nodes.")
    ] = 1,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key, as in budget=256. Repeatable.")
    ] = None,
    figures: shared.Figures = None,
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
        from search.api.running import run_experiment
        from search.execution.launch import Launch
        from search.experiment.source import parse_settings
        from simcore.inputs.models import parse

        overrides = parse_settings(settings or []) | ({} if time_limit is None else {"time_limit": time_limit})
        where = {"executor": executor, "address": address, "workers": workers, "wait": wait, "nodes": expect_nodes}
        launch = parse(Launch, where)
        with ended_by_ctrl_c(_say_how_to_resume):
            results = run_experiment(experiment, out, launch, overrides, progress=True, figures=figures)
    except KeyboardInterrupt:
        _say_how_to_resume()
        os._exit(128 + received[0])  # a thread may still be inside a kernel or the compiler
    print_frontier(results, json, _ROWS_AFTER_A_RUN)
    (note if json else say)(f"Report: {results.directory / 'report.html'}")


def _say_how_to_resume() -> None:
    end_meter()
    note(f"Stopped. What was finished is stored. To resume: {shlex.join(['schedfront', *sys.argv[1:]])}")
    sys.stderr.flush()


def examples(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Print the experiment that has this name.")] = None,
    json: shared.Json = False,
) -> None:
    """List the bundled experiments, which `run` takes by name, or print one to start from.

    Example: schedfront examples slowdown > experiment.yaml
    """
    from search.experiment.source import bundled_experiments

    bundled = {label: path.read_text("utf-8") for label, path in bundled_experiments().items()}
    if name is not None and name not in bundled:
        raise InputError(unknown("bundled experiment", name, bundled))
    questions = {label: text.splitlines()[0].removeprefix("# ") for label, text in bundled.items()}
    if json:
        names = bundled if name is None else [name]
        print_json([{"name": label, "question": questions[label], "yaml": bundled[label]} for label in names])
    elif name is None:
        print_table([("name", "question"), *questions.items()], text_columns=(0, 1))
    else:
        write(bundled[name])
