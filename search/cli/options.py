"""Options that several commands share, declared once so that each means one thing."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from simcore.inputs.errors import InputError, shown


def whole(text: str) -> int:
    """Parse a whole number strictly, since Typer would take 1.000 for 1."""
    try:
        return int(text)
    except ValueError:
        raise BadParameter(f"{shown(text)} is not a whole number; write digits only") from None


Log = Annotated[
    Path, Argument(metavar="LOG", help="A job log, a site's folder, or a name from `traces`.", show_default=False)
]
Site = Annotated[Path, Argument(metavar="SITE", help="A folder from `schedfront collect`.", show_default=False)]
RunDirectory = Annotated[Path, Argument(metavar="RUN", help="A run directory, finished or not.", show_default=False)]
Workers = Annotated[
    int | None,
    Option(
        metavar="N", parser=whole, help="The number of workers; by default one for each core, fewer on a login node."
    ),
]
RayAddress = Annotated[str | None, Option(metavar="ADDR", help="A Ray cluster: HOST:PORT, or 'auto'.")]
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]

Figures = Annotated[Path | None, Option(metavar="DIR", help="Also write each plot to this folder, as PDF and PNG.")]

Metrics = Annotated[
    list[str] | None,
    Option("--metric", metavar="NAME", help="Give this metric instead of the default ones. Repeatable."),
]
Curves = Annotated[str | None, Option(metavar="FILE", help="Speed-up curves (model,gpus,speedup), or 'linear'.")]
Limit = Annotated[int | None, Option(metavar="N", parser=whole, help="Keep only the first N jobs.")]
LogFormat = Annotated[
    str | None,
    Option(
        metavar="NAME", help="The log's format, if not recognised: table, json, swf, sacct, jobcomp, pbs, sge, lsf."
    ),
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="OURS=THEIRS", help="Map a column, as in submit=submit_time. Repeatable."),
]
Decimal = Annotated[
    str | None, Option(metavar="MARK", help="The decimal mark, '.' or ',', where a table is ambiguous.")
]

Unit = Annotated[
    str | None,
    Option(
        metavar="nodes|cpus|gpus", help="What a job's size counts in an accounting, Helios, Acme or Supercloud log."
    ),
]
Partition = Annotated[
    str | None, Option(metavar="NAME", help="Keep only the jobs of this partition (the log's queue).")
]

Timezone = Annotated[str | None, Option(metavar="ZONE", help="The time zone of the log, such as Europe/Berlin.")]
ClusterName = Annotated[
    str | None, Option(metavar="NAME", help="Keep only this cluster's jobs, from an export of several.")
]

Gpus = Annotated[int | None, Option(metavar="N", parser=whole, help="A cluster of N GPUs.")]
Nodes = Annotated[
    int | None, Option(metavar="N", parser=whole, help="A cluster of N nodes (or CPUs, or GPUs) for rigid jobs.")
]
Machines = Annotated[
    int | None, Option(metavar="N", parser=whole, help="A cluster of N machines for tasks to be placed on.")
]
ClusterSpec = Annotated[
    str | None, Option("--cluster", metavar="FILE", help="The cluster as YAML, in a file or inline: '{gpus: 64}'.")
]


_READING = {
    "curves": Curves,
    "limit": Limit,
    "format": LogFormat,
    "columns": Columns,
    "decimal": Decimal,
    "unit": Unit,
    "partition": Partition,
    "timezone": Timezone,
    "cluster_name": ClusterName,
}


def given(columns: list[str] | None, **options: Any) -> dict[str, Any]:
    """Collect the reading options that were given, under the names that `read_workload` and experiments use."""
    for pair in columns or ():
        if "=" not in pair:
            raise InputError(f"--column {shown(pair)}: write OURS=THEIRS, as in --column submit=submit_time")
    options["columns"] = dict(pair.split("=", 1) for pair in columns) if columns else None
    return {name: value for name, value in options.items() if value is not None}


def reads_log(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command every option for reading a log. It receives those that were used as `reading`."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        reading = given(**{name: arguments.pop(name) for name in _READING})
        if arguments.get("cluster"):
            from search.cli.inputs import read_site

            reading = read_site(arguments["cluster"]).reading_with(reading)
        command(**arguments, reading=reading)

    own = [parameter for parameter in signature(command).parameters.values() if parameter.name != "reading"]
    added = [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind) for name, kind in _READING.items()]
    return with_parameters(with_options, [*own, *added])


def with_parameters(command: Callable[..., None], parameters: list[Parameter]) -> Callable[..., None]:
    """Set the parameters that Typer sees when it inspects the command."""
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
