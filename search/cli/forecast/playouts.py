"""Commands that play the jobs now present forward."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from search.cli import options as shared
from search.cli.output import note, print_json, print_table, say
from search.meter import metered
from simcore.inputs.errors import InputError
from simcore.inputs.times import HOUR, format_duration, seconds_since_1970


def pending(
    site: shared.Site,
    user: Annotated[str | None, Option(metavar="NAME", help="Show only this user's jobs.")] = None,
    job: Annotated[str | None, Option(metavar="ID", help="Show only this job or array.")] = None,
    policy: Annotated[str, Option(metavar="NAME|FILE", help="The policy that schedules from now on.")] = "current",
    confidence: Annotated[float, Option(metavar="C", help="The chance that a job starts between its bounds.")] = 0.9,
    playouts: Annotated[
        int | None,
        Option(
            metavar="N",
            parser=shared.whole,
            help="How many futures to simulate; 199 by default, fewer for a long queue.",
        ),
    ] = None,
    json: shared.Json = False,
) -> None:
    """Forecast when each pending job at a site will start, with bounds.

    Example: schedfront forecast pending site/ --user ann
    """
    from search.cli.inputs import read_policy
    from search.report.forecast_tables import pending_table
    from simcore import forecast
    from simcore.model.building import family_of_folder

    family = family_of_folder(site)
    chosen = read_policy(policy, family).checked({"family": family.name}) if family else policy
    with metered("playing forward") as progress:
        jobs = forecast.pending(
            site, chosen, user=user, job=job, confidence=confidence, playouts=playouts, progress=progress
        )
    at = jobs.attrs["at"]
    for notice in jobs.attrs["notices"]:
        note(f"note: {notice}")
    if (age := time.time() - seconds_since_1970(at)) > HOUR:
        note(f"warning: this queue is {format_duration(age)} old; run `schedfront collect` again for the present one")
    if json:
        print_json(jobs.attrs | {"jobs": jobs.to_dict("records")})
    elif jobs.empty:
        say(f"No job{f' of {user}' if user else ''} was pending at {at} UTC.")
    else:
        say(f"Times are from {at} UTC, by {jobs.attrs['playouts']:,} playouts.")
        print_table(pending_table(jobs, confidence), text_columns=(0, 1, 2, 6))


def finish(
    snapshot: Annotated[Path, Argument(metavar="SNAPSHOT", help="A table of the running and queued jobs.")],
    policy: Annotated[str, Option(metavar="NAME|FILE", help="The scheduler to play forward.")],
    gpus: shared.Gpus = None,
    nodes: shared.Nodes = None,
    cluster: shared.ClusterSpec = None,
    at: Annotated[str | None, Option(metavar="WHEN", help="The snapshot's moment; its latest time by default.")] = None,
    curves: shared.Curves = None,
    columns: shared.Columns = None,
    decimal: shared.Decimal = None,
    json: shared.Json = False,
) -> None:
    """Forecast the start and end of every job now present, if no more arrive.

    Example: schedfront forecast finish queue.csv --nodes 100 --policy easy
    """
    from search.cli.inputs import read_cluster, read_policy
    from search.report.forecast_tables import playout_table
    from simcore import forecast
    from simcore.model.registry import size_key

    if snapshot.is_dir():
        raise InputError(f"{snapshot}: is a folder, not a table; for a site, run `schedfront forecast pending`")
    chosen, machine = read_policy(policy, cluster=cluster), read_cluster(cluster, gpus=gpus, nodes=nodes)
    if not machine:
        raise InputError(f"a snapshot does not say how large its cluster is; give --{size_key(chosen.policy)} N")
    reading = shared.given(columns=columns, curves=curves, decimal=decimal)
    with metered("playing forward"):
        jobs = forecast.finish(snapshot, machine, chosen.checked(machine), at=at, **reading)
    if json:
        print_json(jobs.to_dict("records"))
    else:
        print_table(playout_table(jobs))
