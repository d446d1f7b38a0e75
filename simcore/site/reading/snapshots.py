"""The priorities that `sprio` showed, in folders named `snapshot-TIME`."""

import re

import pandas as pd

from simcore.inputs.dates import seconds_since_1970
from simcore.site.reading.folder import Folder


def read_priorities(folder: Folder) -> list[pd.DataFrame]:
    """For each snapshot, a row for each waiting job: `time`, `raw_id`, `partition`, `priority` and `age`."""
    snapshots = []
    for path in sorted(folder.path.glob("snapshot-*")):
        stamp = re.fullmatch(r"snapshot-(\d{4}-\d\d-\d\dT[012]\d[0-5]\d[0-5]\d)", path.name)
        heading, *lines = (Folder(path).text("sprio.txt") or "\n").splitlines()
        names = heading.lower().split()
        # PARTITION comes twice: the name, then a factor.
        rows = [dict([*zip(names, line.split())][::-1]) for line in lines]
        rows = [
            row
            for row in rows
            if "partition" in row and all(row.get(key, "").isdecimal() for key in ("jobid", "priority", "age"))
        ]
        if stamp and rows:
            table = pd.DataFrame(rows)[["jobid", "partition", "priority", "age"]].rename(columns={"jobid": "raw_id"})
            table = table.astype(dict.fromkeys(("raw_id", "priority", "age"), float))
            snapshots.append(table.assign(time=int(seconds_since_1970(stamp[1]))))
    return snapshots
