"""Questions that need no search: what a change to the cluster would do, and what a deployed change really gained."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from textwrap import shorten
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from search.driver.events import Listener, Notice
from search.evaluation.detailed import Detail, DetailedEvaluator
from search.evaluation.periods import block_count, last_job
from search.execution.cores import default_cores
from search.execution.dispatcher import Dispatcher
from search.frontier.objectives import MetricInfo
from search.plain import plain, policy_text
from search.store.reading import is_run
from search.studies.audits import audit_of
from search.studies.decision import Decision
from search.studies.judging import decision_of
from search.studies.paired import Replayer, differences, mean_fidelity, who_pays
from search.studies.results import Results
from simcore.inputs.errors import InputError, at, shown
from simcore.inputs.limits import UNLIMITED
from simcore.inputs.models import Count, Model, Number, parse
from simcore.inputs.times import as_date, seconds_since_1970
from simcore.metrics.fidelity import ENOUGH_EXPLAINED, TOLERANCE
from simcore.model.building import family_of_folder, read_workload
from simcore.model.family import Alteration, Configuration, Patch, SettingChange
from simcore.model.registry import ENTRIES, cluster_settings, parse_policy
from simcore.model.scenario import Scenario
from simcore.workload.table import Workload
from simcore.workload.transforms import at_load

_USUAL = (
    *("wait.avg", "wait.p95", "wait.max", "jct.avg", "bounded_slowdown.avg", "utilization", "gpu_utilization"),
    *("preemptions.sum", "lost_work.sum", "lost_gpu_hours.sum", "preemption_loops.sum"),
)


def _factor(value: Any) -> Any:
    if isinstance(value, str) and value.strip().endswith("%"):
        if (match := re.fullmatch(r"([+-][0-9]{1,5}(?:\.[0-9]+)?) ?%", value.strip())) is None:
            raise InputError(f"write a factor, or a percentage with its sign, as in 1.2 or +20%; got {shown(value)}")
        return 1 + float(match[1]) / 100
    return value


Load = Annotated[Annotated[Number, Field(ge=0.1, le=10)] | None, BeforeValidator(_factor)]


def _several(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{partition}={number}" for partition, number in value.items() if number != 0]
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


class WhatIf(Model):
    """The changes of one question, which are all made together."""

    policy: Any = None  # in place of the present one
    add_nodes: Annotated[tuple[Any, ...], BeforeValidator(_several)] = ()
    move: Annotated[tuple[Any, ...], BeforeValidator(_several)] = ()
    user_jobs: Count | None = None
    load: Load = None

    def alterations(self) -> list[Alteration]:
        """List the changes to the cluster, one at a time."""
        steps = [{key: value} for key in ("add_nodes", "move") for value in getattr(self, key)]
        return [parse(Alteration, step) for step in steps + [{"user_jobs": self.user_jobs}] * bool(self.user_jobs)]


class Side(NamedTuple):
    scenario: Scenario
    policy: str


def usual_metrics(scenario: Scenario) -> list[str]:
    found = []
    for name in dict.fromkeys((*(x for x in _USUAL if x in scenario.family.summary), *scenario.family.objectives)):
        with suppress(InputError):  # this workload or cluster lacks what it measures
            found.append(scenario.metric(name).name)
    return found


def side_of(base: Side, question: WhatIf) -> Side:
    scenario, family = base.scenario, base.scenario.family
    workload, cluster = scenario.workload, cluster_settings(scenario.cluster)
    alterations, asked = question.alterations(), base.policy if question.policy is None else question.policy
    with at("policy"):  # a policy that is yet to be altered may need that, as when it sends jobs to the new nodes
        policy = (parse_policy(asked, family) if alterations else scenario.policy(asked)).to_dict()
    for change in alterations:
        if family.altered:
            cluster, policy = family.altered(workload, cluster, policy, change)
        elif change.add_nodes and not change.add_nodes.partition:
            cluster[ENTRIES[family.name].size_key or ""] += change.add_nodes.number
        else:
            raise InputError(f"a {family.name} cluster has no partitions and no limits on users")
    if question.load is not None:
        with at("load"):
            capacity = scenario.cluster.capacity
            workload = at_load(workload, workload.load(capacity) * question.load, capacity)
    scenario = Scenario(workload, cluster, scenario.classes)
    return Side(scenario, policy_text(scenario.policy(policy).to_dict()))


class Pairing:
    """Sets sides of one workload against each other, on the jobs from `first` on."""

    def __init__(
        self, metrics: Sequence[str], shakes: int, dispatcher: Dispatcher, tell: Listener, first: int = 0
    ) -> None:
        self._metrics, self._shakes, self._first = list(metrics), shakes, first
        self._dispatcher, self._tell = dispatcher, tell
        self._replayers: dict[Scenario, Replayer] = {}

    def _replayer(self, side: Side, blocks: int) -> Replayer:
        if side.scenario not in self._replayers:
            detail = Detail(self._first, blocks, "wait", groups_from=self._first, with_fidelity=True)
            evaluator = DetailedEvaluator(side.scenario, self._metrics, UNLIMITED, detail)
            self._replayers[side.scenario] = Replayer(evaluator, self._shakes, self._dispatcher, self._tell)
        self._replayers[side.scenario].ask([side.policy])
        return self._replayers[side.scenario]

    def compared(self, before: Side, after: Side, label: str) -> dict[str, Any]:
        """Compare two sides, and return the `differences` in each metric, `who_pays` and each side's `fidelity`.

        Jobs that either side drops or cuts short are measured on neither, and are counted under `unfinished`.
        """
        ids = [side.scenario.workload["job_id"] for side in (before, after)]
        if len(ids[0]) != len(ids[1]):
            lost = abs(len(ids[0]) - len(ids[1]))
            self._tell(Notice(f"{label}: {lost:,} of the jobs cannot run there, and are left out of both sides", True))
            kept = before.scenario.workload.take(np.isin(ids[0], ids[1]))
            before = before._replace(scenario=before.scenario.with_jobs(kept))
        sides = (before, after)
        for text in dict.fromkeys(
            x for one in sides for x in one.scenario.assumptions(one.scenario.policy(one.policy))
        ):
            self._tell(Notice(f"{shorten(label, 60, placeholder=' ...')}: {text}"))
        unfinished = [side.scenario.unfinished(side.scenario.policy(side.policy)) for side in sides]
        before, after = (side._replace(scenario=side.scenario.leaving_out(unfinished)) for side in sides)
        blocks = block_count(before.scenario.workload, self._first)
        replayers = [self._replayer(side, blocks) for side in (before, after)]
        old, new = (
            replayer.needed(side.policy, name)
            for replayer, side, name in zip(replayers, (before, after), ("as things are", label))
        )
        metrics = [MetricInfo.of(before.scenario.metric(name)) for name in self._metrics]
        scored, tested = before.scenario.workload.take(slice(self._first, None)), differences(old, new, metrics)
        jobs = len(scored) - int(np.sum(scored.columns.get("left_out", 0)))
        found: dict[str, Any] = {"jobs": jobs, "replays": 1 + self._shakes, "differences": tested}
        if (not_run := unfinished[1]) is not None:
            found["unfinished"] = not_run.to_dict()
            if not_run.work_share > (unfinished[0].work_share if unfinished[0] else 0):
                gains = [name for name in tested if tested[name].verdict == "better"]
                tested |= {name: replace(tested[name], verdict="less work done") for name in gains}
        fidelity = {"before": mean_fidelity(old), "after": mean_fidelity(new)}
        return found | {"who_pays": who_pays(old, new), "fidelity": fidelity}


def answers(base: Side, sides: Mapping[str, Side], pairing: Pairing) -> list[dict[str, Any]]:
    found = []
    for label, side in sides.items():
        compared = pairing.compared(base, side, label)
        compared["fidelity"] = compared["fidelity"]["before"]
        found.append({"change": label, **compared})
    return found


def patch_of(side: Side) -> Patch:
    """Write what a side changes in its site's configuration as a patch."""
    scenario = side.scenario
    if not scenario.family.folders:
        raise InputError("a patch is written against a site's folder; `schedfront collect` makes one")
    patch = configuration_of(scenario).patch(scenario.policy(side.policy).to_dict(), scenario.workload.site.current())
    if not (patch.changes or patch.by_hand):
        raise InputError("this changes nothing in the site's configuration, so there is no patch to write")
    return patch


