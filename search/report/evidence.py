"""The report's account of whether gains hold: held-out results, noise, and constraints."""

from search.frontier.constraints import parse_constraint
from search.report.wording import change, gain, listed
from search.studies.intervals import CONFIDENCE, Comparison, compare, noise, rows_of
from search.studies.results import Results


class Evidence:
    """The knee and extremes against the main baseline. Only these are tested, and intervals allow for their number."""

    def __init__(self, results: Results) -> None:
        self._results, self._validation = results, results.validation
        self._held_out = results.manifest["periods"].get("held_out")
        self.label = results.main_baseline
        frontier = results.frontier
        self.picks = {label: frontier.at[row, "policy"] for label, row in results.notable.items()}
        self.baselines = results.baselines.loc[results.baselines["status"] == "ok", "policy"].to_dict()

    def _compare(self, policy: str, metric: str) -> Comparison | None:
        if self.label is None or self._held_out is None:
            return None
        tests = len(self.picks) * len(self._results.objectives.names)
        return compare(self._validation, policy, self.baselines[self.label], metric, self._held_out, tests)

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
                if abs(point[m.name] - baseline[m.name]) < self._noise(m.name) * abs(baseline[m.name])
            ]
            doubt = (
                [f"The gain in {' and '.join(small)} is within what a minute's jitter on arrivals does."]
                if small
                else []
            )
            return [*doubt, "This has not been tested on unseen jobs; `validation: {holdout: 0.3}` would do that."]
        clauses = []
        for metric in self._results.objectives.metrics:
            found = self._compare(knee, metric.name)
            if found is None:
                return ["The test on held-out jobs comes when the search ends."]
            moved = (
                change(metric, found.value, found.baseline)
                or f"{metric.show(found.value)} against {metric.show(found.baseline)}"
            )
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
            f"On {self._held_out['jobs']:,} later jobs that the search never saw, {listed(clauses)}.",
            *limits,
        ]

    def _noise(self, metric: str) -> float:
        return sum(noise(self._validation, policy, metric) for policy in self._jittered().values())

    def _jittered(self) -> dict[str, str]:
        return dict([*list(self.picks.items())[:1], *list(self.baselines.items())[:1]])

    def broken(self, policy: str) -> list[str]:
        """The constraints that a policy breaks on the held-out jobs."""
        held = {label: rows_of(self._validation, text, "holdout") for label, text in self.baselines.items()}
        held = {label: rows.dropna(subset=self._results.objectives.names) for label, rows in held.items()}
        baselines = {label: rows.iloc[0] for label, rows in held.items() if len(rows)}
        ours, broken = rows_of(self._validation, policy, "holdout"), []
        for text in self._results.experiment["constraints"]:
            limit = parse_constraint(text, self._results.experiment["baselines"]).on_later_jobs()
            if limit.baseline in (None, *baselines) and not limit.against(baselines).holds(ours[limit.column]).all():
                broken.append(text)
        return broken

    def held_out_table(self) -> tuple[list[list[str]], list[str]]:
        """The rows, and the reasons why any interval is missing."""
        rows = [
            [
                "policy",
                "metric",
                "held out",
                f"vs {self.label}",
                f"{CONFIDENCE:.0%} interval of the difference",
                "verdict",
            ]
        ]
        reasons = []
        for label, policy in self.picks.items():
            for metric in self._results.objectives.metrics:
                if found := self._compare(policy, metric.name):
                    ends = " to ".join(map(metric.show, found.interval or ()))
                    interval = f"{ends} ({found.blocks} blocks)" if ends else "-"
                    relative = change(metric, found.value, found.baseline) or f"against {metric.show(found.baseline)}"
                    rows.append(
                        [label, metric.name, metric.show(found.value), relative, interval, found.verdict(metric)]
                    )
                    reasons += [f"No interval where {found.why_not}."] * bool(found.why_not)
            reasons += [f"On the held-out jobs, {label} breaks {text}." for text in self.broken(policy)]
        return rows, list(dict.fromkeys(reasons))

    def values_table(self, check: str) -> list[list[str]]:
        """Every stored metric for the picks and baselines: on the held-out jobs, or at each load."""
        metrics = self._results.metrics
        rows = [["policy", *["load"] * (check == "load"), *metrics]]
        for label, policy in [*self.picks.items(), *self.baselines.items()]:
            for row in rows_of(self._validation, policy, check).to_dict("records"):
                level = [f"{row['level']:g}"] * (check == "load")
                rows.append([label, *level, *(metric.show(row[name]) for name, metric in metrics.items())])
        return rows

    def noise_table(self) -> list[list[str]]:
        names = self._results.objectives.names
        jittered = {
            label: policy
            for label, policy in self._jittered().items()
            if len(rows_of(self._validation, policy, "jitter"))
        }
        return [
            ["policy", *names],
            *(
                [label, *(f"±{noise(self._validation, policy, name):.1%}" for name in names)]
                for label, policy in jittered.items()
            ),
        ]
