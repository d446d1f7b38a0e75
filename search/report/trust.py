"""How far a decision's figures can be trusted, in sentences for a reader who is new to schedfront."""

from collections.abc import Iterator, Mapping

from search.report.differences import gain, interval_in_words, listed
from search.report.findings import why_it_stopped
from search.report.names import Names, capital
from search.studies.decision import Decision, Reason, Verdict
from search.studies.judging import misfit
from search.studies.paired import CONFIDENCE
from search.studies.results import Results
from simcore.inputs.errors import counted
from simcore.metrics.fidelity import disagreement
from simcore.workload.table import ASSUMED


def how_sure(decision: Decision, results: Results, names: Names) -> list[str]:
    """List what the figures rest on. No sentence gives a value of a metric, so none can disagree with a figure."""
    return [
        *_about_the_test(decision, results, names),
        *_about_other_baselines(decision, results, names),
        *_about_the_model(results),
        *why_it_stopped(results, names.within),
    ]


def _about_the_test(decision: Decision, results: Results, names: Names) -> Iterator[str]:
    test = decision.test
    if decision.candidate is None or decision.verdict is Verdict.POOR_FIT:
        return
    if test and decision.goal and (found := test.differences[decision.goal]).absolute_interval:
        if ends := interval_in_words(found):
            yield f"In the long run, {names.subject(decision.goal)} is likely to be {ends} ({CONFIDENCE:.0%} interval)."
        if decision.verdict is Verdict.CHANGE and found.expected and found.expected[0] < 0 < found.expected[1]:
            yield "In any one period as short as the test's, luck could still hide the gain."
    yield _what_was_measured(decision, results)
    if test and test.broken and decision.reason is not Reason.BREAKS_A_LIMIT:
        broken = listed([names.limit(text, in_one_period=True) for text in test.broken])
        yield f"On the later jobs it breaks your limit: {broken}."


def _what_was_measured(decision: Decision, results: Results) -> str:
    test = decision.test
    if results.has_log:
        if not (test and test.is_held_out):
            return (
                "The figures come from simulating the same jobs that the settings were tuned on, which flatters them."
            )
        later = counted(test.jobs or 0, "job[s]")
        if decision.reason is Reason.NOT_TESTED:
            return f"The figures come from one simulation of the last {later}, so small differences may be chance."
        return f"The figures come from simulating the last {later}, which the search for settings never saw."
    if test and test.is_held_out:
        ranges = (one.absolute_interval for one in test.differences.values())
        agreed = " They all gave the same values." * all(one and one[0] == one[1] for one in ranges)
        return (
            f"Each figure is the mean of {test.replays} fresh calls of your evaluator, made after the search.{agreed}"
        )
    if results.is_noisy:
        return "Each figure is the mean of repeated calls. The table below gives its 95% interval after the ± sign."
    return (
        "Each figure is one answer of your evaluator. If it is noisy, the best answers are partly luck; "
        "let it take a seed, and they will be repeated."
    )


def _about_other_baselines(decision: Decision, results: Results, names: Names) -> Iterator[str]:
    """Name each further baseline that is as good as the candidate, on the jobs that the figures are of."""
    test, candidate = decision.test, decision.candidate
    if test is None or candidate is None:
        return
    for label, row in results.baselines.query("status == 'ok'")[1:].iterrows():
        theirs: Mapping[str, float] = (
            results.held_out.get(row["policy"], {}) if test.is_held_out and results.has_log else row
        )
        pairs = [(one, test.differences[one.name].after, theirs.get(one.name)) for one in results.objectives.metrics]
        if all(ours is not None and other is not None and gain(one, ours, other) <= 0 for one, ours, other in pairs):
            yield f"{capital(names.baseline(str(label)))} would do at least as well in every objective."


def _about_the_model(results: Results) -> Iterator[str]:
    if results.staleness:
        yield capital(results.staleness.replace("`", ""))
    if len(results.evaluations) < results.planned:
        yield "The search is unfinished, and may yet find better settings."
    if not results.has_log:
        return
    workload = results.manifest["workload"]
    yield from (f"{capital(notice)}." for notice in workload["notices"] if notice.startswith(ASSUMED))
    if results.is_generated:
        yield "The jobs are generated, so this shows how policies behave, and not what a real cluster would gain."
    elif not results.fidelity:
        yield "The log has no recorded waits, so the simulation could not be checked against the real cluster."
    elif not misfit(results):
        yield _about_the_fit(results)


def _about_the_fit(results: Results) -> str:
    """Say how closely the simulation of the present settings follows the record."""
    recorded, replayed = (results.fidelity[0][which]["avg"] for which in ("recorded", "replayed"))
    off = replayed / recorded - 1 if recorded >= 1 else float("inf")
    if abs(off) < 0.005 or abs(replayed - recorded) < 1:
        fit = "the same mean wait as was recorded"
    elif abs(off) < 1:
        fit = f"a mean wait {abs(off):.0%} {'above' if off > 0 else 'below'} the recorded one"
    else:
        fit = f"a mean wait {replayed - recorded:,.0f} s above the recorded one"
    starts = f", and explains {results.audit['share']:.1%} of the real job starts" if results.audit else ""
    is_partly_off = results.mismatch and not disagreement(results.fidelity[:1])
    caveat = " It is far off for one group of jobs, so gains for that group may not be real." * bool(is_partly_off)
    return f"Checked against the cluster's own record, the simulator gives {fit}{starts}.{caveat}"
