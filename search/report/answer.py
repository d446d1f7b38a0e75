"""A decision as commands and programs receive it: as JSON, as sentences, and as the patch that carries it out."""

import textwrap
from contextlib import suppress
from functools import cached_property
from typing import Any

from search.plain import plain, policy_text, printable
from search.report.names import Names
from search.report.verdict import explain
from search.studies.decision import Decision, Verdict
from search.studies.results import Results, exported, patch_for, stored_configuration
from simcore.inputs.errors import InputError
from simcore.model.family import Patch

_NO_PATCH = Patch([], "", "", "", "", [], "")


def policy_to_run(decision: Decision, results: Results) -> dict[str, Any]:
    """Return a decision's policy, or raise an input error if it has none because no evaluation is feasible."""
    if decision.policy is None:
        raise results.nothing_feasible()
    return decision.policy


def as_comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(printable(text), 110, break_on_hyphens=False))


class Answer:
    """One decision, ready to be shown. Its patch has scripts only if the verdict is `change` or the user forced it."""

    def __init__(self, decision: Decision, results: Results, is_forced: bool = False) -> None:
        self.decision, self._results, self.names = decision, results, Names(results)
        self.words = explain(decision, results, self.names)
        self.may_be_applied = is_forced or decision.verdict is Verdict.CHANGE

    @property
    def sentences(self) -> list[str]:
        """State the verdict, the change that it is about, and who would pay for it, in a few sentences."""
        words, decision = self.words, self.decision
        about = "What to change" if decision.verdict is Verdict.CHANGE else "The best change that was found"
        change = f"{about}: {' '.join(words.change)}" if words.change else ""
        return list(filter(None, [f"{words.headline}.", words.action, change, words.worst_hit]))

    @property
    def summary(self) -> str:
        is_advised = self.decision.verdict is Verdict.CHANGE  # its next step would be the command that asks for this
        return " ".join(self.sentences + [self.words.next_step] * (not is_advised))

    @cached_property
    def patch(self) -> Patch | None:
        """Return the change that sets the candidate, or None if the real scheduler cannot run that."""
        with suppress(InputError):
            if self.decision.candidate:
                return patch_for(self.decision.candidate.policy, self._results.manifest)
        return _NO_PATCH if self._results.ends_in_patch else None

    @property
    def warnings(self) -> list[str]:
        found = list(self.words.hazards or (self.patch.hazards if self.patch else ())) * self.decision.gives_candidate
        if self.patch and not self._results.manifest["current"]:
            found.append("the run had no `current`, so these are changes to Slurm's defaults and not to your settings")
        return found

    def configuration(self) -> str:
        """Return the lines of the scheduler's configuration to use, after the summary as comments.

        There are none if nothing should change.
        """
        candidate, lines = self.decision.candidate, ""
        if candidate and candidate.kept is None:
            lines = exported(candidate.policy, self._results.manifest)
        elif self.patch:
            lines = self.patch.lines
        return as_comment(self.summary) + lines * self.decision.gives_candidate

    def described(self) -> dict[str, Any]:
        """Return the decision with its words, which `pick --json` and `report --json` give under `decision`."""
        return plain(self.decision) | plain(self.words)

    def to_dict(self) -> dict[str, Any]:
        """Return what `pick --json` prints."""
        decision, patch = self.decision, self.patch
        found = {key: getattr(decision.candidate, key, None) for key in ("search", "seed", "trial")} | plain(decision)
        if later := self._results.held_out.get(policy_text(decision.policy)):
            found["holdout"] = plain(later)
        if patch:
            if decision.candidate:
                found["candidate"]["changes"] = patch.changes
            patch = patch if decision.gives_candidate else _NO_PATCH
            found["patch"] = (patch if self.may_be_applied else patch._replace(apply="", rollback=""))._asdict()
            found[f"{stored_configuration(self._results.manifest).format}_conf"] = self.configuration()
        return found | {"summary": self.summary, "warnings": self.warnings, "decision": self.described()}
