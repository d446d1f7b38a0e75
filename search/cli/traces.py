"""The `traces` command, which lists the public job logs that can be named, and downloads one on request."""

from typing import Annotated

from typer import Argument, Option

from search.cli import options as shared
from search.cli.output import note, print_json, print_table
from search.meter import metered
from simcore.inputs.errors import InputError


def traces(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[NAME]...", help="List or download only the traces with these names.", show_default=False),
    ] = None,
    download: Annotated[bool, Option("--download", help="Fetch those that this machine lacks.")] = False,
    json: shared.Json = False,
) -> None:
    """List the public traces, whose names stand wherever a log does, or download some.

    Example: schedfront traces kth-sp2 --download
    """
    from simcore.workload.public import TRACES, download_trace, trace_named

    chosen = [trace_named(name) for name in names or TRACES]
    if download and not names:
        raise InputError("say which traces to download, as in `schedfront traces kth-sp2 --download`")
    for trace in chosen if download else ():
        with metered(f"downloading {trace.name}"):
            download_trace(trace.name)
    paths = [str(trace.file.path) if all(file.path for file in trace.files) else None for trace in chosen]
    if json:
        print_json(
            [{"name": x.name, "path": path, "url": x.file.url, "credit": x.credit} for x, path in zip(chosen, paths)]
        )
        return
    print_table([("name", "where"), *((x.name, path or "not downloaded") for x, path in zip(chosen, paths))], (0, 1))
    for trace in chosen if names else ():
        note(f"note: {trace.notice}")
