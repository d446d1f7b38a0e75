"""`auto`: local search from the frontier, with a Gaussian process to choose among the neighbours.

The first evaluations are spread over the space. After that, each batch is made in four steps:

1. Choose parents: mostly frontier points, and more often those beside gaps and at the extremes.
2. Fit a Gaussian process to the most useful results.
3. Vary the parents. Then vary again the variants that the process likes best, for one or more rounds.
4. Propose the variants that are expected to push the frontier furthest, but none equivalent to a policy already tried.

Later in a search, one batch's results say little that is new, so the four steps choose several batches at once.
"""

import logging
import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import LinAlgError
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from threadpoolctl import ThreadpoolController

from search.frontier.objectives import nondominated
from search.samplers.auto.acquisition import Prediction, lead_over, most_promising
from search.samplers.auto.gaussian_process import GaussianProcess, initial_hyperparameters, tune
from search.samplers.auto.neighbourhood import CubeNeighbourhood, Neighbourhood
from search.samplers.auto.queues import QueueNeighbourhood
from search.samplers.auto.scaling import normalised, without_gaps
from search.samplers.base import FromStarts
from search.spaces.base import OwnSpace, Space
from search.spaces.gpu import WfqGeneral

_log = logging.getLogger(__name__)
BLAS = ThreadpoolController().select(user_api="blas")  # the libraries that NumPy and SciPy have loaded

_OPENING = 32  # evaluations that are spread over the space before any is varied
_WIDE = 36  # a search with this many evaluations in flight counts as wide
_MOST_PARENTS = 400  # a larger frontier is thinned to this many points
_CLOSE = 0.05  # a result is close to the frontier if it is less than this share of the frontier's span behind it
_UNJUDGED = 0.12  # the share of a batch that the process does not choose, in case it is wrong
_FROM_FIRST_ROUND = 4  # places in a batch for parents' own neighbours, in case the process is right only near its data
_VARIED_AGAIN = 16  # for each batch, the fewest candidates of one round that are parents in the next
_BATCHES_AT_ONCE, _EVALUATIONS_EACH = 4, 48  # the most batches in one choice, and the evaluations that earn each
_LATEST, _LATEST_MISSES = 24, 96  # the newest results, and the newest that were not close, that every fit includes

_Predictor = Callable[[np.ndarray], Prediction]


class _Effort(NamedTuple):
    """How much work goes into choosing a batch."""

    rounds: int  # of varying candidates and predicting their results
    candidates: int  # in each round and for each batch, at least
    few_results: int  # with fewer results than this, the hyperparameters are tuned for every fit
    tuning_gaps: tuple[int, int]  # after that, the batches between tunings double from the first number to the second
    shares_kernel: bool  # whether all objectives have the same length scales, which needs only one fit
    robust: bool  # see `GaussianProcess`


# A replay can take milliseconds, so choosing it must be quick. A user's own code is assumed to be slow and worth more
# care, unless it has been evaluated many times or the search is wide. Timing it would make a run unrepeatable.
_QUICK = _Effort(rounds=2, candidates=64, few_results=50, tuning_gaps=(16, 64), shares_kernel=True, robust=True)
_CAREFUL = _Effort(rounds=8, candidates=96, few_results=100, tuning_gaps=(3, 3), shares_kernel=False, robust=False)
_CAREFUL_EVALUATIONS = 512


class _Proposal(NamedTuple):
    genome: Any
    features: np.ndarray
    policy: dict[str, Any]


class _Result(NamedTuple):
    genome: Any
    features: np.ndarray
    costs: np.ndarray
    violation: float
    niche: Hashable
    number: int  # how many results came before it


class _Standings(NamedTuple):
    """Where the remembered results stand, in the order of `Auto._results`."""

    points: np.ndarray  # the costs, scaled so that the frontier spans 0 to 1, with very bad ones compressed
    front: np.ndarray  # the indices of the frontier's points
    behind: np.ndarray  # how far each point is behind the frontier, plus a penalty if it breaks a constraint


