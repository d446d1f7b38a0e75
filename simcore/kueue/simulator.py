"""Replaying a Kueue cluster's history under a policy."""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from simcore.inputs.errors import InputError, KeyedError, WorkLimitError, counted, some, unknown
from simcore.inputs.limits import UNLIMITED
from simcore.inputs.times import format_duration
from simcore.kueue.engine import loop, records
from simcore.kueue.settings.applying import Configured, applied
from simcore.kueue.settings.history import History
from simcore.kueue.settings.objects import preempts
from simcore.kueue.settings.policy import KueueCluster, KueuePolicy
from simcore.kueue.settings.quantities import is_gpu
from simcore.kueue.tables.build import Arrivals, build_setup, build_state, job_table
from simcore.kueue.tables.shapes import Shapes, layout_of
from simcore.kueue.tables.tree import QuotaTree
from simcore.metrics.measures import Replay
from simcore.workload.table import Workload

_KEPT_TABLES = 2  # the layouts whose shapes and jobs are kept


class Prepared(NamedTuple):
    """A policy, ready to be replayed."""

    configured: Configured
    tree: QuotaTree
    shapes: Shapes
    jobs: np.ndarray


class _Tables(NamedTuple):
    """What all policies with one layout of flavors and queues share."""

    shapes: Shapes
    jobs: np.ndarray
    later: Shapes  # of the history's jobs that come after the workload's


def _named(ids: np.ndarray) -> str:
    return f"{counted(len(ids), 'Workload[s]')}, such as {ids[0]},"


def routed(configured: Configured, teams: np.ndarray, gpus: np.ndarray, gpu_time: np.ndarray) -> np.ndarray:
    """Return the number of each job's ClusterQueue. That is its team's, unless the team is divided by size."""
    numbers, queue = {name: node for node, name in enumerate(configured.queues.cluster_queues)}, teams.copy()
    for division in configured.divisions:
        rows = np.isin(teams, [numbers[team] for team in division.teams])
        sizes = (gpus if division.rule.by == "gpus" else gpu_time)[rows]
        queue[rows] = np.array([numbers[name] for name in division.queues])[
            np.searchsorted(division.rule.thresholds, sizes)
        ]
    return queue


def stop_time_of(history: History, cluster: KueueCluster) -> float:
    return next(value for value in (cluster.stop_s, history.stop_s, records.USUAL_STOP) if value is not None)


