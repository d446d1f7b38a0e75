"""How much of a reference frontier each search had found after each number of evaluations."""

import moocore
import numpy as np
import pandas as pd

from search.frontier.objectives import Objectives, nondominated, normaliser

TOLERANCE = 0.01
REFERENCE_POINT = 1.1
INDICATORS = ("coverage", "hypervolume", "epsilon", "igd_plus")
LEVELS = (0.9, 0.95, 0.99)
_NOTHING_FOUND = (0.0, 0.0, np.inf, np.inf)
_DENSE_ROWS = 40_000
_STEPS_A_DOUBLING = 8
_MOST_REFERENCE_POINTS = 5_000


def coverage_table(evaluations: pd.DataFrame, objectives: Objectives, reference: np.ndarray) -> pd.DataFrame:
    """A row for each search, seed and number of evaluations. `reference` holds objective values."""
    target = objectives.costs(reference)
    target = target[nondominated(target)]
    ideal, span = normaliser(target) if len(target) else (np.zeros(objectives.width), np.ones(objectives.width))
    points = (objectives.costs(evaluations[objectives.names].to_numpy(float)) - ideal) / span
    trials, feasible = evaluations["trial"].to_numpy(), evaluations["status"].eq("ok").to_numpy()
    replicates = evaluations.groupby(["search", "seed"], sort=False).indices
    target = (target - ideal) / span
    whole = moocore.hypervolume(target, ref=REFERENCE_POINT) if len(target) else 0.0
    if len(target) > _MOST_REFERENCE_POINTS:
        target = np.random.default_rng(0).choice(target, _MOST_REFERENCE_POINTS, replace=False)
    dense, parts = min(_DENSE_ROWS // max(len(replicates), 1), 2048 if objectives.width < 4 else 256), []
    for (search, seed), rows in sorted(replicates.items(), key=lambda replicate: replicate[1][0]):
        counts = _counts(int(trials[rows].max()) + 1, dense)
        found = rows[feasible[rows]]
        curve = _curve(points[found], trials[found], target, whole, counts)
        parts.append(
            pd.DataFrame({"search": search, "seed": seed, "evaluations": counts, **dict(zip(INDICATORS, curve.T))})
        )
    columns = ["search", "seed", "evaluations", *INDICATORS]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)


def _counts(total: int, dense: int) -> np.ndarray:
    """Every count up to `dense`, then a few in each doubling, and the last."""
    sparse = np.outer(2 ** np.arange(40), _STEPS_A_DOUBLING + np.arange(_STEPS_A_DOUBLING)).ravel()
    return np.unique(np.minimum(np.r_[1 : max(dense, _STEPS_A_DOUBLING) + 1, sparse], total))


def _curve(
    points: np.ndarray, trials: np.ndarray, reference: np.ndarray, whole: float, counts: np.ndarray
) -> np.ndarray:
    """Each reference point's distances are kept up to date, which is far cheaper than starting afresh."""
    curve = np.tile(_NOTHING_FOUND, (len(counts), 1))
    if len(reference) == 0:
        return curve
    worst, squared = np.full(len(reference), np.inf), np.full(len(reference), np.inf)
    front, seen, values, columns = points[:0], 0, _NOTHING_FOUND, np.ascontiguousarray(reference.T)
    for row, upto in enumerate(np.searchsorted(trials, counts)):
        new, seen = points[seen:upto], upto
        if len(new) > 1 or (len(new) == 1 and not (front <= new).all(axis=1).any()):
            merged = np.concatenate([front, new])
            kept = np.flatnonzero(moocore.is_nondominated(merged))
            for point in merged[kept[kept >= len(front)]]:
                excess = point[:, None] - columns
                np.minimum(worst, excess.max(axis=0), out=worst)
                np.minimum(squared, np.square(np.maximum(excess, 0)).sum(axis=0), out=squared)
            front = merged[kept]
            volume = moocore.hypervolume(front, ref=REFERENCE_POINT) / whole
            values = ((worst <= TOLERANCE).mean(), volume, worst.max(), np.sqrt(squared).mean())
        curve[row] = values
    return curve


def over_seeds(coverage: pd.DataFrame, indicator: str) -> pd.DataFrame:
    """The median, least and most over seeds, at the counts that every seed of a search has reached."""
    grouped = coverage.groupby(["search", "evaluations"], sort=False)[indicator]
    table = grouped.agg(median="median", least="min", most="max", seeds="size").reset_index()
    return table[table["seeds"] == table.groupby("search")["seeds"].transform("max")]


def evaluations_to_reach(coverage: pd.DataFrame) -> pd.DataFrame:
    """By search and level, the median over seeds. A seed that never gets there counts as infinity."""
    needed = {
        level: coverage["evaluations"]
        .astype(float)
        .where(coverage["coverage"] >= level - 1e-12, np.inf)
        .groupby([coverage["search"], coverage["seed"]], sort=False)
        .min()
        .groupby("search", sort=False)
        .agg(lambda seeds: np.median(seeds.to_numpy()))
        for level in LEVELS
    }
    return pd.DataFrame(needed)
