"""A run's metrics and policies in plain words."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from search.plain import settings_of
from search.report.differences import change_in_words
from search.report.privacy import Forwardable
from search.studies.results import Results, patch_for
from simcore.inputs.errors import InputError
from simcore.model.family import Patch, SettingChange
from simcore.model.registry import parse_policy
from simcore.slurmconf.words import gloss

_METRIC = re.compile(r"(?<![\w.])(\w+)(?:\.(avg|max|sum|p[\d.]*\d))?(?:@([\w:-]+))?")
_COMPARISONS = {"<=": "at most", ">=": "at least", "<": "under", ">": "over"}
_BASELINES = {
    "current": "the current settings",
    "in_force": "the policy in force",
    "Slurm's defaults": "Slurm's defaults",
}


def lowered(title: str) -> str:
    """Fit a title for the middle of a sentence. Abbreviations such as SSD and GPU stay as they are."""
    return title[0].lower() + title[1:] if title[1:2].islower() else title


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


class Names:
    def __init__(self, results: Results) -> None:
        self._results, self.family = results, results.family
        self._quantities = self.family.quantities if self.family else {}
        self.felt = self.title(f"{self.family.felt_as}.avg") if self.family else "Mean wait"  # what "who pays" measures

    def title(self, metric: str) -> str:
        """Name a metric or a constraint in plain words, such as "Mean wait". A user's own metric keeps its name."""
        return _METRIC.sub(self._titled, metric, count=1)

    def within(self, metric: str) -> str:
        """Name a metric for the middle of a sentence."""
        return metric if self.title(metric) == metric else lowered(self.title(metric))

    def subject(self, metric: str) -> str:
        """Name a metric as the subject of a sentence, as in "the mean wait". A user's own metric keeps its name."""
        return metric if self.title(metric) == metric else f"the {self.within(metric)}"

    def limit(self, constraint: str, in_one_period: bool = False) -> str:
        """Put a constraint in words: `wait.max <= 2h` gives "longest wait at most 2h".

        The held-out jobs are judged `in_one_period`, so for them a part such as "in 7 of 8 periods" is left out.
        """
        metric, comparison, bound = re.split(r"\s*(<=|>=|<|>)\s*", constraint.strip(), maxsplit=1)
        bound = re.sub(r"\s+in \d+ of \d+ periods", "", bound) if in_one_period else bound
        bound = re.sub(" *[*] *", " * ", bound)
        for label in self._results.baselines.index:
            named = rf"(?<=[*] ){re.escape(label)}(?!\S)|^{re.escape(label)}(?!\S)"
            bound = re.sub(named, lambda found: f"that of {self.baseline(found[0])}", bound)
        return f"{self.within(metric)} {_COMPARISONS[comparison]} {bound.replace(' * ', ' times ')}"

    @staticmethod
    def baseline(label: str) -> str:
        """Name a baseline for the middle of a sentence, as in "the current settings"."""
        return _BASELINES.get(label, f"the baseline “{label}”")

    def role(self, label: str) -> str:
        """Put the label of a notable point, such as "best wait.avg", in plain words."""
        label = label.replace("knee", "most balanced")
        for name in sorted(self._results.objectives.names, key=len, reverse=True):
            label = label.replace(f"best {name}", f"best\N{NO-BREAK SPACE}{self.within(name)}")
        return capital(label.replace("\N{NO-BREAK SPACE}", " "))

    def _titled(self, match: re.Match[str]) -> str:
        base, measure, among = match.groups()
        if base not in self._quantities:
            return match[0]
        quantity = self._quantities[base]
        title = quantity.about.partition(":")[0]
        if measure in (
            words := {"avg": "Mean", "sum": "Total", "max": "Longest" if quantity.unit == "s" else "Highest"}
        ):
            title = f"{words[measure]} {lowered(title)}"
        elif measure:
            title = (
                f"Median {lowered(title)}"
                if measure == "p50"
                else f"{title} of the worst {100 - float(measure[1:]):g}%"
            )
        return f"{title} ({among.replace(':', ' ')})" if among else title

    def about(self, metric: str) -> str:
        """Explain what a metric measures, and whether more or less of it is better."""
        match, stored = _METRIC.match(metric), self._results.metrics.get(metric)
        direction = "More is better." if stored and stored.more_is_better else "Less is better."
        if match is None or match[1] not in self._quantities:
            return f"As your own code gives it. {direction}"
        share = f" For {match[2][1:]}% of jobs it is no more than this." if match[2] and match[2][0] == "p" else ""
        return f"{capital(self._quantities[match[1]].about.partition(': ')[2])}.{share} {direction}"

    def patch(self, policy: Mapping[str, Any]) -> Patch | None:
        """Write a policy as a change to the run's configuration. Return None if it has none, or if that fails."""
        if (
            self.family
            and self.family.configuration
            and (self._results.manifest.get("current") or self._results.ends_in_patch)
        ):
            with suppress(InputError):
                return self.patch_for(policy)
        return None

    def patch_for(self, policy: Mapping[str, Any]) -> Patch:
        """Write a policy as a change to the scheduler's configuration, with pseudonyms if the results have them."""
        results = self._results
        return results.patch(policy) if isinstance(results, Forwardable) else patch_for(policy, results.manifest)

    def policy(self, policy: Mapping[str, Any]) -> list[str]:
        if self.family and self.family.in_words:
            with suppress(InputError):
                return self.family.in_words(parse_policy(policy, self.family))
        settings = settings_of(dict(policy)) if self._results.has_log else policy.items()
        return [f"Set {name} to {f'{value:.7g}' if isinstance(value, float) else value}." for name, value in settings]

    @staticmethod
    def changes(changes: list[SettingChange]) -> list[str]:
        return [f"Change {change_in_words(one)}{gloss(one['key']) or gloss(str(one['after']))}." for one in changes]
