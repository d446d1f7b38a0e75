"""Answers about one machine at one moment."""

from collections.abc import Mapping
from os import PathLike
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field

from simcore import limits
from simcore.errors import InputError, unknown
from simcore.forecast import boosting, bounds
from simcore.forecast.archive import read_archive, write_archive
from simcore.forecast.history import History, Probability, as_date, history_of, moment
from simcore.forecast.outlook import Outlook
from simcore.forecast.queue_state import Moments
from simcore.forecast.signals import Queries, own_jobs, signals
from simcore.models import Count, Model, Seconds, parse
from simcore.replay import Schedule
from simcore.workload.table import Workload

_CALIBRATION_SHARE = 0.25
_MAP_TIMES = 3600 * np.array([1 / 6, 0.5, 1, 2, 4, 8, 12, 24, 48, 96, 168])


class _Question(Model):
    nodes: Annotated[Count, Field(le=limits.UNITS)] = 1
    time: Annotated[Seconds, Field(gt=0)] = 1.0
    quantile: Probability = 0.95
    confidence: Probability = 0.95
    probability: Probability = 0.95
    within: Seconds = 0.0
    start_in: Seconds = 0.0


class Forecaster:
    """Forecasts from a log's recorded waits, or a schedule's simulated ones, as they were known at one moment.

    `at` is a date and time, or the time since the first job; by default, the last submission. Durations are
    seconds or text such as "90m". Each answer is a plain mapping, with any caveats under `notices`.
    """

    def __init__(self, source: Workload | Schedule, at: float | str | None = None) -> None:
        history, workload = history_of(source)
        now = float(history.submit[-1]) if at is None else moment(at, workload.origin)
        facts = {"now": now, "origin": workload.origin, "largest": workload.capacity or int(history.nodes.max())}
        self._adopt(
            history,
            facts | {"names": {name: workload.labels.get(name, ()) for name in ("user", "queue")}, "offsets": {}},
        )

    def _adopt(self, history: History, facts: dict[str, Any]) -> None:
        self._facts, self._outlook = facts, Outlook(history, facts["now"])
        self._history, self._now = self._outlook.history, facts["now"]
        self._models: dict[str, Any] = {}  # by quantile
        self._coverage: dict[Any, float | None] = {}
        self._outlooks: dict[str | None, Outlook] = {None: self._outlook}
        if not np.isfinite(self._history.start).any():
            raise InputError(
                "the history is too short: no job had started by then; choose a later time or a longer log"
            )

    def fit(self, quantile: float = 0.95) -> Self:
        """Train the learned predictors now, rather than at the first question that needs them."""
        if not boosting.is_installed():
            raise InputError(boosting.INSTALL)
        history, quantile = self._history, parse(_Question, {"quantile": quantile}).quantile
        rows = boosting.training_rows(history, self._now)
        if len(rows) < 2 * boosting.FEWEST_JOBS:
            raise InputError(
                f"the history is too short to learn from: {len(rows)} jobs had started, "
                f"and {2 * boosting.FEWEST_JOBS} would do"
            )
        levels = [level for level in dict.fromkeys((0.5, quantile)) if str(level) not in self._models]
        if levels:
            first, count = rows[0], len(history.submit)
            features = signals(history, own_jobs(history, np.arange(first, count)), self._facts["origin"] or 0.0)
            for level in levels:
                self._facts["offsets"][str(level)] = self._calibrate(features, first, level)
                self._models[str(level)] = boosting.train_quantile(features[rows - first], history.wait[rows], level)
        return self

    def _calibrate(self, features: np.ndarray, first: int, quantile: float) -> float:
        """The conformal offset that a model trained without the latest jobs reaches on them."""
        history, split = self._history, first + int(len(features) * (1 - _CALIBRATION_SHARE))
        early = first + np.flatnonzero(history.start[first:] < history.submit[split])
        if len(early) == 0:
            return 0.0
        log_bounds = boosting.train_quantile(features[early - first], history.wait[early], quantile).inplace_predict(
            features[split - first :]
        )
        return float(boosting.conformal_offsets(history.take(slice(split, None)), log_bounds, quantile, self._now)[-1])

    def _try_to_fit(self, quantile: float) -> list[str]:
        """Nothing if the learned predictors are ready, or else why not."""
        try:
            self.fit(quantile)
        except InputError as error:
            return [f"the expected wait is the median of similar jobs, because {error}"]
        return []

    def _features(self, nodes: np.ndarray, times: np.ndarray, user: str | None, queue: str | None) -> np.ndarray:
        count, codes = len(nodes), []
        for column, name in (("user", user), ("queue", queue)):
            known = list(self._facts["names"][column])
            seen = getattr(self._history, column)
            usual = int(np.bincount(seen + 1).argmax()) - 1 if column == "queue" or not known else len(known)
            codes.append(np.full(count, known.index(name) if name in known else usual))
        moments = Moments(np.full(count, self._now), np.full(count, len(self._history.submit)))
        return signals(
            self._history, Queries(moments, nodes.astype(float), times, *codes), self._facts["origin"] or 0.0
        )

    def _ask(self, **values: Any) -> tuple[_Question, dict[str, Any]]:
        """The question checked, and the beginning of its answer."""
        question, history, notices = parse(_Question, values), self._history, []
        if question.nodes > self._facts["largest"]:
            raise InputError(
                f"{question.nodes:,} nodes is more than the machine is known to have ({self._facts['largest']:,})"
            )
        if question.time > history.request.max():
            notices.append("no job in the log asked for that long, so the machine may refuse it")
        if self._now - history.submit[-1] > 7 * 86400:
            notices.append(
                f"the log ends {(self._now - history.submit[-1]) / 86400:,.0f} days before that moment (a plain number "
                "counts seconds from the first job), so the queue is taken to have drained"
            )
        return question, {"at": as_date(self._now, self._facts["origin"]) or self._now, "notices": notices}

    def wait(
        self,
        nodes: int,
        time: float | str,
        quantile: float = 0.95,
        confidence: float = 0.95,
        *,
        user: str | None = None,
        queue: str | None = None,
    ) -> dict[str, Any]:
        """The `expected` (median) wait; QBETS's `bound` on the quantile, with its `backtested_coverage`; and the
        tighter `learned_bound`, which holds on average and carries no confidence level. What cannot be had is None.
        """
        asked, answer = self._ask(nodes=nodes, time=time, quantile=quantile, confidence=confidence)
        answer |= self._bound(asked, answer["notices"], queue) | {"learned_bound": None}
        excuses = self._try_to_fit(asked.quantile)
        if not excuses:
            features, level = (
                self._features(np.array([asked.nodes]), np.array([asked.time]), user, queue),
                str(asked.quantile),
            )
            expected = float(boosting.predict_wait(self._models["0.5"], features)[0])
            upper = float(boosting.predict_wait(self._models[level], features, self._facts["offsets"][level])[0])
            answer |= {"expected": expected, "learned_bound": max(upper, expected) if asked.quantile >= 0.5 else upper}
        return answer | {"notices": answer["notices"] + excuses}

    def _queue_code(self, queue: str) -> int:
        if queue not in self._facts["names"]["queue"]:
            raise InputError(unknown("queue", queue, self._facts["names"]["queue"]))
        return list(self._facts["names"]["queue"]).index(queue)

    def _outlook_in(self, queue: str | None) -> Outlook:
        if queue not in self._outlooks:
            self._outlooks[queue] = Outlook(
                self._history.take(self._history.queue == self._queue_code(str(queue))), self._now
            )
        return self._outlooks[queue]

    def _bound(self, asked: _Question, notices: list[str], queue: str | None = None) -> dict[str, Any]:
        """From the waits of one queue's jobs, or of all."""
        levels, outlook = (asked.quantile, asked.confidence), self._outlook_in(queue)
        bound, peers = outlook.bound(asked.nodes, asked.time, *levels), outlook.peers(asked.nodes, asked.time, *levels)
        if bound is None:
            notices.append(
                f"the history is too short for a bound: {len(peers.waits)} waits are known, and "
                f"{bounds.least_history(*levels)} would do; or lower the quantile or the confidence"
            )
        elif not peers.are_similar:
            notices.append("too few similar jobs have run, so the bound is that of all jobs")
        if (levels, queue) not in self._coverage:
            history = outlook.history
            upper = history.qbets(*levels)
            judged = (np.arange(len(upper)) >= len(upper) // 2) & (
                np.minimum(history.start, history.submit + upper) < self._now
            )
            self._coverage[levels, queue] = float((history.wait <= upper)[judged].mean()) if judged.any() else None
        return {
            "quantile": asked.quantile,
            "confidence": asked.confidence,
            "expected": float(np.median(peers.waits)) if len(peers.waits) else None,
            "bound": bound,
            "history": len(peers.waits),
            "backtested_coverage": self._coverage[levels, queue],
        }

    def chance(self, nodes: int, time: float | str, within: float | str, confidence: float = 0.95) -> dict[str, Any]:
        """A lower bound on the `probability` of starting `within` that long."""
        asked, answer = self._ask(nodes=nodes, time=time, within=within, confidence=confidence)
        probability, known = self._outlook.chance(asked.nodes, asked.time, asked.within, asked.confidence)
        if known < (enough := bounds.least_history(0.95, asked.confidence)):
            answer["notices"].append(
                f"the history is too short for a high probability: {known} waits are known, and {enough} would do"
            )
        return answer | {
            "probability": probability,
            "within": asked.within,
            "confidence": asked.confidence,
            "history": known,
        }

    def reserve(
        self, nodes: int, time: float | str, start_in: float | str, probability: float, confidence: float = 0.95
    ) -> dict[str, Any]:
        """When to submit (`submit_in`) and what to `request`, to hold `nodes` for `time` from `start_in` from now.

        If no lead is likely enough, `attainable` is false and `probability` is the best on offer.
        """
        asked, answer = self._ask(
            nodes=nodes, time=time, start_in=start_in, probability=probability, confidence=confidence
        )
        lead, chance = self._outlook.reserve(
            asked.nodes, asked.time, asked.start_in, asked.probability, asked.confidence
        )
        plan = {
            "submit_in": asked.start_in - lead,
            "request": asked.time + lead,
            "lead": lead,
            "most_idle_node_hours": asked.nodes * lead / 3600,
        }
        attainable = chance >= asked.probability
        return answer | {
            "attainable": attainable,
            "probability": chance,
            **(plan if attainable else dict.fromkeys(plan)),
        }

    def map(self, *, user: str | None = None, queue: str | None = None) -> pd.DataFrame:
        """The expected wait, with a row for each number of nodes and a column for each requested time."""
        history = self._history
        nodes = np.unique(np.geomspace(history.nodes.min(), history.nodes.max(), 10).round().astype(int))
        nodes = np.unique(np.clip(2 ** np.round(np.log2(nodes)), nodes[0], nodes[-1]).astype(int))
        times = np.unique(np.minimum(_MAP_TIMES, history.request.max()))
        grid = np.repeat(nodes, len(times)), np.tile(times, len(nodes))
        outlook, excuses = self._outlook_in(queue), self._try_to_fit(0.5)
        if excuses:
            waits = np.array([np.median(outlook.peers(*cell, 0.5, 0.95).waits) for cell in zip(*grid)])
        else:
            waits = boosting.predict_wait(self._models["0.5"], self._features(*grid, user, queue))
        table = pd.DataFrame(
            waits.reshape(len(nodes), -1), pd.Index(nodes, name="nodes"), pd.Index(times, name="requested_time")
        )
        table.attrs["notices"] = excuses
        return table

    def save(self, path: str | PathLike[str]) -> None:
        """Write the history and whatever has been fitted, as a NumPy archive that holds no pickle."""
        write_archive(path, self._history, self._facts, self._models)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote."""
        forecaster, (history, facts, models) = cls.__new__(cls), read_archive(path)
        forecaster._adopt(history, facts)
        forecaster._models = models
        return forecaster


def rank(
    machines: Mapping[str, Workload | Schedule | Forecaster],
    nodes: int,
    time: float | str,
    quantile: float = 0.95,
    confidence: float = 0.95,
) -> list[dict[str, Any]]:
    """Machines or queues, by QBETS's bound on the job's wait. Those that can give none come last, with the reason."""
    question = {"nodes": nodes, "time": time, "quantile": quantile, "confidence": confidence}
    parse(_Question, question)
    answers = []
    for name, machine in machines.items():
        try:
            forecaster = machine if isinstance(machine, Forecaster) else Forecaster(machine)
            asked, answer = forecaster._ask(**question)
            answers.append({"name": name, **forecaster._bound(asked, answer["notices"]), **answer})
        except InputError as error:
            answers.append({"name": name, "bound": None, "notices": [str(error)]})
    return sorted(answers, key=lambda answer: np.inf if answer["bound"] is None else answer["bound"])
