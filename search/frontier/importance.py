"""Which of a policy's settings go with good and bad results."""

import json

import pandas as pd

from search.plain import settings_of

_MOST_ROWS = 10_000
_FEWEST_ROWS = 30
_BINS = 8


def importance(evaluations: pd.DataFrame, objectives: list[str]) -> pd.DataFrame:
    """For each setting, the share of the variance in each objective's ranks that it explains alone.

    This is omega squared over bins of the setting, so a setting that does nothing scores about 0.
    """
    rows = evaluations[(evaluations["status"] != "failed") & ~evaluations["repeat"]]
    rows = rows.sample(_MOST_ROWS, random_state=0) if len(rows) > _MOST_ROWS else rows
    settings = pd.DataFrame([dict(settings_of(json.loads(policy))) for policy in rows["policy"]], index=rows.index)
    shares = {}
    for name, column in settings.items():
        column = column.dropna()
        if len(column) < _FEWEST_ROWS or column.nunique() < 2:
            continue
        if pd.api.types.is_numeric_dtype(column) and column.nunique() > _BINS:
            column = column.rank(pct=True).mul(_BINS - 1e-9).astype(int)
        ranks = rows.loc[column.index, objectives].rank()
        groups = ranks.groupby(column.astype(str))
        within = (ranks - groups.transform("mean")).pow(2).sum() / max(len(ranks) - groups.ngroups, 1)
        shares[name] = (1 - within / ranks.var()).fillna(0).clip(0, 1)
    table = pd.DataFrame(shares, index=objectives).T
    return table.loc[table.max(axis=1).sort_values(ascending=False).index]
