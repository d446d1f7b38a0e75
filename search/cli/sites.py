"""The commands that gather and examine a site's records: `collect`, `audit` and `calibrate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from search.cli import options as shared
from search.cli.output import note, print_json, print_table, refuse_to_overwrite, save_text, say, write
from search.meter import metered
from simcore.inputs.errors import InputError


def collect(
    since: Annotated[
        str | None,
        Option(
            metavar="WHEN",
            help="The start of the period: a date in UTC, or a time ago.  [default: 90d]",
            show_default=False,
        ),
    ] = None,
    until: Annotated[
        str | None, Option(metavar="WHEN", help="The end of the period.  [default: now]", show_default=False)
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder, which is made private.")] = Path("site"),
    script: Annotated[bool, Option("--script", help="Print a plain sh script that does the same.")] = False,
    anonymise: Annotated[bool, Option("--anonymise", help="Replace the names of users and accounts.")] = False,
    source: Annotated[
        Path | None, Option("--from", metavar="DIR", help="With --anonymise: copy this collected folder instead.")
    ] = None,
    scripts: Annotated[
        int | None,
        Option(metavar="N", min=0, help="The most stored scripts to read.  [default: 100000]", show_default=False),
    ] = None,
    usage: Annotated[
        int | None,
        Option(
            metavar="N",
            min=0,
            help="Read the memory and CPU use of the latest N jobs.  [default: 100000]",
            show_default=False,
        ),
    ] = None,
    kueue: Annotated[
        bool, Option("--kueue", help="Ask Kueue through kubectl, not Slurm. Run again, it adds to the folder.")
    ] = False,
    context: Annotated[str | None, Option(metavar="NAME", help="With --kueue: kubectl's context.")] = None,
    kueue_namespace: Annotated[
        str | None,
        Option(metavar="NAME", help="The namespace in which Kueue runs.  [default: kueue-system]", show_default=False),
    ] = None,
) -> None:
    """Save the jobs and configuration of a Slurm site or a Kueue cluster in a folder. It only reads.

    Example: schedfront collect --since 90d --out site/
    """
    from search.collect import folder
    from search.collect.script import MOST_SCRIPTS, MOST_USAGE, collecting_script, parse_period

    if kueue:
        if since or until or script or anonymise or source or scripts is not None or usage is not None:
            raise InputError("--kueue saves all that the cluster has; give only --out, --context and --kueue-namespace")
        _collect_by_family("kueue", out, {"context": context, "namespace": kueue_namespace})
        return
    if context or kueue_namespace:
        raise InputError("--context and --kueue-namespace are for Kueue; add --kueue")
    if script and anonymise:
        raise InputError(
            "the script cannot anonymise; run it, then: schedfront collect --anonymise --from FOLDER --out NEW_FOLDER"
        )
    if source is not None and (not anonymise or since or until or scripts is not None or usage is not None):
        raise InputError(
            "--from makes an anonymous copy of a whole folder; give --anonymise, "
            "and no --since, --until, --scripts or --usage"
        )
    period = parse_period(since or "90d", until or "now")
    scripts = MOST_SCRIPTS if scripts is None else scripts
    usage = MOST_USAGE if usage is None else usage
    if script:
        write(collecting_script(period, out, scripts, usage))
        return
    with metered("collecting" if source is None else "anonymising"):
        if source is None:
            folder.collect(period, out, note, anonymise=anonymise, scripts=scripts, usage=usage)
        else:
            folder.anonymise_folder(source, out, note)
    say(f"wrote {out}")


def _collect_by_family(name: str, out: Path, options: dict[str, Any]) -> None:
    from simcore.model.registry import family_named

    folders = family_named(name).folders
    assert folders and folders.collect
    with metered("collecting"):
        folders.collect(out, options, note)
    say(f"wrote {out}")


def audit(
    site: Annotated[
        Path, Argument(metavar="SITE|RUN", help="A folder from `schedfront collect`, or a run.", show_default=False)
    ],
    limit: shared.Limit = None,
    workers: shared.Workers = None,
    json: shared.Json = False,
) -> None:
    """Ask, at each recorded moment, whether the model would have started what Slurm did.

    Starts that it does not explain are grouped, with a likely cause where one is found.
    A later `run` on the same folder uses this audit. Given a run, this shows the audit that the run stored.

    Example: schedfront audit site/
    """
    from search.report.audit import findings, shares_table, verdict
    from search.store.files import MANIFEST

    if not (site / MANIFEST).is_file():
        found = _audit_of_site(site, limit, workers)
    elif limit is None and workers is None:
        found = _audit_of_run(site)
    else:
        raise InputError(f"{site}: is a run, whose audit is already made; leave out --limit and --workers")
    if json:
        print_json(found)
        return
    for line in verdict(found):
        say(line)
    for finding in findings(found):
        say("")
        say(finding)
    if len(table := shares_table(found)) > 1:
        say("")
        print_table(table)


def _audit_of_site(site: Path, limit: int | None, workers: int | None) -> dict[str, Any]:
    from search.cli.inputs import read_jobs
    from search.execution.launch import Launch
    from search.studies.audits import fresh_audit
    from simcore.inputs.models import parse
    from simcore.model.building import family_of_folder

    family = family_of_folder(site)
    if family and family.audit is None:
        raise InputError(
            f"{site}: {family.terms.scheduler} has no audit; `schedfront health` shows what is unexplained"
        )
    if family is None:
        raise InputError(
            f"{site}: is not a folder; an audit needs a run, or a site's folder, which `schedfront collect` makes"
        )
    launch = parse(Launch, {"workers": workers})
    workload = read_jobs(site, {"limit": limit})
    for notice in (*workload.notices, *launch.notices()):
        note(f"note: {notice}")
    with metered("auditing") as progress:
        return fresh_audit(family, workload, progress, launch.local_threads)


def _audit_of_run(run: Path) -> dict[str, Any]:
    from search.studies.results import Results

    results = Results.read(run)
    if results.audit:
        note("note: this is the audit that the run stored; to make a new one, give the site's folder")
        return results.audit
    if results.manifest["model"]["family"] != "site":
        cause = "it did not replay a site's folder, which `schedfront collect` makes"
    elif not len(results.checks.validation):
        cause = "a run stores its audit when it finishes, and this one has not; resume it, or audit the site's folder"
    else:
        cause = "none could be made of its jobs; `schedfront audit` on the site's folder makes one or says why not"
    raise InputError(f"{run}: has no audit, because {cause}")


_MOST_OUTAGES = 5  # that are told one by one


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
    """Find the rules that a log gives evidence of, and say whether they explain it well enough to advise on.

    The model comes from the first 70% of the jobs, and is scored on the rest.
    Whatever --nodes, --cluster and --policy give is kept as it is.

    Example: schedfront calibrate jobs.sacct --unit cpus --policy slurm.conf --out site.yaml
    """
    from search.cli.inputs import read_cluster, read_log, read_policy
    from search.experiment.site_file import dump_site
    from simcore.calibration import proposal
    from simcore.inputs.yaml_text import inline
    from simcore.metrics.fidelity import as_table
    from simcore.model.scenario import Scenario

    refuse_to_overwrite(out)
    workload, machine = read_log(log, reading), read_cluster(cluster, nodes=nodes)
    known = None if policy is None else read_policy(policy, cluster=cluster).checked({"nodes": None})
    for caveat in workload.caveats():
        note(f"note: {caveat}")
    with metered("calibrating") as progress:
        result = proposal.calibrate(workload, machine, known, progress=progress)
    calibrated = Scenario(workload, result.cluster)
    for assumption in calibrated.assumptions(calibrated.policy(result.policy)):
        note(f"note: {assumption}")
    text = dump_site(result, reading)
    if out is not None:
        save_text(text, out)
    if json:
        print_json(asdict(result))
    elif out is None:
        write(text)
    if not any(found.key != "policy" for found in result.findings):
        note("No rule was found: the log gives evidence of none that holds in both halves of the training jobs.")
    outages = [found for found in result.findings if found.key == "downtime"]
    for found in result.findings:
        if found.key != "downtime" or len(outages) <= _MOST_OUTAGES:
            note(f"{found.key}: {inline(found.rule)}")
            note(f"  {found.evidence}")
    if len(outages) > _MOST_OUTAGES:
        note(f"downtime: {len(outages):,} spells in which nothing ran while jobs waited; the model lists them.")
    if result.later_downtime:
        note(f"Outages among the held-out jobs, left out of the model: {len(result.later_downtime):,}.")
    scores = result.scores["held_out"]
    if scores["model"]:
        easy = [["all, under plain EASY", *row[1:]] for row in as_table(scores["easy"])[1:2]]
        note("On the last 30% of the jobs, which the model was not fitted to:")
        print_table(as_table(scores["model"]) + easy, to_stderr=True)
    note(f"{'' if result.verdict.explained else 'warning: '}{result.verdict}")
