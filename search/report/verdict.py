"""A decision in sentences. The terminal, the report and the live view all take their words from here.

The sentences are for a reader who has never used schedfront, so they avoid its terms, such as replay and frontier.
"""

import shlex
from dataclasses import dataclass
from typing import NamedTuple

from search.evaluation.periods import FEWEST_TESTED_JOBS
from search.frontier.analysis import best_by
from search.report.differences import change, gain, group_name, listed
from search.report.figures import Figure, figures_of, in_a_sentence
from search.report.findings import no_frontier
from search.report.names import Names, capital, lowered
from search.report.privacy import Forwardable
from search.report.trust import how_sure
from search.studies.deciding import BACKFILL_COSTS
from search.studies.decision import Decision, Reason, Verdict
from search.studies.judging import worthwhile
from search.studies.paired import worst_hit
from search.studies.results import Results
from simcore.inputs.errors import counted
from simcore.inputs.times import format_duration

_MOST_DATA = 20  # times as much, past which an estimate of the data needed means little
_COSTS_IN_A_SENTENCE = 2
_BUSIER = "Backfill would give slurmctld more work. Watch that sdiag's mean cycle stays under bf_max_time."


@dataclass(frozen=True)
class Explanation:
    headline: str  # what to do
    action: str  # why, and at what price
    next_step: str
    change: list[str]  # what the candidate sets
    figures: list[Figure]
    worst_hit: str
    trust: list[str]  # how far the figures can be trusted
    hazards: list[str]


class _Advice(NamedTuple):
    headline: str
    reason: str
    next_step: str


def explain(decision: Decision, results: Results, names: Names) -> Explanation:
    candidate = decision.candidate
    patch = names.patch(candidate.policy) if candidate else None
    changes = (
        names.changes(patch.changes) if patch and patch.changes else names.policy(candidate.policy) if candidate else []
    )
    figures = figures_of(decision, results, names)
    return Explanation(
        *_Adviser(decision, results, names, figures, has_scripts=bool(patch and patch.changes)).advice(),
        changes,
        figures,
        _worst_hit(decision, results, names),
        how_sure(decision, results, names),
        [*(patch.hazards if patch else ()), *[_BUSIER] * _is_busier(figures)],
    )


def _is_busier(figures: list[Figure]) -> bool:
    return any(one.metric in BACKFILL_COSTS and one.direction < 0 for one in figures)