_NEGLIGIBLE = 30.0  # seconds of mean wait


class Earlier(NamedTuple):
    """What is known of the site before the change."""

    current: Mapping[str, Any]
    last_job: Mapping[str, Any] | None = None
    decision: Decision | None = None


def configuration_of(scenario: Scenario) -> Configuration:
    if scenario.family.configuration is None:
        raise InputError(f"a {scenario.family.name} cluster has no configuration to verify; use `schedfront compare`")
    return scenario.family.configuration


def earlier(source: Path, scenario: Scenario) -> Earlier:
    """Read the run that advised the change, a folder collected before it, or the old slurm.conf."""
    if is_run(source):
        results = Results.read(source)
        if results.manifest["model"]["family"] != scenario.family.name or not (current := results.manifest["current"]):
            raise InputError(f"{source}: was not a run of this kind of log with a `current`; give the old slurm.conf")
        return Earlier(current, results.manifest["periods"].get("last_job"), decision_of(results))
    if family_of_folder(source) is None:
        return Earlier(configuration_of(scenario).read(source))
    if family_of_folder(source) is not scenario.family:
        raise InputError(f"{source}: is a site's folder, so the new jobs must be one too; see `schedfront collect`")
    workload = read_workload(source)
    return Earlier(workload.site.current(), last_job(workload))


