"""Changes that are made with sacctmgr."""

import shlex
from collections.abc import Iterator

from simcore.slurmconf.patch.changes import UNKNOWN, Change, is_tres_limit
from simcore.slurmconf.values import ENDLESS, tres

SECTIONS = ("QOS", "Account", "User")
_CLEARED = {"Preempt": "", "PreemptMode": "cluster"}


def owner(change: Change) -> tuple[str, str, str]:
    """Its kind, its name and, for a user, the account."""
    account, _, name = change.name.rpartition("/") if change.section == "User" else ("", "", change.name)
    return change.section.lower(), name, account


def argument(change: Change) -> str:
    """sacctmgr lifts a limit with -1, and takes one on resources a resource at a time, in whole numbers."""
    if is_tres_limit(change.key):
        old, new = {} if change.before == UNKNOWN else tres(change.before), tres(change.after)
        lifted = [item for item in change.after.split(",") if item.endswith("=-1")]
        amounts = [f"{name}={round(new.get(name, -1))}" for name in old | new if old.get(name) != new.get(name)]
        return ",".join(dict.fromkeys(amounts + lifted))
    return _CLEARED.get(change.key, "-1") if change.after.lower() in ("", *ENDLESS) else change.after


def commands(changes: list[Change], cluster: str) -> Iterator[str]:
    for change in changes:
        kind, name, account = owner(change)
        if not change.key:
            words = ["add", kind, name] if change.after else ["delete", kind, "where", f"name={name}"]
        else:
            where = [f"name={name}", *[f"account={account}"] * bool(account)]
            where += [f"cluster={cluster}"] * bool(cluster and kind != "qos")  # one database may serve several
            words = ["modify", kind, "where", *where, "set", f"{change.key}={argument(change)}"]
        yield shlex.join(["sacctmgr", "-i", *words])


def undoing(changes: list[Change]) -> list[Change]:
    added = {change.name for change in changes if not change.key}
    return [
        change._replace(before=change.after, after=change.before)
        for change in reversed(changes)
        if not (change.key and change.section == "QOS" and change.name in added)
    ]
