"""The tree of associations, as fair-share sees it."""

from collections import defaultdict

import numpy as np

from simcore.kernel.jit import NONE
from simcore.site.engine.records import ASSOCIATION
from simcore.site.settings.description import ROOT, Association, lineage
from simcore.slurmconf.conf import Keys
from simcore.slurmconf.values import whole


def _defers(keys: Keys) -> bool:
    return keys.get("share", "").lower() in ("parent", "2147483647")


def build_tree(
    associations: dict[Association, Keys], usage: dict[Association, float]
) -> tuple[np.ndarray, dict[Association, int]]:
    """The tree, with siblings side by side after their parents, and each association's place in it.

    An account whose share is `parent` is left out, and its children are its parent's.
    """
    children = defaultdict(list)
    for one, keys in associations.items():
        if one.user or not (one.account == ROOT or _defers(keys)):
            above = lineage(one, associations)[1:]
            children[next(a for a in above if a.account == ROOT or not _defers(associations[a]))].append(one)
    order, rows = [(Association(ROOT), NONE, 1.0, 1.0)], []
    for index, (one, parent, shares, of_level) in enumerate(order):
        below = {
            child: 0 if _defers(associations[child]) else whole(associations[child].get("share"), 1)
            for child in children[one]
        }
        follows = parent if one.user and _defers(associations[one]) else index
        rows.append((parent, len(order), len(below), follows, shares, of_level, usage.get(one, 0.0), bool(one.user)))
        total = sum(below.values()) or 1
        order += ((child, index, count, count / total) for child, count in below.items())
    return np.array(rows, ASSOCIATION), {one: index for index, (one, *_) in enumerate(order)}