@dataclass(frozen=True)
class _Adviser:
    """Words the advice for each verdict."""

    decision: Decision
    results: Results
    names: Names
    figures: list[Figure]
    has_scripts: bool

    def advice(self) -> _Advice:
        return {
            Verdict.CHANGE: self._change,
            Verdict.CHANGE_NOTHING: self._change_nothing,
            Verdict.TOO_LITTLE_DATA: self._too_little_data,
            Verdict.POOR_FIT: self._poor_fit,
            Verdict.NOTHING_FEASIBLE: self._nothing_feasible,
            Verdict.UNTESTED: self._untested,
        }[self.decision.verdict]()

    @property
    def _baseline(self) -> str:
        return self.names.baseline(str(self.decision.baseline))

    @property
    def _goal(self) -> Figure:
        return next(one for one in self.figures if one.metric == self.decision.goal)

    @property
    def _gain(self) -> Figure | None:
        """Return the goal's figure if that gains, and otherwise that of the first objective that does."""
        wanted = (self.decision.goal, *self.results.objectives.names)
        return next((one for one in self.figures if one.direction > 0 and one.metric in wanted), None)

    @property
    def _costs(self) -> list[Figure]:
        """List the costs that belong in the advice itself, with the largest first."""
        objectives = self.results.objectives.names
        costs = (one for one in self.figures if one.direction < 0)
        return [one for one in costs if one.metric in objectives or (one.is_large and one.metric not in BACKFILL_COSTS)]

    def _comparison(self) -> str:
        jobs = ", on generated jobs and not on a real cluster's" * self.results.is_generated
        return f"That is compared with {self._baseline}{jobs}. {self._price()}"

    def _price(self) -> str:
        if not (costs := self._costs):
            return f"None of your objectives would get worse.{self._other_costs()}"
        largest = ", and ".join(in_a_sentence(one, self.names) for one in costs[:_COSTS_IN_A_SENTENCE])
        rest = len(costs) - _COSTS_IN_A_SENTENCE
        return f"In return, {largest}." + (
            f" {capital(counted(rest, 'smaller cost[s] [is|are]'))} listed too." * (rest > 0)
        )

    def _other_costs(self) -> str:
        size_column = self.results.manifest["periods"].get("size_column", "")
        costs = [
            f"some jobs would lose, most of all {group_name(row, size_column)}"
            for row in worst_hit(self.decision.who_pays)[:1]
        ]
        costs += ["Slurm's controller would have more work"] * _is_busier(self.figures)
        return f" But {', and '.join(costs)}." if costs else ""

    def _pick(self, *options: str) -> str:
        """Quote a `pick` command. A page that may be forwarded knows only the name of the run's directory."""
        where = " in the folder that holds the run" * isinstance(self.results, Forwardable)
        return f"“{shlex.join(['schedfront', 'pick', str(self.results.directory), *options])}”{where}"

    def _change(self) -> _Advice:
        if self.has_scripts:
            how = f"get one script to apply the change, and one to undo it: run {self._pick('--out', 'change')}"
        else:
            how = f"get the new settings: run {self._pick()}"
        return _Advice(
            f"Change the settings: {in_a_sentence(self._goal, self.names)}",
            self._comparison(),
            f"If you accept that cost, {how}." if self._costs else f"{capital(how)}.",
        )

    def _change_nothing(self) -> _Advice:
        decision, keep = self.decision, f"Keep {self._baseline}."
        further = (
            "To look further, allow more settings to vary, loosen a limit, or try again when the workload changes."
        )
        if decision.reason is Reason.NO_GAIN_FOUND:
            return _Advice(
                "Change nothing: no better settings were found",
                f"None of the settings that were tried both meets your limits and does better than {self._baseline}. "
                "Any that look better in a plot break a limit, or owe their lead to luck.",
                f"{keep} {further}",
            )
        if decision.reason is Reason.FAILS:
            reason = "The best settings that were found could not be evaluated again, so their gain is not confirmed."
            return _Advice("Change nothing: the best change fails its test", reason, f"{keep} run.log has the error.")
        assert decision.test and decision.goal
        if decision.reason is Reason.BREAKS_A_LIMIT:
            limits = listed([self.names.limit(text, in_one_period=True) for text in decision.test.broken])
            return _Advice(
                "Change nothing: the best change breaks one of your limits",
                f"{self._promise()} But {self._in_the_test} it breaks this limit: {limits}. {self._why_not_others}",
                f"{keep} If you could live with a looser limit, loosen it and run the search again.",
            )
        metric = self.results.metrics[decision.goal]
        enough = "any gain that would matter" if metric.is_own else f"a gain of {worthwhile(metric):.0%} or more"
        return _Advice(
            "Change nothing: there is no worthwhile gain",
            f"{self._promise()} But {self._in_the_test} {self._outcome()}, which rules out {enough}. "
            f"{self._why_not_others}",
            f"{keep} {further}",
        )

    @property
    def _in_the_test(self) -> str:
        return "on the later jobs, which the search never saw," if self.results.has_log else "in fresh calls"

    @property
    def _why_not_others(self) -> str:
        if trade := self._larger_gain_at_a_price():
            return trade
        return "Settings that look better in a plot do not count: when many are tried, some look good by luck alone."

    def _larger_gain_at_a_price(self) -> str:
        """Point to a much larger gain that was passed over because it costs something in another objective."""
        results, candidate, baseline = self.results, self.decision.candidate, self.results.baseline
        if not (candidate and self.decision.goal) or baseline is None or results.frontier.empty:
            return ""
        goal = results.metrics[self.decision.goal]
        best = results.frontier.loc[best_by(results.frontier, goal, results.objectives)]
        losses = [one.name for one in results.objectives.metrics if gain(one, best[one.name], baseline[one.name]) < 0]
        own, most = (
            abs((value or 0) - baseline[goal.name]) for value in (candidate.metrics[goal.name], best[goal.name])
        )
        if not losses or most < 2 * own:
            return ""
        return (
            f"Other settings made it {change(goal, best[goal.name], baseline[goal.name])} in the search, but they "
            f"worsen {listed(list(map(self.names.subject, losses)))}, so they were not tested. To see that price "
            f"and test them, run {self._pick('--best', goal.name)}."
        )

    def _promise(self) -> str:
        """Say what the candidate gained in the search, which a reader will see in the plot of the searched jobs."""
        decision, baseline = self.decision, self.results.baseline
        assert decision.candidate and decision.goal
        goal, value = self.results.metrics[decision.goal], decision.candidate.metrics[decision.goal]
        moved = "" if baseline is None or value is None else change(goal, value, baseline[goal.name])
        where = "On the earlier jobs" if self.results.has_log else "During the search"
        return f"{where}, the best change made {self.names.subject(goal.name)} {moved or 'better'}."

    def _outcome(self) -> str:
        return f"it is {self._goal.change}" if self._goal.direction else "it makes no difference"

    def _too_little_data(self) -> _Advice:
        headline = "Change nothing yet: there is too little data to show a gain"
        keep, times = f"Keep {self._baseline} for now.", self.decision.data_needed
        if times is None:
            reason = (
                f"A test needs at least {FEWEST_TESTED_JOBS} later jobs of the class that it measures, spread over "
                "that period. For a metric of submissions, it needs as many submissions."
            )
            return _Advice(headline, reason, f"{keep} Run again with a longer history, or a wider class of jobs.")
        more = "much history" if self.results.has_log else "many evaluations"
        if times > _MOST_DATA:
            step = f"{keep} Even {_MOST_DATA} times as {more} would probably not show a gain."
        else:
            span = self.results.has_log and format_duration(times * self.results.manifest["workload"]["span"])
            amount = f"{times:.{1 if times < 3 else 0}f} times as {more}" + f" ({span})" * bool(span)
            step = f"{keep} Run again with about {amount}, which would probably settle it."
        if self.decision.reason is Reason.MAY_BE_CHANCE:
            tested = f"{capital(self._in_the_test)} {self._outcome()}, which could be chance."
            return _Advice(headline, f"{self._promise()} {tested} {self._why_not_others}", step)
        needs = f"{FEWEST_TESTED_JOBS} later jobs that the search never saw" if self.results.has_log else "a few calls"
        return _Advice(headline, f"A test needs at least {needs}. Without one, any gain may be luck.", step)

    def _poor_fit(self) -> _Advice:
        results, reason = self.results, self.decision.reason
        headline = "Change nothing yet: the simulation does not match your cluster"
        if lack := _INCOMPLETE.get(reason):
            now = (
                " For advice on a partition without GPUs now, name it as partition: under workload: in the experiment."
            )
            return _Advice(headline, lack[0], lack[1] + now * (reason is Reason.REQUESTS_UNRECORDED))
        if reason is Reason.STARTS_UNEXPLAINED and results.audit:
            wrong = f"The simulator explains only {results.audit['share']:.1%} of the real job starts."
        else:
            row = results.fidelity[0]
            mean, tail = (
                [format_duration(row[side][name]) for side in ("recorded", "replayed")] for name in ("avg", "p95")
            )
            wrong = (
                f"Jobs really waited {mean[0]} on average, but {mean[1]} when simulated under {self._baseline}. "
                f"The slowest 5% really waited {tail[0]} or more, against {tail[1]} in the simulation."
            )
        command = "schedfront audit" if results.audit else "schedfront calibrate"
        step = f"Run “{command}” on the same jobs to find the rules that the simulator lacks, and then search again."
        return _Advice(
            headline, f"{wrong} So no gain that it shows can be trusted.", results.terms.if_it_misfits or step
        )

    def _nothing_feasible(self) -> _Advice:
        results = self.results
        if not results.points["status"].eq("infeasible").any():
            step = "run.log has the errors." if len(results.errors) else "Let the run go on, or resume it."
            return _Advice("There is no result to choose from", no_frontier(results), step)
        fate = "failed or broke a limit" if len(results.errors) else "broke a limit"
        limits = "; ".join(map(self.names.limit, results.experiment["constraints"]))
        return _Advice(
            "Change nothing: no setting that was tried meets your limits",
            f"Each of the {len(results.evaluations):,} settings {fate}. Your limits are: {limits}.",
            "Loosen a limit, or let the search try more settings (its budget), and run it again.",
        )

    def _untested(self) -> _Advice:
        reason, results = self.decision.reason, self.results
        if reason is Reason.NO_BASELINE:
            return _Advice(
                "Untested: there is nothing to compare these settings with",
                "They are the most balanced that the search found. The experiment names no baseline.",
                "To see what they gain, list your present settings under baselines, and run with another --out.",
            )
        if reason is Reason.BASELINE_FAILED:
            headline = f"Untested: the baseline {results.baselines.index[0]} failed"
            return _Advice(headline, "Nothing can be compared with it.", "Mend the error in run.log, and run again.")
        if self._gain is None:
            headline = f"Untested: these settings gain nothing over {self._baseline}"
        else:
            but = [f", but {in_a_sentence(cost, self.names)}" for cost in self._costs[:1] if cost.size >= 1]
            headline = f"Untested: {in_a_sentence(self._gain, self.names)}{''.join(but)}"
        return _Advice(headline, self._comparison(), self._how_to_test())

    def _how_to_test(self) -> str:
        results, unproven = self.results, "Do not rely on the gain yet."
        if results.has_log and "held_out" not in results.manifest["periods"]:
            return (
                f"{unproven} To keep some jobs for a test, put “validation: {{holdout: 0.3}}” in the experiment's "
                "file, and run it into a new directory."
            )
        if self.decision.reason is Reason.NOT_TESTABLE:
            return "That metric is of the whole log, so the later jobs cannot test it. Put another objective first."
        if results.staleness:
            return f"{unproven} Evaluate the run afresh to test it."
        if len(results.evaluations) < results.planned:
            return f"{unproven} The test comes when the search has ended."
        if results.has_log and not results.names_own_code:
            return f"{unproven} Test it with {self._pick('--point', str(self.decision.point))}."
        return f"{unproven} A run of your own code tests only the settings that it recommends."


_INCOMPLETE = {
    Reason.HIDDEN_JOBS: (
        "PrivateData hid other users' jobs from whoever collected this site, so most of its load may be missing.",
        "Collect it again as a Slurm operator or administrator.",
    ),
    Reason.REQUESTS_UNRECORDED: (
        "Accounting does not say which jobs used GPUs, so the simulation gives them none and its waits are wrong.",
        "Add gres/gpu to AccountingStorageTRES, and collect a period that begins after that.",
    ),
}


def incomplete_record(reason: Reason) -> str | None:
    """Say what the site's records lack and how to mend that, if this is the reason for a poor fit."""
    return " ".join(_INCOMPLETE.get(reason, ())) or None


def _worst_hit(decision: Decision, results: Results, names: Names) -> str:
    if not decision.who_pays:
        return ""
    for row in worst_hit(decision.who_pays)[:1]:
        group = group_name(row, results.manifest["periods"]["size_column"])
        moved = f"from {format_duration(row.before)} to {format_duration(row.after)}"
        jobs = counted(row.jobs, "job[s]")
        return f"Hit hardest are {group} ({jobs} in the whole log), whose {lowered(names.felt)} would go {moved}."
    return f"In the simulation, the {lowered(names.felt)} did not rise for any group of jobs."