class KueueSimulator:
    """One folder's jobs, ready to be replayed under any policy."""

    def __init__(self, workload: Workload, cluster: KueueCluster) -> None:
        if not isinstance(workload.site, History):
            raise InputError("a kueue cluster needs a folder with queues.yaml; `schedfront collect --kueue` makes one")
        self.workload, self._cluster, self._history = workload, cluster, workload.site
        present, rows = self._history.queues, self._history.jobs.iloc[workload["record"]]
        with_gpus = [flavor for flavor, resource in present.leading_resources().items() if is_gpu(resource)]
        for flavor in cluster.speeds.keys() - set(with_gpus):
            raise KeyedError(("speeds", flavor), unknown("flavor with GPUs", flavor, with_gpus))
        work = workload["runtime"] * (rows["flavors"].map(self._speed_of).to_numpy(float) if cluster.speeds else 1)
        ranks = (self._history.rank(column)[workload["record"]] for column in ("uid", "name"))
        self._arrivals = Arrivals(workload["submit"], work, *ranks)
        self._teams = pd.Index(list(present.cluster_queues)).get_indexer(rows["team"])
        self._requests = rows["request"].to_numpy()
        self._later = self._history.jobs.iloc[workload["record"].max() + 1 :].query("dropped == ''")
        self._later_teams = pd.Index(list(present.cluster_queues)).get_indexer(self._later["team"])
        self._tables: dict[Hashable, _Tables] = {}
        self._prepared = lru_cache(maxsize=16)(self._prepare)
        self._looping = lru_cache(maxsize=16)(self._count_looping)

    def _speed_of(self, flavors: tuple[tuple[str, str, str], ...]) -> float:
        """Return the speed at which a recorded run went, so that its run time can be converted to another flavor's."""
        return min((self._cluster.speeds.get(flavor, 1.0) for _, name, flavor in flavors if is_gpu(name)), default=1.0)

    def signature(self, policy: KueuePolicy) -> str:
        return policy.model_dump_json(exclude_none=True)

    def prepared(self, policy: KueuePolicy) -> Prepared:
        return self._prepared(self.signature(policy))

    def _prepare(self, signature: str) -> Prepared:
        configured = applied(self._history.queues, KueuePolicy.model_validate_json(signature))
        tree = QuotaTree(configured.queues)
        routes = [(one.teams, one.queues, one.rule.by, one.rule.thresholds) for one in configured.divisions]
        key = layout_of(configured.queues), *routes
        if (tables := self._tables.get(key)) is None:
            tables = self._build_tables(configured, tree)
            self._tables = dict([*self._tables.items(), (key, tables)][-_KEPT_TABLES:])
        # The later jobs must be able to run too, or a search would settle on a policy that its test cannot replay.
        for shapes, ids in ((tables.shapes, self.workload["job_id"]), (tables.later, self._later["job_id"].to_numpy())):
            if misfits := [shape for shape, listed in enumerate(shapes.listed) if not tree.could_fit(*listed)]:
                names = some(dict.fromkeys(shapes.listed[shape][0] for shape in misfits))
                raise InputError(
                    f"{_named(ids[np.isin(shapes.of_job, misfits)])} could never be admitted, since no flavor would "
                    f"have room; raise the quota or limits of {names}"
                )
        return Prepared(configured, tree, tables.shapes, tables.jobs)

    def _build_tables(self, configured: Configured, tree: QuotaTree) -> _Tables:
        queues, requests, workload, later = configured.queues, self._history.requests, self.workload, self._later
        sizes = workload.columns.get("size_estimate", workload["size"])
        queue = routed(configured, self._teams, workload["nodes"], sizes)
        shapes = Shapes(queues, tree, requests, queue, self._requests)
        asked = later["request"].to_numpy()
        gpus = np.array([request.gpus for request in requests])[asked]
        queue = routed(configured, self._later_teams, gpus, gpus * later["runtime"].to_numpy())
        return _Tables(shapes, job_table(self._arrivals, shapes), Shapes(queues, tree, requests, queue, asked))

    def check(self, policy: KueuePolicy) -> None:
        if "left_out" in self.workload and self.workload["left_out"].all():
            raise InputError("no Workload has finished, so there is nothing to score; collect again once some have")
        self.prepared(policy)

    def assumptions(self, policy: KueuePolicy) -> list[str]:
        configured = self.prepared(policy).configured
        found = []
        if any(one.rule.by == "gpu_time" for one in configured.divisions) and "size_estimate" not in self.workload:
            found.append(
                "each job's GPU time is taken to be known when it is submitted; size_error tries wrong guesses"
            )
        if any(map(preempts, configured.queues.cluster_queues.values())):
            source = "unless stop_s is given" if self._history.stop_s is None else "as the history shows"
            source = source if self._cluster.stop_s is None else "as stop_s says"
            stop = format_duration(stop_time_of(self._history, self._cluster))
            found.append(f"a preempted Workload starts again from zero, and takes {stop} to stop, {source}")
            if looping := self._looping(self.signature(policy)):
                found.append(
                    f"hazard: these settings preempt in a loop, in which {counted(looping, 'Workload[s] [is|are]')} "
                    f"evicted just after admission {records.LOOP_LENGTH} times or more in a row"
                )
        return found

    def _count_looping(self, signature: str) -> int:
        return int(self._run(self._prepared(signature), UNLIMITED, 0).progress["has_looped"].sum())

    def _run(self, prepared: Prepared, max_events: int, logged: int) -> records.State:
        configured, tree, shapes, jobs = prepared
        stop_s = stop_time_of(self._history, self._cluster)
        setup = build_setup(configured.queues, tree, shapes, jobs, self._cluster.speeds, stop_s)
        setup.settings["most_events"], state = max_events, build_state(setup, logged)
        loop.replay(setup, state)
        if state.clock["events"][0] > max_events:
            raise WorkLimitError(max_events)
        return state

    def replay(self, policy: KueuePolicy, playouts: bool, max_events: int) -> Replay:
        prepared = self.prepared(policy)
        progress, tree = self._run(prepared, max_events, 0).progress, prepared.tree
        if len(stuck := self.workload["job_id"][np.isnan(progress["start"])]):
            raise InputError(f"{_named(stuck)} would never be admitted, even with nothing else running")
        extra = {name: progress[name] for name in ("evictions", "lost", "borrowed", "has_looped", "flavor_slot")}
        extra |= {"queue": prepared.jobs["queue"], "queue_names": np.array(tree.names, object)}
        extra |= {"flavor_names": np.array([*(flavor for flavor, _ in tree.slots), ""], object)}
        extra |= {"gpus": tree.nominal[:, tree.is_gpu].sum(keepdims=True)}
        return Replay(self.workload, self._cluster, progress["start"].copy(), progress["end"].copy(), extra)

    def events(self, policy: KueuePolicy) -> pd.DataFrame:
        """List every admission and eviction of a replay: its `time`, `event`, `job` (a position) and `flavor`."""
        prepared = self.prepared(policy)
        count = int(self._run(prepared, UNLIMITED, 0).clock["logged"][0])
        log, flavors = self._run(prepared, UNLIMITED, count).log, [*(flavor for flavor, _ in prepared.tree.slots), ""]
        event = np.where(log["kind"] == records.ADMITTED, "admit", "evict")
        return pd.DataFrame(
            {"time": log["time"], "event": event, "job": log["job"], "flavor": np.array(flavors)[log["slot"]]}
        )
