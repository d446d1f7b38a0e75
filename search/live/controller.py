"""The scheduler itself: it hears of an event, decides, writes that down, and only then starts and stops pieces."""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from search.live.folder import PieceFolder, job_folder, piece_folder
from search.live.jobs import Job, Launch, Piece, Run, Shape
from search.live.ledger import Ledger
from search.live.planner import Planner
from search.live.records import Ending, recorded_ending, reported_share
from simcore.inputs.counting import counted
from simcore.inputs.errors import InputError, KeyedError
from simcore.inputs.models import parse
from simcore.model.enforcing import Decision

_log = logging.getLogger(__name__)


class Node(NamedTuple):
    address: str
    gpus: tuple[str, ...]


class Fleet(Protocol):
    @property
    def nodes(self) -> dict[str, Node]: ...

    def start(self, run: Run, order: dict[str, Any]) -> None:
        """Its end comes to the controller's `ended`, or else `orphaned`."""

    def stop(self, run: Run) -> None: ...


class Controller:
    def __init__(
        self,
        state: Path,
        ledger: Ledger,
        planner: Planner,
        fleet: Fleet,
        grace: float,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._state, self._ledger, self._planner, self._fleet = state, ledger, planner, fleet
        self._grace, self._clock = grace, clock
        self._jobs, orphans = ledger.unfinished()
        self.runs = set(orphans)
        self.lease_end = math.inf
        self._holders: list[Piece] = []
        self._most_gpus = (ledger.setting("cluster") or {}).get("gpus", 0)
        self._is_draining = False
        planner.stops.extend(ledger.setting("stops") or ())

    def submit(self, shape: dict[str, Any], launch: Launch, function: bytes | None, **labels: Any) -> dict[str, Any]:
        if self._is_draining:
            raise InputError("the controller is stopping, so nothing was submitted; submit again once one runs")
        job, notice = self._new_job(shape)
        if function is not None:
            (path := job_folder(self._state, job.id) / "function.pickle").parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(function)
            launch["command"].append(str(path))
        now = self._clock()
        self._jobs[job.id] = job
        end = self._end_of_last(self._decide(now), len(self._jobs), now)
        self._ledger.add(job, launch, submit=now, predicted_end=end, expected_end=end, notice=notice, **labels)
        self._enforce()
        _log.info("job %d accepted", job.id)
        return {"job_id": job.id, "submit": now, "predicted_end": end} | ({"notice": notice} if notice else {})

    def quote(self, shape: dict[str, Any]) -> dict[str, Any]:
        (job, notice), now = self._new_job(shape), self._clock()
        jobs = [*self._jobs.values(), job]
        end = self._end_of_last(self._planner.decision(jobs, self._capacity(), now), len(jobs), now)
        return {"submit": now, "predicted_end": end} | ({"notice": notice} if notice else {})

    def cancel(self, job_id: int) -> None:
        if job_id not in self._jobs:
            outcome = self._ledger.outcome(job_id)
            raise InputError(f"job {job_id} has already ended ({outcome})" if outcome else f"there is no job {job_id}")
        job = self._jobs.pop(job_id)
        for piece in job.pieces:
            piece.gpus = 0
        self._ledger.close(job, self._clock(), is_cancelled=True)
        self.replan()
        _log.info("job %d cancelled", job_id)

    def load(self, policy: Any) -> None:
        self._planner.load(policy)
        self.reckon_capacity()
        _log.info("the policy is now %s", self._planner.policy.to_dict())

    def refresh(self) -> None:
        """Store each job's latest prediction."""
        now = self._clock()
        decision = self._planner.decision([*self._jobs.values()], self._capacity(), now)
        ends = (now + decision.ends()).tolist() if decision else [math.nan] * len(self._jobs)
        self._ledger.expect(zip(ends, self._jobs))  # SQLite stores NaN as null
        self._ledger.commit()

    def drain(self) -> None:
        """Ask every piece to stop, and start no more."""
        self._is_draining = True
        self.replan()

    def reckon_capacity(self) -> None:
        """Nodes have come or gone. The history is given the cluster as it now is."""
        sizes, planner = [len(node.gpus) for node in self._fleet.nodes.values()], self._planner
        self._most_gpus = max(self._most_gpus, sum(sizes))
        if sizes:
            cluster = {"gpus": sum(sizes), "gpus_per_node": max(sizes), "whole_gpus": True, "lease_s": planner.lease}
            self._ledger.keep("cluster", cluster | {"restart_s": round(planner.restart, 3)})
        self._ledger.keep("policy", planner.policy.to_dict())
        self.replan()

    def replan(self) -> None:
        self._decide(self._clock())
        self._enforce()

    def ended(self, run: Run, ending: Ending) -> None:
        piece, job, now = run.piece, run.piece.job, self._clock()
        self.runs.remove(run)
        piece.run = None
        if ending.code is not None:
            piece.done += run.work_in(ending.seconds)
            piece.has_run = piece.done > 0
        if run.is_orphan and ending.stopped and job.id in self._jobs:
            self._tell(job, "was interrupted, and resumes from its last checkpoint")
        if run.asked is not None and ending.stopped and not run.is_orphan:
            self._note_stop(now - run.asked)
        self._ledger.end(run, now, None if ending.stopped else ending.code)
        if ending.stopped or job.id not in self._jobs:
            self._enforce()
            return
        job.pieces.remove(piece)
        if not job.pieces:
            _log.info("job %d %s", job.id, self._ledger.close(self._jobs.pop(job.id), ending.at or now))
        self.replan()

    def orphaned(self, run: Run) -> None:
        """Its agent or keeper has gone. Its piece and GPUs are left alone until its processes have too."""
        run.is_orphan, run.asked = True, run.asked or self._clock()

    def look_around(self) -> None:
        """For what no message tells: the ends of orphans, progress, and pieces that outlive their size."""
        now, has_moved = self._clock(), False
        for run in list(self.runs):
            piece, folder = run.piece, self._folder(run.piece)
            if run.is_orphan and (ending := recorded_ending(folder.record(run.id))):
                self.ended(run, ending)
            elif run.asked is None:
                if (share := reported_share(folder.progress)) is not None and share != piece.reported:
                    piece.hear(share, now)
                if piece.outlives(now, self._planner.restart):
                    self._tell(piece.job, "has outlived its size, so its prediction has moved")
                    has_moved = True
        if has_moved or now >= self.lease_end:
            self.replan()

    def _new_job(self, given: dict[str, Any]) -> tuple[Job, str | None]:
        shape = parse(Shape, given)
        gpus = shape.max_gpus or min(shape.trials or len(shape.speedup) or 1, self._most_gpus)
        if gpus > self._most_gpus:
            raise KeyedError(("max_gpus",), f"{gpus} is more than the cluster's {counted(self._most_gpus, 'GPU[s]')}")
        job = Job(self._ledger.next_id(), shape.size, gpus, shape.trials or 0, shape.speedup)
        job.add_pieces()
        widest = max(self._capacity().values(), default=0)
        if not widest:
            return job, "has no prediction, since no node with GPUs is up"
        return (
            job,
            f"runs on one node, and so on at most {counted(widest, 'GPU[s]')}"
            if gpus > widest and not job.trials
            else None,
        )

    @staticmethod
    def _end_of_last(decision: Decision | None, count: int, now: float) -> float | None:
        end = now + float(decision.ends(count - 1)[-1]) if decision else math.nan
        return end if math.isfinite(end) else None

    def _capacity(self) -> dict[str, int]:
        return {} if self._is_draining else {name: len(node.gpus) for name, node in self._fleet.nodes.items()}

    def _folder(self, piece: Piece) -> PieceFolder:
        return piece_folder(self._state, piece.job.id, piece.number)

    def _tell(self, job: Job, notice: str) -> None:
        if self._ledger.tell(job, notice):
            _log.info("job %d %s", job.id, notice)

    def _note_stop(self, seconds: float) -> None:
        self._planner.stops.append(seconds)
        self._ledger.keep("stops", [*self._planner.stops])
        self._ledger.keep("cluster", self._ledger.setting("cluster") | {"restart_s": round(self._planner.restart, 3)})

    def _decide(self, now: float) -> Decision | None:
        jobs, capacity = [*self._jobs.values()], self._capacity()
        decision = self._planner.decision(jobs, capacity, now)
        self._holders = self._planner.adopt(decision, jobs, [*capacity], now)
        self.lease_end = now + decision.lease if decision else math.inf
        return decision

    def _enforce(self) -> None:
        now, nodes = self._clock(), self._fleet.nodes
        for run in self.runs:
            if run.asked is None and (run.node, run.width) != (run.piece.node, run.piece.gpus):
                run.asked = now
                self._fleet.stop(run)
        starting = []
        for piece in self._holders:
            if piece.run is None and piece.node in nodes and len(free := self._free(piece.node)) >= piece.gpus:
                delay, address = self._planner.restart / 2 * piece.has_run, nodes[piece.node].address
                run = piece.run = Run(0, piece, piece.node, address, free[: piece.gpus], now, delay)
                run.id = self._ledger.begin(run)
                self.runs.add(run)
                starting.append(run)
        self._ledger.commit()
        for run in starting:
            self._fleet.start(run, self._order(run))

    def _free(self, name: str) -> tuple[str, ...]:
        """An orphan's node may have come back under another name, so it is known by its address."""
        node = self._fleet.nodes[name]
        here = (run for run in self.runs if run.node == name or (run.is_orphan and run.address == node.address))
        taken = {gpu for run in here for gpu in run.gpus}
        return tuple(gpu for gpu in node.gpus if gpu not in taken)

    def _order(self, run: Run) -> dict[str, Any]:
        piece, folder = run.piece, self._folder(run.piece)
        folder.files.mkdir(parents=True, exist_ok=True)
        order = self._ledger.launch(piece.job)
        own = {"GPUS": run.width, "JOB_ID": piece.job.id, "JOB_DIR": folder.files, "PROGRESS": folder.progress}
        own |= {"NODE": run.node} | ({"TRIAL": piece.number} if piece.job.trials else {})
        order["environment"] |= {f"SCHEDFRONT_{name}": str(value) for name, value in own.items()}
        order["environment"]["CUDA_VISIBLE_DEVICES"] = ",".join(run.gpus)
        return order | {"output": str(folder.output), "record": str(folder.record(run.id)), "grace": self._grace}