class Auto(FromStarts):
    """The default sampler: a local search from the frontier, guided by a Gaussian process."""

    batch_size = 8
    ahead = 2
    # For a noisy evaluator: gives better estimates of the costs of the results that are worth keeping, by number.
    estimates: Callable[[], dict[int, np.ndarray]] | None = None

    def __init__(self, space: Space, objectives: int, seed: int) -> None:
        super().__init__(space, objectives, seed)
        self._neighbourhood: Neighbourhood = CubeNeighbourhood(space)
        if isinstance(space, WfqGeneral) and space.has_free_queues and not space.starts:
            self._neighbourhood = QueueNeighbourhood(space)
        self._rng = np.random.default_rng(seed)
        self._scatter = self._neighbourhood.scatter(np.random.default_rng([seed, 1]))
        self._signatures: set[Hashable] = set()
        self._untold: deque[list[_Proposal]] = deque()  # by batch
        self._results: list[_Result] = []  # all of the frontier, and the most useful of the rest
        self._is_wide = self.batch_size * (self.ahead + 1) >= _WIDE
        self._fit_size = 300 if self._is_wide else 200  # a large batch can afford a larger fit
        self._hyperparameters: dict[tuple[int, ...], np.ndarray] = {}  # by the target columns that share them
        self._unasked: deque[_Proposal] = deque()
        self._asked = self._told = 0
        self._guided = self._tuned_at = 0  # batches that the process has chosen, now and at the last regular tuning
        self._has_warned = False

    def describe(self) -> str:
        return f"local search from the frontier with a Gaussian process ({type(self._neighbourhood).__name__})"

    def ask(self) -> list[dict[str, Any]]:
        self._asked += self.batch_size
        if not self._unasked:
            self._unasked.extend(self._choose())
        batch = [self._unasked.popleft() for _ in range(min(self.batch_size, len(self._unasked)))]
        self._untold.append(batch)
        repeats = islice(self._scatter, self.batch_size - len(batch))  # needed only once the space has run out
        return [proposal.policy for proposal in batch] + [self._neighbourhood.policy(genome) for genome in repeats]

    def tell(self, costs: np.ndarray, violations: np.ndarray) -> None:
        for place, ((genome, features, _), violation) in enumerate(zip(self._untold.popleft(), violations.tolist())):
            if math.isfinite(violation):
                niche = self._neighbourhood.niche(genome)
                self._results.append(_Result(genome, features, costs[place], violation, niche, self._told + place))
        self._told += len(costs)

    def _choose(self) -> list[_Proposal]:
        """Choose untried policies for one or more batches. There are too few only if the space has run out."""
        is_careful = isinstance(self.space, OwnSpace) and not self._is_wide and self._asked <= _CAREFUL_EVALUATIONS
        earlier = self._asked - self.batch_size
        batches = 1 if is_careful or self._is_wide else min(max(earlier // _EVALUATIONS_EACH, 1), _BATCHES_AT_ONCE)
        candidates: Iterable[Any] = ()
        if self._asked > _OPENING + len(self.space.starts) and len(self._results) >= 4:
            with BLAS.limit(limits=1):  # more threads would take cores from workers, and change the rounding
                candidates = self._ranked_candidates(_CAREFUL if is_careful else _QUICK, batches)
        genomes, policies, wanted = [], [], batches * self.batch_size
        for genome in chain(candidates, islice(self._scatter, 4 * wanted)):
            policy = self._neighbourhood.policy(genome)
            if (signature := self._neighbourhood.signature(policy)) not in self._signatures:
                self._signatures.add(signature)
                genomes.append(genome)
                policies.append(policy)
                if len(genomes) == wanted:
                    break
        return list(map(_Proposal, genomes, self._neighbourhood.features(genomes), policies)) if genomes else []

    def _ranked_candidates(self, effort: _Effort, batches: int) -> Iterator[Any]:
        """Return enough variants of good policies for so many batches, in the order in which they should be tried."""
        if self.estimates:
            costs = self.estimates()
            self._results = [one._replace(costs=costs[one.number]) for one in self._results if one.number in costs]
            if not self._results:  # a small space has run out, and only its repeats are remembered
                return iter(())
        standings = self._forget_worst(self._standings())
        parents = self._parents(standings, batches * max(effort.candidates, 3 * self.batch_size))
        mates = [self._results[index].genome for index in self._mates(standings, parents).tolist()]
        genomes = self._neighbourhood.vary(
            [self._results[index].genome for index in parents.tolist()], mates, self._rng
        )
        genomes += islice(self._scatter, 2)
        self._guided += batches
        try:
            predict = self._fit(*self._training_data(standings, parents), effort)
        except LinAlgError as error:
            if not self._has_warned:
                _log.warning("auto cannot fit its Gaussian process, because %s; it tries variants at random", error)
            self._has_warned = True
            return iter(genomes)
        front = standings.points[standings.front]
        if len(front) and (in_flight := [proposal.features for batch in self._untold for proposal in batch]):
            front = np.concatenate([front, predict(np.array(in_flight)).feasible_costs()])
        return self._refine(genomes, mates, predict, front, effort.rounds, batches)

    def _refine(
        self, genomes: list[Any], mates: list[Any], predict: _Predictor, front: np.ndarray, rounds: int, batches: int
    ) -> Iterator[Any]:
        """Add variants of the most promising genomes in each round after the first, and return all, the best first.

        `front` is the frontier that is expected once the evaluations in flight have ended.
        """
        draws = self._rng.standard_normal((2, 1, self.objectives + 1))
        draws = np.concatenate([draws, -draws])
        prediction = predict(self._neighbourhood.features(genomes))
        count = batches * max(self.batch_size // 2, _VARIED_AGAIN)
        leaders = list(islice(most_promising(prediction, draws, front), count))
        first = leaders[: batches * _FROM_FIRST_ROUND]
        for turn in range(1, rounds):
            if turn > 1:
                leaders = list(islice(most_promising(prediction, draws, front), count))
            best = np.resize(leaders, len(mates)).tolist()
            variants = self._neighbourhood.vary(
                [genomes[index] for index in best], [mates[index % len(mates)] for index in best], self._rng
            )
            genomes = genomes + variants
            more = predict(self._neighbourhood.features(variants))
            prediction = Prediction(*map(np.concatenate, zip(prediction, more)))
        front = np.concatenate([front, Prediction(*(part[first] for part in prediction)).feasible_costs()])
        # The rest include spares for repeats, and are ranked only as far as they are read.
        rest = islice(most_promising(prediction, draws, front), batches * self.batch_size * 5 // 4)
        unjudged = range(batches * max(round(_UNJUDGED * self.batch_size), 1))
        return (genomes[index] for index in chain(unjudged, first, rest, range(len(genomes))))

    def _standings(self) -> _Standings:
        """Find the frontier of the remembered results, and how far each of them is behind it."""
        costs = without_gaps(np.array([result.costs for result in self._results]))
        violations = np.array([result.violation for result in self._results])
        feasible = np.flatnonzero(violations == 0)
        front = feasible[nondominated(costs[feasible])]
        points = normalised(costs, front)
        if len(front) > _MOST_PARENTS:
            by_isolation = np.argsort(_isolation(points[front]) * self._rng.uniform(0.5, 1, len(front)), kind="stable")
            extremes = front[points[front].argmin(axis=0)]
            front = np.union1d(front[by_isolation[-_MOST_PARENTS:]], extremes)
        behind = violations + _CLOSE * (violations > 0)
        if len(front):
            behind = behind + np.maximum(-lead_over(points, points[front]), 0)
        return _Standings(points, front, behind)

    def _forget_worst(self, standings: _Standings) -> _Standings:
        """Drop results far behind the frontier once there are many, so that a long run's batches cost no more."""
        points, front, behind = standings
        if len(points) <= len(front) + 2 * self._fit_size:
            return standings
        best_first = np.argsort(behind + self._rng.exponential(0.02, len(behind)), kind="stable")
        kept = np.union1d(front, best_first[: len(front) + self._fit_size])
        self._results = [self._results[index] for index in kept]
        return _Standings(points[kept], np.searchsorted(kept, front), behind[kept])

    def _parents(self, standings: _Standings, count: int) -> np.ndarray:
        """Draw the indices of results to vary: 60% along the frontier, 10% at its extremes and 30% just behind it."""
        points, front, behind = standings
        runners_up = np.union1d(np.argsort(behind, kind="stable")[:8], self._niche_leaders(standings)).astype(int)
        chance = np.zeros(len(points))
        chance[runners_up] = 0.3 / len(runners_up)
        if len(front):
            gaps = np.sqrt(np.minimum(_isolation(points[front]), 0.2)) + 1e-9
            chance[front] += 0.6 * gaps / gaps.sum()
            np.add.at(chance, front[points[front].argmin(axis=0)], 0.1 / self.objectives)
        return self._rng.choice(len(points), count, p=np.round(chance, 9) / np.round(chance, 9).sum())

    def _niche_leaders(self, standings: _Standings) -> list[int]:
        """Return the best results of each kind of policy that is close behind, so that the kind is not given up."""
        points, _, behind = standings
        niches: dict[Hashable, list[int]] = {}
        for index in np.flatnonzero(behind < _CLOSE).tolist():
            niches.setdefault(self._results[index].niche, []).append(index)
        trailing = (members for members in niches.values() if behind[members].any())
        leaders = (members[best] for members in trailing for best in nondominated(points[members]))
        return [index for index in leaders if behind[index] > 0]

    def _mates(self, standings: _Standings, parents: np.ndarray) -> np.ndarray:
        """Draw, for each parent, the index of a frontier point that is usually near it."""
        points, front, _ = standings
        pool = front if len(front) > 2 else np.arange(len(points))
        distances = cdist(points[parents], points[pool])
        ranks = np.minimum(self._rng.geometric(0.25, len(parents)), len(pool) - 1)
        wanted = np.sort(distances, axis=1)[np.arange(len(parents)), ranks]  # several times as fast as a stable argsort
        return pool[(distances == wanted[:, None]).argmax(axis=1)]

    def _training_data(self, standings: _Standings, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features and targets of the most useful results. The targets are as in `Prediction`."""
        points, _, behind = standings
        rank = behind + self._rng.exponential(0.03, len(behind))
        rank[parents] -= 0.03
        if len(rank) > 1.25 * self._fit_size:  # a process that forgot its latest mistakes would make them again
            rank[-_LATEST:] = rank[np.flatnonzero(behind > _CLOSE)[-_LATEST_MISSES:]] = -np.inf
        rows = np.argsort(rank, kind="stable")[: self._fit_size]
        results = [self._results[row] for row in rows.tolist()]
        violations = without_gaps(np.array([[result.violation] for result in results]))[:, 0]
        targets = np.column_stack([points[rows], np.where(violations > 0, 0.1 + np.log1p(violations), -0.1)])
        return np.array([result.features for result in results]), targets

    def _fit(self, features: np.ndarray, targets: np.ndarray, effort: _Effort) -> _Predictor:
        """Fit the process, and return a function that predicts the targets from features."""
        if self._guided - self._tuned_at >= np.clip(self._tuned_at, *effort.tuning_gaps):
            self._tuned_at = self._guided
        is_time_to_tune = len(features) < effort.few_results or self._tuned_at == self._guided
        varying = np.flatnonzero(np.ptp(targets, axis=0) != 0).tolist()
        processes = {}
        for columns in [tuple(varying)] if effort.shares_kernel and varying else [(column,) for column in varying]:
            known = self._hyperparameters.get(columns, initial_hyperparameters(features.shape[1]))
            if is_time_to_tune or columns not in self._hyperparameters:
                known = self._hyperparameters[columns] = tune(known, features, targets[:, columns])
            processes[columns] = GaussianProcess(known, features, targets[:, columns], effort.robust)

        def predict(rows: np.ndarray) -> Prediction:
            mean = np.tile(targets[0], (len(rows), 1))  # which stands for the targets that have never varied
            deviation = np.zeros_like(mean)
            for columns, process in processes.items():
                mean[:, columns], deviation[:, columns] = process.predict(rows)
            return Prediction(mean, deviation)

        return predict


def _isolation(front: np.ndarray) -> np.ndarray:
    """Return the mean distance from each point to the two others that are nearest to it."""
    if len(front) == 1:
        return np.ones(1)
    return KDTree(front).query(front, min(len(front), 3))[0][:, 1:].mean(axis=1)
