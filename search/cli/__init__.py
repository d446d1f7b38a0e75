"""The `schedfront` command. Commands import the library when they run, which keeps `--help` quick."""

import atexit
import gc
import io
import sys
import warnings
from typing import Annotated

import typer

from search.cli import changes, diagnosis, first_steps, forecast, live, pick, plan, results, runs, sites
from search.cli.output import note, say
from search.cli.simulate import simulate
from search.cli.traces import traces
from search.cli.wrappers import can_be_verbose, ended_by_ctrl_c, reporting_lack_of_memory
from search.errors import RunError
from search.meter import metered
from search.plain import printable
from simcore.inputs.errors import InputError

app = typer.Typer(
    help="Find the Pareto frontier of a cluster scheduler's settings by replaying its job log.",
    epilog="Example: schedfront init jobs.csv --gpus 64 && schedfront run experiment.yaml",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    first_steps.inspect,
    simulate,
    first_steps.init,
    runs.examples,
    traces,
    runs.run,
    results.frontier,
    results.coverage,
    pick.pick,
    results.report,
    results.watch,
    results.optuna,
    changes.compare,
    changes.verify,
    diagnosis.why,
    diagnosis.health,
    plan.plan,
    sites.calibrate,
    sites.audit,
    sites.collect,
    *(live.serve, live.submit, live.quote, live.jobs, live.output, live.cancel, live.load, live.stop),
):
    app.command()(_command)
app.add_typer(forecast.app, name="forecast")
for _registered in (*app.registered_commands, *forecast.app.registered_commands):
    assert _registered.callback is not None
    if _registered.callback not in (runs.run, live.serve):  # they have Ray to stop, and see to Ctrl-C themselves
        _registered.callback = ended_by_ctrl_c()(_registered.callback)
    _registered.callback = can_be_verbose(metered("working")(_registered.callback))


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        say(f"schedfront {version('schedfront')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    atexit.register(gc.freeze)  # or Python would go over all that the libraries hold before it ended
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale cannot show is no reason to fail
    warnings.formatwarning = lambda message, *where, **more: f"warning: {printable(message)}\n"
    try:
        with reporting_lack_of_memory():
            app(prog_name="schedfront")
    except (InputError, RunError) as error:
        note(f"error: {error}")
        sys.exit(2)
