"""The `simulate` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from search.cli import options as shared
from search.cli.output import save_table
from search.meter import metered
from simcore.inputs.errors import InputError


@shared.reads_log
def simulate(
    log: shared.Log,
    policies: Annotated[
        list[str],
        Option("--policy", metavar="NAME|FILE", help="A name, YAML, or your own FILE.py:NAME. Repeat to compare."),
    ],
    gpus: shared.Gpus = None,
    nodes: shared.Nodes = None,
    machines: shared.Machines = None,
    cluster: shared.ClusterSpec = None,
    metrics: shared.Metrics = None,
    jobs_out: Annotated[Path | None, Option(metavar="FILE", help="Write each job's times, as CSV or Parquet.")] = None,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="partition|qos|account|user|team",
            help="Also give the metrics for each group of this kind. Repeatable.",
        ),
    ] = None,
    shakes: Annotated[
        int | None,
        Option(metavar="N", parser=shared.whole, help="Show the spread of N replays with arrivals moved by seconds."),
    ] = None,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Replay a log under one policy, or compare several.

    LOG may also be an experiment file or a run directory, for the jobs and cluster that its search sees.

    Example: schedfront simulate jobs.csv --gpus 64 --policy fifo --policy srsf
    """
    from search.cli.inputs import read_cluster
    from search.cli.simulation import Comparison, subject_of
    from search.store.reading import is_run
    from search.studies.paired import MOST_SHAKES

    if jobs_out is not None and jobs_out.resolve() in (log.resolve(), Path(reading.get("curves", log)).resolve()):
        raise InputError(f"--jobs-out {jobs_out}: would overwrite an input; choose another path")
    if jobs_out is not None and not jobs_out.name.endswith((".csv", ".csv.gz", ".parquet")):
        raise InputError(f"--jobs-out {jobs_out}: must end in .csv, .csv.gz or .parquet")
    if shakes is not None and not (shakes == 0 or 2 <= shakes <= MOST_SHAKES):
        raise InputError(f"--shakes {shakes}: give 0, or from 2 to {MOST_SHAKES:,}")
    machine = read_cluster(cluster, None if is_run(log) else log, gpus=gpus, nodes=nodes, machines=machines)
    subject = subject_of(log, reading, machine, policies, cluster)
    comparison = Comparison(subject, metrics, by or [], shakes, keep_jobs=jobs_out is not None)
    if jobs_out is not None:
        with metered("writing the jobs"):
            save_table(comparison.jobs(), jobs_out)
    comparison.print(json)