def first_new_job(workload: Workload, since: str | None, last: Mapping[str, Any] | None, tell: Listener) -> int:
    """Find the position of the first job after the change.

    Without a date, that is the job after the last one seen before, or the first job if the log lacks that one.
    """
    times = workload["submit"] + (workload.origin or 0)
    if since is not None:
        try:
            first = int(times.searchsorted(seconds_since_1970(since)))
        except ValueError:
            raise InputError(f"since: {shown(since)} is not a date, such as 2025-03-01 or 2025-03-01T09:30") from None
    elif last and (seen := (workload["job_id"].astype(str) == last["job_id"]) & (times == last["submit"])).any():
        first = int(np.flatnonzero(seen)[-1]) + 1
        tell(Notice("the change is taken to date from the earlier collection; if it came later, give --since", True))
    else:
        first = 0
        tell(Notice("every job is taken to have come after the change; if some did not, give --since"))
    if first == len(workload):
        newest = as_date(float(workload["submit"][-1]), workload.origin)
        raise InputError(f"no job came after the change, since the last is of {newest}; collect again later")
    return first


def _as_before(
    scenario: Scenario, present: Mapping[str, Any], past: Mapping[str, Any], tell: Listener
) -> tuple[Side, list[SettingChange]]:
    """Return the side that replays the new jobs under the old settings, and what has changed since those."""
    configuration = configuration_of(scenario)
    if undoing := configuration.undo(scenario.workload, past):
        for text in undoing.assumptions:
            tell(Notice(text))
        scenario = scenario.with_jobs(undoing.workload)
        return Side(scenario, policy_text(scenario.policy("current").to_dict())), undoing.changes
    policy = scenario.policy(configuration.towards(present, past)).to_dict()
    backwards = configuration.patch(policy, present).changes
    changes = [one | {"before": one["after"], "after": one["before"]} for one in backwards]
    return Side(scenario, policy_text(policy)), changes


def verification(
    scenario: Scenario, present: Mapping[str, Any], before: Earlier, first: int, pairing: Pairing, tell: Listener
) -> dict[str, Any]:
    """Compare the new settings with the old, as docs/advice.md describes. `pairing` scores the jobs from `first` on."""
    configuration, workload = configuration_of(scenario), scenario.workload
    old, changes = _as_before(scenario, present, before.current, tell)
    new = Side(scenario, policy_text(scenario.policy(present["policy"]).to_dict()))
    found = pairing.compared(old, new, "the new settings")
    fidelity, audit = found.pop("fidelity"), audit_of(scenario, tell, default_cores().usable, first)
    found |= {"fidelity": fidelity["after"], "audit": audit, "fits": _fits(fidelity["after"], audit)}
    if fidelity["after"]:
        recorded, otherwise = fidelity["after"][0]["recorded"]["avg"], fidelity["before"][0]["replayed"]["avg"]
        found["recorded_change"] = recorded / otherwise - 1 if otherwise else None
    decision, keys = before.decision, {one["key"] for one in changes}
    if decision and decision.candidate and decision.goal and decision.test and decision.candidate.kept is not None:
        advised = configuration.patch(decision.candidate.policy, before.current).changes
        # The user may have made the change against the advice, with --force.
        if decision.gives_candidate or keys & {one["key"] for one in advised}:
            found["predicted"] = {"metric": decision.goal, **plain(decision.test.differences[decision.goal])}
            found["not_made"] = [one for one in advised if one["key"] not in keys]
    since = as_date(float(workload["submit"][first]), workload.origin)
    return {"since": since, "changes": changes, **found}


def _fits(fidelity: list[dict[str, Any]], audit: Mapping[str, Any] | None) -> bool | None:
    """Tell whether the mean wait is within a fifth, or within chance, of the recorded. None means no recorded waits."""
    if not fidelity:
        return None
    recorded, replayed = (fidelity[0][which]["avg"] for which in ("recorded", "replayed"))
    is_near = abs(replayed - recorded) <= max(TOLERANCE * recorded, 2.5 * fidelity[0]["deviation"], _NEGLIGIBLE)
    return bool(is_near and (audit is None or audit["share"] >= ENOUGH_EXPLAINED))
