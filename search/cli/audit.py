"""The `audit` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from search.cli import options as shared
from search.cli.output import note, print_json, print_table, say
from search.meter import metered
from simcore.inputs.errors import InputError


def audit(
    site: Annotated[Path, Argument(metavar="SITE", help="A folder from `schedfront collect`.", show_default=False)],
    limit: shared.Limit = None,
    json: shared.Json = False,
) -> None:
    """Ask, at each recorded moment, whether the model would have started what Slurm did.

    Starts that it does not explain are grouped, with a likely cause where one is found.

    Example: schedfront audit site/
    """
    from search.cli.inputs import read_jobs
    from search.report.audit import findings, shares_table, verdict
    from simcore.model.building import family_reading

    family = family_reading(site)
    if family is None or family.audit is None:
        raise InputError(f"{site}: is not a folder; an audit needs a site's, which `schedfront collect` makes")
    workload = read_jobs(site, {"limit": limit})
    for notice in workload.notices:
        note(f"note: {notice}")
    with metered("auditing") as progress:
        found = family.audit(workload, progress)
    if json:
        print_json(found)
        return
    for line in (*verdict(found), *[""] * bool(found["findings"]), *findings(found)):
        say(line)
    if len(table := shares_table(found)) > 1:
        say("")
        print_table(table)
