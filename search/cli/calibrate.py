"""The `calibrate` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from search.cli import options as shared
from search.cli.output import note, print_json, print_table, progress_bar, refuse_to_overwrite, save_text


@shared.reads_log
def calibrate(
    log: shared.Log,
    nodes: shared.Nodes = None,
    cluster: shared.ClusterSpec = None,
    policy: Annotated[
        str | None, Option(metavar="NAME|FILE", help="The site's policy or slurm.conf, if known.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the model there, not to standard output.")] = None,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Propose a model of the site that produced a log, and score it on the last 30% of the jobs.

    Whatever --nodes, --cluster and --policy give is kept as it is.

    Example: schedfront calibrate jobs.sacct --unit cpus --policy slurm.conf --out site.yaml
    """
    from search.cli.inputs import read_cluster, read_log, read_policy
    from search.experiment.site_file import SiteFile, dump_site
    from simcore.calibration import descent
    from simcore.metrics.fidelity import as_table, disagreement
    from simcore.model.schedule import simulate

    refuse_to_overwrite(out)
    workload, machine = read_log(log, reading), read_cluster(cluster, nodes=nodes)
    known = None if policy is None else read_policy(policy).checked({"nodes": None})
    for caveat in workload.caveats():
        note(f"note: {caveat}")
    with progress_bar("calibrating") as progress:
        result = descent.calibrate(workload, machine, known, progress=progress)
    text = dump_site(SiteFile(result.cluster, result.policy, reading))
    if out is not None:
        save_text(text, out)
    if json:
        print_json(asdict(result))
    elif out is None:
        print(text, end="")
    scores = result.scores["held_out"]
    table = as_table(scores["model"]) + [["all, under plain EASY", *row[1:]] for row in as_table(scores["easy"])[1:2]]
    note("On the last 30% of the jobs, which the model was not fitted to:")
    print_table(table, to_stderr=True)
    advice = "Add the site's rules that you know of, and trust gains less."
    if mismatch := disagreement(scores["model"], advice):
        note(f"warning: {mismatch}")
    elif mismatch := disagreement(simulate(workload, result.cluster, result.policy).fidelity(), advice):
        note(f"warning: counting the earlier jobs too, {mismatch}")
