"""The points that a report offers, and the one that it recommends."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from search.frontier import picking
from search.frontier.constraints import is_in_parts
from search.frontier.objectives import Objectives, nondominated
from search.studies.results import Results
from simcore.inputs.errors import InputError, shown

MOST_OFFERED = 400
_MOST_COMPARED = 5_000  # in all the stored metrics


def name_of(point: Mapping[str, Any]) -> str:
    return f"{point['search']}/{point['seed']}/{point['trial']}"


def named(results: Results, name: str) -> pd.Series:
    search, seed, trial = ["", "", *name.rsplit("/", 2)][-3:]
    rows = results.evaluations
    found = rows[(rows["search"] == search) & (rows["seed"].astype(str) == seed) & (rows["trial"].astype(str) == trial)]
    if found.empty or found["status"].iloc[0] == "failed":
        raise InputError(f"this run has no result for {shown(name)}; write SEARCH/SEED/TRIAL, as the report does")
    return found.iloc[0]


def ranked(results: Results, points: pd.DataFrame) -> pd.DataFrame:
    """The most to be recommended first. Under a limit in periods that is the safest of those that cost nothing."""
    frontier, objectives, baseline = results.frontier, results.objectives, results.baseline
    others = [m.name for m in results.metrics.values() if m.log_scale and not m.more_is_better]
    others = [name for name in others if name not in objectives.names and not is_in_parts(name)]
    order = picking.by_preference(points, frontier, objectives, baseline, others)
    if baseline is None:
        return order
    signed = objectives.signed(frontier[objectives.names].to_numpy(float))
    is_free = (signed <= objectives.signed(baseline[objectives.names].to_numpy(float)[None])).all(axis=1)
    safe = results.safest(frontier[is_free] if is_free.any() else frontier)
    return (
        order if safe is None else order.iloc[np.argsort(order["policy"] != frontier.at[safe, "policy"], kind="stable")]
    )


def recommended(results: Results, where: Sequence[str] = ()) -> pd.Series:
    return ranked(results, picking.frontier_of(results.meeting(where), results.objectives)).iloc[0]


def offered(results: Results) -> pd.DataFrame:
    """The frontier, and what would join it under a limit on another stored metric, `ranked`; of many, a sample."""
    frontier = results.frontier
    if frontier.empty:
        return frontier
    kept = [ranked(results, frontier)[:1], frontier.loc[list(results.notable.values())]]
    kept.append(picking.even_sample(frontier, MOST_OFFERED))
    if len(results.metrics) > len(results.objectives.names) and len(frontier) < MOST_OFFERED:
        every = Objectives(list(results.metrics.values()))
        others = ranked(results, results.meeting(()))[:_MOST_COMPARED]
        others = others.iloc[nondominated(every.signed(others[every.names].to_numpy(float)))]
        kept.append(
            picking.even_sample(others[~others["policy"].isin(frontier["policy"])], MOST_OFFERED - len(frontier))
        )
    return pd.concat([kept[0], ranked(results, pd.concat(kept))]).drop_duplicates("policy", ignore_index=True)
