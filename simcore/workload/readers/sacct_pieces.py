"""Exports that `sacct -T` has cut at the ends of their periods."""

import numpy as np
import pandas as pd

from simcore.inputs.counting import counted
from simcore.workload.readers.sacct_values import duration_of, seconds_of

_UNDER_WAY = ("", "RUNNING", "SUSPENDED", "PENDING")


def joined(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """With one row for a run whose pieces are in several exports."""
    if "end" not in table or (rows := table[table.duplicated("jobid", keep=False)]).empty:
        return table, []
    pieces = pd.DataFrame({name: seconds_of(rows[name]) for name in ("submit", "start", "end")}, rows.index)
    pieces = pieces.assign(
        job=rows["jobid"] + " " + rows.get("user", ""), state=rows.get("state", ""), ran=duration_of(rows)
    )
    pieces = pieces.dropna(subset="start").sort_values(["job", "start", "end"], kind="stable")
    before = pieces.shift()
    # A job that was still waiting has a piece of no length, at the end of that period.
    was_waiting, overlap = before["start"] == before["end"], (before["end"] - pieces["start"]).clip(lower=0)
    follows = (pieces["job"] == before["job"]) & ((pieces["start"] <= before["end"]) | was_waiting)
    follows &= (pieces["submit"] == before["submit"]) | ((pieces["submit"] == pieces["start"]) & ~was_waiting)
    follows &= (pieces["state"] == before["state"]) | before["state"].isin(_UNDER_WAY)
    if not follows.any():
        return table, []
    length = pieces["end"] - pieces["start"]
    pieces["ran"] -= np.minimum(overlap, length).where(follows, 0)
    runs = (~follows).cumsum()
    pieces = pieces.assign(row=pieces.index, begun=pieces.index.where(length != 0))[runs.duplicated(keep=False)]
    each = pieces.groupby(runs)
    first, last = each["row"].first(), pieces.sort_values("end").groupby(runs)["row"].last()
    whole = table.copy()
    for name, source in (("submit", first), ("eligible", first), ("start", each["begun"].first().fillna(first))):
        if name in table:
            whole.loc[last, name] = table.loc[source.astype(int), name].to_numpy()
    if (ran := each["ran"].sum(skipna=False)).notna().any():
        whole["elapsedraw"] = whole.get("elapsedraw", "")
        whole.loc[last, "elapsedraw"] = ran.astype("Int64").astype("str").fillna("").to_numpy()
    notice = counted(len(last), "job[s] [was|were] cut by sacct -T, and [is|are] joined again")
    return whole.drop(pieces.index.difference(last)), [notice]


def cut_doubts(submit: np.ndarray, start: np.ndarray, end: np.ndarray) -> list[str]:
    """A notice if several jobs begin at the very first moment, or end at the very last, and that is a round time."""
    ran = end > start
    if ran.sum() < 3:
        return []
    opens, closes = start[ran].min(), end[ran].max()
    early = ran & (start == opens) & (submit < opens) & (opens % 900 == 0)
    late = ran & (end == closes) & (closes % 900 in (0, 899))
    count = sum(int(cut.sum()) for cut, other in ((early, submit), (late, start)) if len(np.unique(other[cut])) > 1)
    if not count:
        return []
    return [f"{count:,} jobs start or end exactly where the log does, as if truncated by sacct -T; export without it"]
