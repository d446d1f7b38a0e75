"""The names that stand in for a site's own."""

import re
from collections import defaultdict
from collections.abc import Callable
from enum import Enum, auto


class Kind(Enum):
    USER = auto()
    ACCOUNT = auto()
    GROUP = auto()
    JOB = auto()
    RESERVATION = auto()  # Slurm names one after its first user or account, unless told otherwise
    PARTITION = auto()
    QOS = auto()
    FILE = auto()


Rename = Callable[[Kind, str], str]

# `root` keeps its name, so those that sort before it and those that sort after it need different stems.
_OWNERS = {Kind.USER: ("person", "user"), Kind.ACCOUNT: ("account", "team"), Kind.GROUP: ("group", "unit")}
_LABELS = (Kind.PARTITION, Kind.QOS, Kind.FILE)
_SLURMS_OWN = {"", "(null)", "N/A", "ALL", "All", "all"}
_KEPT = {(Kind.QOS, "normal"), (Kind.FILE, "slurm.conf"), (Kind.FILE, "gres.conf")} | {(k, "root") for k in _OWNERS}


class Census:
    """Gathers every name, since a pseudonym depends on the name's place among all the others."""

    def __init__(self) -> None:
        self._names: dict[Kind, set[str]] = defaultdict(set)

    def count(self, kind: Kind, name: str) -> str:
        """A `Rename` that changes nothing."""
        if name not in _SLURMS_OWN and (kind, _folded(kind, name)) not in _KEPT:
            self._names[kind].add(_folded(kind, name))
        return name

    def pseudonyms(self) -> Rename:
        owners = set().union(*(self._names[kind] for kind in _OWNERS))
        table = {}
        for kind, names in self._names.items():
            # A label such as `gpu` helps a reader, and is kept unless it is named after its owner.
            private = sorted(name for name in names if kind not in _LABELS or _pieces(name) & owners)
            digits = len(str(len(private)))
            for number, name in enumerate(private, 1):
                stem = _OWNERS[kind][name > "root"] if kind in _OWNERS else kind.name.lower()
                pseudonym = f"{stem}{number:0{digits}}"
                while kind in _LABELS and pseudonym in names:
                    pseudonym += "x"
                table[kind, name] = pseudonym
        return lambda kind, name: name if name in _SLURMS_OWN else table.get((kind, _folded(kind, name)), name)


def _folded(kind: Kind, name: str) -> str:
    """The database keeps these in lower case, however a user typed them."""
    return name.lower() if kind in (Kind.USER, Kind.ACCOUNT, Kind.QOS) else name


def _pieces(label: str) -> set[str]:
    """Each run of whole words in it: `smith_lab-gpu` has `smith`, `smith_lab`, `lab-gpu` and so on."""
    label = label.lower()
    words = list(re.finditer(r"[^\W_]+", label))
    return {label[first.start() : last.end()] for i, first in enumerate(words) for last in words[i:]}
