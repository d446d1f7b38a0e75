"""The `pick` command."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from search.cli import options as shared
from search.cli.output import note, print_json, print_table, refuse_to_overwrite, write
from search.cli.results import open_results, print_verdict
from search.plain import printable
from simcore.inputs.errors import InputError, unknown
from simcore.inputs.saving import save_folder

if TYPE_CHECKING:
    from search.report.answer import Answer
    from search.studies.results import Results


def pick(
    directory: shared.RunDirectory,
    where: Annotated[
        list[str] | None, Option(metavar="EXPR", help="A limit such as 'pred_error.avg <= 5'. Repeatable.")
    ] = None,
    best: Annotated[str | None, Option(metavar="METRIC", help="Take the best by this metric.")] = None,
    recommended: Annotated[bool, Option("--recommended", help="Take the recommended point; the default.")] = False,
    point: Annotated[
        str | None, Option(metavar="SEARCH/SEED/TRIAL", help="Take this one, as the report names it.")
    ] = None,
    format: Annotated[str, Option(metavar="yaml|slurm|kueue", help="How to print the policy.")] = "yaml",
    keep: Annotated[
        float | None, Option(metavar="SHARE", help="For a site: the fewest changes that keep this share of the gain.")
    ] = None,
    as_found: Annotated[bool, Option("--as-found", help="Take a frontier point, whatever the verdict.")] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For a site: write the diff, and scripts to apply and roll back.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Take the change even if the verdict is not `change`.")] = False,
    json: shared.Json = False,
) -> None:
    """Print the policy to run: the recommended point, or the baseline if the verdict is to change nothing.

    After a search of a site's own settings, the point is a small patch to them, which is given only if it held on the
    held-out jobs. A point that you choose yourself gets the same test, or is marked untested.

    Example: schedfront pick runs/first --where 'pred_error.avg <= 5' --best jct.avg
    """
    from search.api.questions import decision_for
    from search.report.answer import Answer, as_comment, policy_to_run
    from search.studies.deciding import Question
    from search.studies.decision import Verdict
    from search.studies.judging import giving_candidate
    from search.studies.results import export_formats, stored_configuration
    from simcore.inputs.yaml_text import dump

    if format != "yaml" and format not in export_formats():
        raise InputError(f"--format: {unknown('format', format, ['yaml', *export_formats()])}")
    if as_found and keep is not None:
        raise InputError("--keep is for a small patch; drop it, or --as-found")
    if (recommended and best) or (point and (recommended or best or where or keep is not None)):
        raise InputError("--point, --recommended and --best each choose the point; give one, and --point on its own")
    refuse_to_overwrite(out)
    results = open_results(directory)
    decision = decision_for(results, Question(tuple(where or ()), best, point, keep, as_found), progress=True)
    answer = Answer(giving_candidate(decision) if force else decision, results, force)
    # These come first, since they refuse a policy that the scheduler cannot run.
    if format != "yaml":
        stored_configuration(results.manifest, format)
    lines = answer.configuration() if format != "yaml" or out is not None else ""
    if json:
        print_json(answer.to_dict())
        for warning in answer.warnings:
            note(f"warning: {warning}")
    else:
        if format == "yaml":
            caution = "" if decision.verdict is Verdict.CHANGE else as_comment(f"{answer.words.headline}.")
            text = caution + dump(policy_to_run(answer.decision, results))
        else:
            text = lines + _diff(answer, out, results)
        write(text)
        _print_evidence(answer, results)
    if out is not None:
        _write_patch(out, lines, answer, results)


def _diff(answer: "Answer", out: Path | None, results: "Results") -> str:
    """Return, as comments, the diff of a change that is advised and the commands that apply it."""
    if out is not None or not (answer.may_be_applied and answer.patch and answer.patch.changes):
        return ""
    lines = "".join(f"# {printable(line)}\n" for line in ["", *answer.patch.diff.splitlines(), ""])
    command = shlex.join(["schedfront", *sys.argv[1:], "--out", "change"])
    lines += f"# To write the scripts: {printable(command)}\n"
    return lines + f"# {results.terms.how_to_apply.format(apply='change/apply.sh', rollback='change/rollback.sh')}\n"


def _print_evidence(answer: "Answer", results: "Results") -> None:
    from search.report.differences import differences_table, who_pays_table
    from search.report.findings import how_it_was_measured

    print_verdict(answer, note, is_picking=True)
    if test := answer.decision.test:
        size_column = results.manifest["periods"].get("size_column", "")
        groups = who_pays_table(answer.decision.who_pays, answer.names.felt, size_column)
        for table in (differences_table(test.differences), *[groups] * (len(groups) > 1)):
            note("")
            print_table(table, to_stderr=True)
        method = how_it_was_measured(answer.decision, answer.names.subject)
        note(method + " The figures of groups are over the whole log." * (len(groups) > 1))


def _write_patch(out: Path, lines: str, answer: "Answer", results: "Results") -> None:
    from search.report.differences import how_to_apply

    patch = answer.patch
    if not (patch and patch.changes):
        note(f"There is nothing to apply, so {out} was not written.")
        return
    if not answer.may_be_applied:
        note(f"The verdict is “{answer.decision.verdict}”, so {out} was not written. --force writes it anyway.")
        return
    save_folder(out, patch._replace(lines=lines).files())
    note(how_to_apply(out, results.terms))
    for sentence in patch.by_hand:
        note(f"To do by hand: {sentence}")
