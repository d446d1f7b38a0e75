"""Proposing a model of the site that produced a log.

Rules are guessed from the recorded starts of the earlier jobs, and a guess is kept if it brings the replayed
waits of those jobs closer to the recorded ones. Only downtime and the machine's size come from the whole log.
"""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from simcore.calibration import guesses as suggest
from simcore.inputs import limits
from simcore.inputs.dates import HOUR
from simcore.inputs.errors import InputError, WorkLimitError
from simcore.kernel.cores import usable_cores
from simcore.metrics.fidelity import Fidelity, fidelity, groups
from simcore.metrics.measures import wait
from simcore.model.registry import ENTRIES, family_of
from simcore.model.scenario import Scenario
from simcore.model.settings import Cluster, ClusterLike, PolicyLike
from simcore.workload.table import Workload, as_workload
from simcore.workload.usage import peak_in_use

TRAINING_SHARE = 0.7
FEWEST_JOBS = 50
_SWEEPS = 3
_WORTH_KEEPING = 0.97  # a guess must cut the misfit to this share
_EVENTS_A_JOB = 300  # a guess that needs more has choked the machine
_SLACK = 600.0  # seconds added to both waits, so that ratios of tiny ones do not count

Guess = dict[str, Any]  # part of a cluster, and perhaps a `policy`


@dataclass(frozen=True)
class Calibration:
    cluster: dict[str, Any]
    policy: dict[str, Any]
    scores: dict[str, dict[str, Fidelity]]  # by period, then for the model and for plain EASY


def calibrate(
    workload: Workload,
    cluster: ClusterLike | None = None,
    policy: PolicyLike | None = None,
    *,
    progress: Callable[[int, int], None] | None = None,
) -> Calibration:
    """A `cluster` and a `policy` whose replay comes close to the log's recorded waits, and their `scores`.

    Args:
        workload: A log with recorded waits.
        cluster: What is known of the cluster, which is kept as it is.
        policy: The site's policy if it is known, which is kept too.
        progress: Hears of the steps done and planned.

    Example:
        >>> import simcore
        >>> jobs = simcore.build_workload({"synthetic": "hpc", "limit": 300}, {"nodes": 64})
        >>> log = simcore.simulate(jobs, {"nodes": 64}, {"policy": "easy", "priority": "sjf"}).as_recorded()
        >>> simcore.calibrate(log).policy
        {'policy': 'easy', 'priority': 'sjf'}
    """
    workload = as_workload(workload)
    cluster = cluster.to_dict() if isinstance(cluster, Cluster) else dict(cluster or {})
    if not _suits(cluster):
        raise InputError("only a batch cluster can be calibrated; size it by nodes, even if those are GPUs")
    known = workload.take(~np.isnan(workload["wait"])) if "wait" in workload else workload.take(slice(0))
    if len(known) < FEWEST_JOBS:
        raise InputError(
            f"calibrating needs the recorded waits of at least {FEWEST_JOBS} jobs, and the log has {len(known)}; "
            "use an sacct log, an SWF log with field 3, or a table with a wait or start column"
        )
    base = {"nodes": workload.capacity or peak_in_use(workload)} | cluster
    plain = Scenario(
        workload, {key: value for key, value in base.items() if key in ("nodes", "bb_gb", "ssd_gb", "power_cap_w")}
    )
    fixed = {} if policy is None else {"policy": Scenario(workload, base).policy(policy).to_dict()}
    seen = round(len(plain.workload) * TRAINING_SHARE)
    training = plain.workload.take(slice(seen))
    knobs = [
        [guess for guess in knob if guess and not guess.keys() & {*cluster, *fixed}]
        for knob in _knobs(training, known, plain.cluster.capacity)
    ]
    chosen = _descend(_Misfit(training, base | fixed), [knob for knob in knobs if knob], progress or (lambda *_: None))
    model, scheduler = _combine(base | fixed, chosen)
    scores: dict[str, dict[str, Fidelity]] = {"training": {}, "held_out": {}}
    for name, scenario, settings in (("model", Scenario(workload, model), scheduler), ("easy", plain, "easy")):
        replay = scenario.replay(scenario.policy(settings), [])
        early = replay.workload["submit"] <= training["submit"][-1]
        scores["training"][name], scores["held_out"][name] = (
            fidelity(replay, "nodes", among) for among in (early, ~early)
        )
    return Calibration(model, scheduler, scores)


def _suits(cluster: dict[str, Any]) -> bool:
    """Whether the cluster is, or says nothing against being, one whose rules can be guessed."""
    ours = family_of({"nodes": None}).name
    others = {entry.size_key for name, entry in ENTRIES.items() if name != ours}
    return cluster.pop("family", ours) == ours and not cluster.keys() & others


