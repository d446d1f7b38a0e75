"""Commands that read a run, finished or not."""

import json as jsonlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from search.cli import options as shared
from search.cli.output import note, print_json, print_table, refuse_to_overwrite, say
from search.meter import metered
from simcore.inputs.errors import InputError

if TYPE_CHECKING:
    from search.report.answer import Answer
    from search.studies.results import Results


def frontier(directory: shared.RunDirectory, json: shared.Json = False) -> None:
    """List the feasible evaluations that no other beats.

    Example: schedfront frontier runs/first --json
    """
    print_frontier(open_results(directory), json)


def coverage(
    directory: shared.RunDirectory,
    reference: Annotated[
        str | None,
        Option(metavar="FILE|own", help="Measure against a table of points, or each search's own final frontier."),
    ] = None,
    at: Annotated[int | None, Option(metavar="N", parser=shared.whole, help="Judge after N evaluations.")] = None,
    significance: Annotated[bool, Option("--significance", help="Print only the tests between searches.")] = False,
    json: shared.Json = False,
) -> None:
    """Show how much of the frontier each search found for its budget, and which searches really differ.

    Example: schedfront coverage runs/first
    """
    from search.frontier.significance import compared_in_pairs
    from search.report.findings import coverage_caveats, how_searches_are_tested
    from search.report.tables import pairs, standings

    results = open_results(directory)
    table = results.coverage(reference, at)
    if significance and len(results.experiment["searches"]) < 2:
        raise InputError(f"{directory}: has one search, and so none to compare it with; add another under searches")
    if json:
        print_json((compared_in_pairs(table) if significance else table).to_dict("records"))
    elif not significance:
        print_table(standings(table))
    if not json and len(tests := compared_in_pairs(table)):
        say("")
        print_table(pairs(tests), text_columns=(0, 1, 2, 8))
        for sentence in how_searches_are_tested(tests):
            say(sentence)
    for caveat in coverage_caveats(results) if reference is None else ():
        note(f"note: {caveat}")


def report(
    directory: shared.RunDirectory,
    figures: shared.Figures = None,
    size: Annotated[str | None, Option(metavar="WxH", help="The figures' size in inches, such as 3.3x2.4.")] = None,
    series: Annotated[
        list[str] | None, Option(metavar="NAME", help="Draw only this search, baseline or legend entry. Repeatable.")
    ] = None,
    with_names: Annotated[
        bool, Option("--with-names", help="Include logins, paths and the diff of slurm.conf.")
    ] = False,
    json: shared.Json = False,
) -> None:
    """Write RUN/report.html afresh. It can be forwarded: it names no user and no path.

    Example: schedfront report runs/first --figures figures
    """
    from search.report.answer import Answer
    from search.report.page import write_report
    from search.report.plots.shapes import FigureOptions
    from search.studies.judging import decision_of
    from search.studies.results import Results
    from simcore.inputs.models import parse

    options = parse(FigureOptions, {"size": size, "series": series})
    with metered("writing the report"):
        path = write_report(results := Results.read(directory), figures, with_names, options)
    if json:
        print_json({"report": str(path), "decision": Answer(decision_of(results), results).described()})
    else:
        say(str(path))


def watch(
    directory: shared.RunDirectory,
    port: Annotated[int, Option(metavar="N", parser=shared.whole, help="On loopback; by default any free one.")] = 0,
) -> None:
    """Follow a search in a browser, until Ctrl-C. The address that it prints holds a secret token.

    Example: schedfront watch runs/first
    """
    from search.report.watching import watch_server
    from search.store.files import MANIFEST

    os.nice(10)
    server, address = watch_server(directory, port)
    with server, suppress(KeyboardInterrupt):
        if not (directory / MANIFEST).exists():
            note(f"There is no run in {directory} yet. The page will show it when it starts.")
        say(address)
        sys.stdout.flush()
        server.serve_forever()


