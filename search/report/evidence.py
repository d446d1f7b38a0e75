"""The report's account of whether gains hold: held-out results, noise, and constraints."""

import math
from functools import cached_property

from search.frontier.constraints import parse_constraint
from search.report.wording import against, gain, listed
from search.studies import intervals
from search.studies.intervals import Comparison, noise
from search.studies.results import Results
from simcore.inputs.counting import counted


class Evidence:
    """The knee and extremes against the main baseline. Intervals allow for their number."""

    def __init__(self, results: Results) -> None:
        self._results, self._validation = results, results.tests
        self._held_out = results.manifest["periods"].get("held_out")
        self.label = results.main_baseline
        frontier = results.frontier
        self.picks = {label: frontier.at[row, "policy"] for label, row in results.notable.items()}
        self.baselines = results.baselines.loc[results.baselines["status"] == "ok", "policy"].to_dict()

    def compare(self, policy: str, metric: str) -> Comparison | None:
        if self.label is None or self._held_out is None:
            return None
        tests = len({*self.picks.values(), policy}) * len(self._results.objectives.names)
        return intervals.compare(self._validation, policy, self.baselines[self.label], metric, self._held_out, tests)

    def sentences(self) -> list[str]:
        """Whether the knee's gains held."""
        if self.label is None or not self.picks or not self._results.has_log:
            return []
        knee, point = next(iter(self.picks.values())), self._results.choice
        baseline = self._results.baselines.loc[self.label]
        gains = [m for m in self._results.objectives.metrics if gain(m, point[m.name], baseline[m.name]) > 0]
        if self._held_out is None:
            small = [
                m.name
                for m in gains
                if abs(point[m.name] - baseline[m.name]) < self.noise(m.name) * abs(baseline[m.name])
            ]
            doubt = (
                [f"The gain in {' and '.join(small)} is within what a minute's jitter on arrivals does."]
                if small
                else []
            )
            return [*doubt, "This has not been tested on unseen jobs; `validation: {holdout: 0.3}` would do that."]
        clauses = []
        for metric in self._results.objectives.metrics:
            found = self.compare(knee, metric.name)
            if found is None:
                return ["The test on held-out jobs comes when the search ends."]
            moved = against(metric, found.value, found.baseline)
            remark = ""
            if metric in gains:
                verdict, direction = found.verdict(metric), gain(metric, found.value, found.baseline)
                remark = " (the gain holds)" if verdict == "better" else " (no reliable gain)"
                if direction < 0:
                    remark = " (no reliable gain: it is worse there)"
                elif verdict == "no interval" and direction > 0:
                    remark = " (too little data to call that reliable)"
            clauses.append(f"{metric.name} is {moved.replace('no change', 'unchanged')}{remark}")
        broken = self.broken(knee)
        limits = [f"It breaks {' and '.join(broken)} there."] if broken else []
        return [
            f"On {counted(self._held_out['jobs'], 'later job[s]')} that the search never saw, {listed(clauses)}.",
            *limits,
        ]

    def noise(self, metric: str) -> float:
        """Of a difference from the baseline, as a share of it."""
        return self._noises[metric]

    @cached_property
    def _noises(self) -> dict[str, float]:
        policies, names = self._jittered().values(), self._results.objectives.names
        return {name: sum(noise(self._validation, policy, name) for policy in policies) for name in names}

    def _jittered(self) -> dict[str, str]:
        return dict([*list(self.picks.items())[:1], *list(self.baselines.items())[:1]])

    def broken(self, policy: str) -> list[str]:
        """The constraints that a policy breaks on the held-out jobs."""
        held, names, broken = self._results.held_out, self._results.objectives.names, list[str]()
        baselines = {label: held[text] for label, text in self.baselines.items() if text in held}
        baselines = {label: row for label, row in baselines.items() if not any(math.isnan(row[name]) for name in names)}
        for text in self._results.experiment["constraints"] if policy in held else ():
            limit = parse_constraint(text, self._results.experiment["baselines"]).on_later_jobs()
            if limit.baseline in (None, *baselines) and not limit.against(baselines).holds(held[policy][limit.column]):
                broken.append(text)
        return broken
