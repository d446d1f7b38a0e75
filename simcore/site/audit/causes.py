"""Why jobs may have waited while the model would have started them: a ceiling that their owner never passed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from simcore.site.settings.description import ROOT, Association, Site, lineage

_FEWEST = 3  # jobs, for a cause to be named
_MOST_OF_THEM = 0.7
_MEASURES = {"jobs": "jobs", "nodes": "nodes", "cpus": "CPUs", "gpus": "GPUs"}


class Cause(NamedTuple):
    text: str
    jobs: pd.Index


class _Scope(NamedTuple):
    subject: str
    members: pd.Series  # the runs that such a limit would count
    per: str | None  # the column by which each owner has a count of its own


def _scopes(site: Site, runs: pd.DataFrame, waited: pd.DataFrame) -> Iterator[_Scope]:
    """The narrowest first, since those are preferred among equals."""
    for column, name in (("qos", "the QOS"), ("partition", "the partition")):
        for value in waited[column].unique():
            members = runs[column] == value
            yield _Scope(f"their user's jobs in {name} {value}", members, "user")
            yield _Scope(f"their account's jobs in {name} {value}", members, "account")
            yield _Scope(f"the jobs in {name} {value}", members, None)
    yield _Scope("their user's jobs", pd.Series(True, runs.index), "user")
    associations = site.configuration.associations
    above = {
        name: [one.account for one in lineage(Association(name), associations)] for name in runs["account"].unique()
    }
    counts = waited["account"].astype("str").map(above).explode().value_counts()
    for account in counts.index[(counts >= _FEWEST) & (counts.index != ROOT)]:
        members = runs["account"].isin([name for name in above if account in above[name]])
        yield _Scope(f"the jobs of the account {account}", members, None)
        yield _Scope(f"their user's jobs under the account {account}", members, "user")
    users = waited["user"].value_counts()
    for user in users.index[users >= _FEWEST]:
        yield _Scope(f"the jobs of the user {user}", runs["user"] == user, None)


def _ceilings(runs: pd.DataFrame, waited: pd.DataFrame, scope: _Scope, patience: int) -> Iterator[Cause]:
    ran, asking = runs[scope.members & runs["start"].notna()], waited[scope.members[waited.index]]
    if ran.empty:
        return

    def moments(table: pd.DataFrame, times: pd.Series) -> np.ndarray:
        """Each owner's times come after all those of the one before."""
        return (table[scope.per].cat.codes.to_numpy(np.int64) << 36 if scope.per else 0) + times.to_numpy(np.int64)

    times = np.r_[moments(ran, ran["start"] + ran["runtime"]), moments(ran, ran["start"])]
    order = np.argsort(times, kind="stable")
    when = times[order].searchsorted(moments(asking, asking["overdue"] + patience), side="right")
    for column, unit in _MEASURES.items():
        in_use = np.r_[0, np.r_[-ran[column], ran[column]][order].cumsum()]
        most = in_use.max()
        held = asking.index[(in_use[when] > 0) & (in_use[when] + asking[column] > most)]
        if len(held) >= max(_FEWEST, _MOST_OF_THEM * len(asking)):
            text = f"exactly {most:,} of {scope.subject} always ran, the most that ever did"
            yield Cause(
                text
                if column == "jobs"
                else f"{scope.subject} would have had more than {most:,} {unit}, the most that they ever had",
                held,
            )


def likely_causes(site: Site, runs: pd.DataFrame, patience: int) -> pd.Series:
    """By run that was overdue, the cause; empty where none was found. Whichever explains most is taken first."""
    runs = runs.assign(jobs=1)
    waited = runs[runs["overdue"].notna()]
    causes = pd.Series("", waited.index, dtype=object)
    found = [cause for scope in _scopes(site, runs, waited) for cause in _ceilings(runs, waited, scope, patience)]
    while found:
        best = max(found, key=lambda cause: (causes[cause.jobs] == "").sum())
        left = best.jobs[causes[best.jobs] == ""]
        if len(left) < _FEWEST:
            break
        causes[left] = best.text
    return causes
