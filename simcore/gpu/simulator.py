"""The simulator that replays a workload on a GPU cluster, choosing the right kernel for each policy."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from simcore.gpu.allocation.problem import build_problem
from simcore.gpu.baselines.engine import replay_reallocating
from simcore.gpu.jobs import assumptions, can_be_stopped, runnable
from simcore.gpu.predictions import guesses_of, top_speed
from simcore.gpu.settings import Easy, Fifo, GpuCluster, Las, Themis, Wfq
from simcore.gpu.steps import GpuSteps, check_cluster
from simcore.gpu.wfq.engine import replay_wfq
from simcore.gpu.wfq.rules import rules_of
from simcore.gpu.whole.replay import jobs_of, on_nodes, replay_whole
from simcore.gpu.whole.world import check_whole
from simcore.inputs.errors import InputError, KeyedError, WorkLimitError, unknown
from simcore.metrics.measures import Replay
from simcore.metrics.ranges import corrected_lengths
from simcore.model.own_policy import ONE_REPLAY_AT_A_TIME, OwnPolicy, Scheduler
from simcore.model.steps import Stepper
from simcore.workload.table import Workload, is_rigid, team_column


class GpuSimulator:
    """The `Simulator` of the `gpu` family."""

    def __init__(self, workload: Workload, cluster: GpuCluster) -> None:
        workload = runnable(workload, cluster)
        self._has_gangs = bool(is_rigid(workload).any())
        self._is_whole = cluster.asks_for_whole_gpus or self._has_gangs
        self.workload, self._cluster = on_nodes(workload, cluster) if self._is_whole else workload, cluster
        self._problem = build_problem(self.workload, cluster)
        if self._is_whole:
            self._jobs = jobs_of(self.workload)
            if can_be_stopped(self.workload).any():
                cluster.check_lease()

    def check(self, policy: Any) -> None:
        restart, teams = self._cluster.restart_s, getattr(policy, "teams", None) or {}
        if isinstance(policy, OwnPolicy):
            policy.check()
            check_cluster(self.workload, self._cluster, self._is_whole)
        elif self._is_whole:
            check_whole(policy)
        elif isinstance(policy, Easy | Las) or teams:
            what = "a queue for each team" if teams else policy.policy
            raise InputError(f"{what} runs only on whole GPUs; add whole_gpus: true to the cluster")
        if isinstance(policy, Themis) and policy.lease_s <= restart:
            raise KeyedError(("lease_s",), f"must be more than restart_s ({restart:g}), or no job may ever progress")
        for team in teams:
            if not (known := self.workload.labels.get(team_column(self.workload))):
                raise KeyedError(("teams",), "the log does not say which team a job has; add a column named team")
            if team not in known:
                raise KeyedError(("teams", team), unknown("team", team, known))

    def assumptions(self, policy: Any) -> list[str]:
        return assumptions(self.workload, self._cluster, self._is_whole)

    def signature(self, policy: Any) -> Hashable:
        policy = _as_wfq(policy)
        if not isinstance(policy, Wfq):
            return id(policy) if isinstance(policy, OwnPolicy) else policy
        if policy.teams or (self._has_gangs and "preemptible" in self.workload):  # then even an empty queue may matter
            return policy.model_dump_json()
        return rules_of(self._problem, policy).signature(), self._has_gangs and (policy.backfill_depth or 0)

    def replay(self, policy: Any, playouts: bool, max_events: int) -> Replay:
        policy, expected = _as_wfq(policy), self._problem.jobs["estimate"]
        if playouts and self._is_whole and not self._problem.exact_sizes:
            # A guess is corrected from the jobs that had ended by its arrival. No prediction changes the schedule,
            # so a replay without predictions tells which those are.
            plain = self._replay(policy, expected, False, max_events)
            expected = corrected_lengths(guesses_of(plain)).typical * top_speed(plain)
        return self._replay(policy, expected, playouts, max_events)

    def steps(self, oracle: bool = False, expected: np.ndarray | None = None) -> GpuSteps:
        """Begin a replay that stops for a decision after each event. Playouts go by `expected`, or by the guesses."""
        check_cluster(self.workload, self._cluster, self._is_whole)
        expected = self._problem.jobs["estimate"] if expected is None else expected
        return GpuSteps(self.workload, self._cluster, self._problem, self._is_whole, oracle, expected)

    def _replay(self, policy: Any, expected: np.ndarray, playouts: bool, max_events: int) -> Replay:
        """Replay the jobs. `expected` has the sizes that playouts give them."""
        if isinstance(policy, OwnPolicy):
            with ONE_REPLAY_AT_A_TIME:
                return Stepper(max_events).replay(self.steps(policy.oracle, expected), Scheduler(policy), playouts)
        if self._is_whole:
            jobs = self._jobs._replace(expected=expected)
            outcome, events = replay_whole(self._problem, jobs, self._cluster, policy, playouts, max_events)
        elif isinstance(policy, Wfq):
            outcome, events = replay_wfq(self._problem, rules_of(self._problem, policy), playouts, max_events)
        else:
            outcome, events = replay_reallocating(self._problem, policy, playouts, max_events)
        if events > max_events:
            raise WorkLimitError(max_events)
        history = outcome.history
        extra = {"predicted_end": outcome.predicted_end, "expected": expected, "preemptions": history["preemptions"]}
        return Replay(self.workload, self._cluster, history["start"], outcome.end, extra)


def _as_wfq(policy: Any) -> Any:
    """Express FIFO as WFQ with one queue and no caps. Return any other policy unchanged."""
    return Wfq() if isinstance(policy, Fifo) else policy