def _knobs(training: Workload, whole: Workload, capacity: int) -> Iterator[list[Guess]]:
    """Lists of guesses, of each of which at most one is kept. The surest kinds of rule come first."""
    known = training.take(~np.isnan(training["wait"]))
    if len(known) == 0:
        raise InputError(f"the first {TRAINING_SHARE:.0%} of the jobs have no recorded waits; leave that period out")
    outages = [suggest.downtime(whole, hours * HOUR) for hours in (0.5, 2)]
    yield [{"downtime": found, "drain": drain} for found in outages if found for drain in (True, False)]
    if 1 < len(training.labels.get("queue", ())) <= limits.PARTITIONS:
        yield [{"partitions": suggest.partitions(known, whole)}]
    for column in ("queue", "qos"):
        if column in known:
            yield [{"tiers": tiers} for tiers in suggest.tiers_by(known, column) if tiers]
    yield [{"tiers": [{"of": of, "tier": tier}]} for of in suggest.wide_classes(capacity) for tier in (1, -1)]
    classes = suggest.likely_classes(known, capacity)
    yield [{"start_hours": [hours]} for of in classes for hours in suggest.start_hours(known, of)]
    yield [{"policy": {"policy": "easy", "priority": priority}} for priority in ("wfp", "sjf", "saf")] + [
        {"policy": {"policy": name}} for name in ("conservative", "fcfs")
    ]
    for of, per in [({}, "user")] * ("user" in known) + [({}, "all")] + [(of, "all") for of in classes]:
        yield [{"limits": [limit]} for limit in suggest.running_limits(known, of, per)]


def _combine(base: Guess, guesses: list[Guess]) -> tuple[dict[str, Any], dict[str, Any]]:
    cluster = dict(base)
    for guess in guesses:
        for key, value in guess.items():
            cluster[key] = [*cluster.get(key, []), *value] if isinstance(value, list) else value
    policy = cluster.pop("policy", {"policy": "easy"})
    return cluster, policy


class _Misfit:
    """How far replayed waits are from recorded ones: overall, in the tail, by kind of job, and by period."""

    def __init__(self, training: Workload, base: Guess) -> None:
        self._training, self._base, self._known = training, base, ~np.isnan(training["wait"])
        self._results: dict[str, float] = {}
        requests = np.searchsorted(
            np.quantile(training["requested_time"], (0.25, 0.5, 0.75)), training["requested_time"]
        )
        period = np.arange(len(training)) * 6 // len(training)
        by_kind = groups(training, "nodes")
        self._splits = [
            [np.flatnonzero(members & self._known) for members in split if (members & self._known).any()]
            for split in (
                [self._known],
                *(kind.values() for kind in by_kind.values()),
                *([x == k for k in range(6)] for x in (requests, period)),
            )
        ]

    def __call__(self, guesses: list[Guess]) -> float:
        key = json.dumps([guess for guess in guesses if guess])
        if key not in self._results:
            self._results[key] = self._measure(*_combine(self._base, guesses))
        return self._results[key]

    def _measure(self, cluster: dict[str, Any], policy: dict[str, Any]) -> float:
        scenario = Scenario(self._training, cluster)
        if len(scenario.workload) < len(self._training):
            raise InputError("some jobs are larger than their partition in the cluster given; correct its nodes")
        try:
            replayed = wait(scenario.replay(scenario.policy(policy), [], _EVENTS_A_JOB * len(self._training)))
        except WorkLimitError:
            return np.inf
        actual = self._training["wait"]

        def gap(rows: np.ndarray, measure: Callable[..., Any] = np.mean, *arguments: Any) -> float:
            return abs(
                np.log((measure(replayed[rows], *arguments) + _SLACK) / (measure(actual[rows], *arguments) + _SLACK))
            )

        whole, *others = (
            np.average([gap(rows) for rows in split], weights=[len(rows) for rows in split]) for split in self._splits
        )
        return float(whole + 0.5 * gap(self._known, np.percentile, 95) + 2 * np.mean(others))


def _descend(misfit: _Misfit, knobs: list[list[Guess]], progress: Callable[[int, int], None]) -> list[Guess]:
    """Turn one knob at a time to its best setting, and go round again until none moves."""
    chosen: list[Guess] = [{} for _ in knobs]
    with ThreadPoolExecutor(min(usable_cores(), 8)) as pool:
        for sweep in range(_SWEEPS):
            before = list(chosen)
            for index, knob in enumerate(knobs):
                options: list[Guess] = [{}, *knob]
                misfits = np.array(
                    list(pool.map(misfit, ([*chosen[:index], option, *chosen[index + 1 :]] for option in options)))
                )
                misfits[0] *= _WORTH_KEEPING
                chosen[index] = options[int(misfits.argmin())]
                progress(sweep * len(knobs) + index + 1, _SWEEPS * len(knobs))
            if chosen == before:
                break
    return chosen
