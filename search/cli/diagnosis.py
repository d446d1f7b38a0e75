"""The commands that explain a site's record: `why` and `health`."""

import json as json_text
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from search.cli import options as shared
from search.cli.output import note, print_json, print_table, say
from simcore.inputs.errors import InputError

WORSE = 3  # the exit code of `health --against`, since 1 is a crash and 2 a user's mistake
_MOST_GROUPS = 8


def _read(site: Path, timezone: str | None) -> Any:
    from search.cli.inputs import read_jobs
    from simcore.model.building import family_of_folder

    if family_of_folder(site) is None:
        raise InputError(f"{site}: is not a site's folder; `schedfront collect` makes one")
    return read_jobs(site, shared.given(None, timezone=timezone))


def why(
    site: shared.Site,
    job: Annotated[str, Argument(metavar="JOB", help="An id such as 12345, or NAMESPACE/NAME.", show_default=False)],
    with_names: Annotated[bool, Option("--with-names", help="Name the users whose jobs were ahead.")] = False,
    timezone: shared.Timezone = None,
    json: shared.Json = False,
) -> None:
    """Say why one job waited, and what would have started it sooner.

    Example: schedfront why site/ 12345
    """
    from search.api import diagnosis
    from search.report.why import story

    found = diagnosis.why(_read(site, timezone), job, with_names=with_names)
    for text in found["notes"]:
        note(f"note: {text}")
    if json:
        print_json(found)
        return
    for line in story(found):
        say(line)


def _earlier(path: Path, timezone: str | None) -> Any:
    from simcore.inputs.files import read_bytes

    if path.is_dir():
        return _read(path, timezone)
    try:
        return dict(json_text.loads(read_bytes(path)))
    except (ValueError, TypeError) as error:
        cause = (
            error if isinstance(error, InputError) else "is neither a site's folder nor the output of `health --json`"
        )
        raise InputError(f"--against {path}: {cause}") from None


def health(
    site: shared.Site,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Also write one offline page, such as health.html.")
    ] = None,
    with_names: Annotated[bool, Option("--with-names", help="Include logins and paths in the page.")] = False,
    against: Annotated[
        Path | None,
        Option(metavar="SITE|FILE", help="An earlier folder, or its --json. Exit with 3 if things are worse."),
    ] = None,
    timezone: shared.Timezone = None,
    json: shared.Json = False,
) -> None:
    """Say why jobs waited, what stood idle, and which three things matter most.

    Example: schedfront health site/ --out health.html
    """
    from search.api.diagnosis import check_page, health_of

    check_page(out, with_names)
    earlier = against and _earlier(against, timezone)
    found = health_of(_read(site, timezone), str(site), earlier, progress=True, page=out, with_names=with_names)
    for text in found["notes"]:
        note(f"note: {text}")
    if json:
        print_json(found)
    else:
        _print_health(found)
    if out is not None:
        note(f"wrote {out}")
    if found.get("against", {}).get("verdict") == "worse":
        raise Exit(WORSE)


def _print_health(found: dict[str, Any]) -> None:
    from search.report import health as words

    for sentence in words.summary(found):
        say(sentence)
    for sentence in ("", *words.changes(found["against"])) if "against" in found else ():
        say(sentence)
    for number, finding in enumerate(found["findings"], 1):
        say("")
        say(f"{number}. {finding['text']} {words.effect(finding)}")
        say(f"   {finding['remedy']} To test that:")
        say(f"   {finding['command']}")
    groups = [words.groups_table(found, by, _MOST_GROUPS) for by in ("partition", "account")]
    for table in (words.waiting_table(found), *groups, words.capacity_table(found)):
        if len(table) > 1:
            say("")
            print_table(table, text_columns=(0, 2) if table in groups else (0,))
    for sentence in ("", *words.requests(found)):
        say(sentence)