def optuna(
    directory: shared.RunDirectory,
    out: Annotated[Path, Option(metavar="FILE", help="The SQLite file to write.")] = Path("study.db"),
) -> None:
    """Write a run as an Optuna study, which `optuna-dashboard sqlite:///FILE` opens.

    Example: schedfront optuna runs/first --out study.db
    """
    from search.studies.as_optuna import save_study, study_of

    refuse_to_overwrite(out)
    with metered("writing the study"):
        save_study(study_of(open_results(directory)), out)
    note(f"Wrote {out}.")


def open_results(directory: Path) -> "Results":
    from search.studies.results import Results

    results = Results.read(directory)
    if len(results.evaluations) < results.planned:
        note(f"note: this run is unfinished: {len(results.evaluations):,} of {results.planned:,} evaluations")
    if results.staleness:
        note(f"warning: {results.staleness}")
    return results


def _point_of(row: Any, results: "Results") -> dict[str, Any]:
    where = {name: row[name] for name in ("search", "seed", "trial")}
    point = {**where, "policy": jsonlib.loads(row["policy"]), "metrics": {name: row[name] for name in results.metrics}}
    if results.is_noisy:
        point["errors"] = {name: row[column] for name, column in results.error_columns.items()}
        point["calls"] = row[results.calls_column]
    return point | ({"holdout": results.held_out[row["policy"]]} if row["policy"] in results.held_out else {})


def print_frontier(results: "Results", as_json: bool, most: int | None = None) -> None:
    from search.frontier.constraints import is_in_parts
    from search.report.answer import Answer
    from search.studies.choices import name_of
    from search.studies.judging import decision_of

    rows, answer = results.frontier.to_dict("records"), Answer(decision_of(results), results)
    if as_json:
        print_json([_point_of(row, results) for row in rows])
        print_verdict(answer, note)
        return
    roles = {row: label for label, row in results.notable.items()}
    for index, row in enumerate(rows):
        if name_of(row) == answer.decision.point:
            roles[index] = " and ".join(
                filter(None, ["recommended" if answer.decision.gives_candidate else "tested", roles.get(index)])
            )
    stride = 1 if most is None else -(-len(rows) // most) or 1
    metrics = [name for name in results.metrics if most is None or not is_in_parts(name)]
    table = [["", *metrics, "search", "seed", "trial"]]
    for index, row in enumerate(rows):
        values = [results.shown(row, name) for name in metrics]
        if most is None or index in roles or (index % stride == 0 and values != table[-1][1:-3]):
            table.append([roles.get(index, ""), *values, row["search"], str(row["seed"]), str(row["trial"])])
    shown = len(table) - 1
    for label, row in results.baselines.iterrows():
        table.append([f"baseline {label}", *(results.metrics[name].show(row[name]) for name in metrics)])
    if "held_out" in (periods := results.manifest["periods"]):
        say(f"The frontier on the first {periods['training']['jobs']:,} jobs, which the search saw:")
    print_table(table, text_columns=(0, len(metrics) + 1))
    if shown < len(rows):
        say(f"({shown} of {len(rows)} frontier points; `schedfront frontier RUN` lists them all)")
    say("")
    print_verdict(answer, say)


def print_verdict(answer: "Answer", show: Callable[[str], None], is_picking: bool = False) -> None:
    """Print a decision's verdict, its point and its sentences with `show`, and its warnings on standard error.

    The next step after `change` is to pick it, so `pick` itself leaves that out.
    """
    decision = answer.decision
    show(f"Verdict: {decision.verdict}" + (f" (point {decision.point})" if decision.point else ""))
    for sentence in answer.sentences:
        show(sentence)
    if answer.words.trust:
        show("How sure this is:")
    for sentence in answer.words.trust:
        show(f"- {sentence}")
    if not (is_picking and decision.verdict == "change"):
        show(f"Next: {answer.words.next_step}")
    for warning in answer.warnings:
        note(f"warning: {warning}")
