"""The priorities that `sprio` showed, in folders named `snapshot-TIME`."""

import pandas as pd

from simcore.site.reading.folder import Folder


def read_priorities(folder: Folder) -> list[pd.DataFrame]:
    """For each snapshot, a row for each waiting job: `time`, `raw_id`, `partition`, `priority` and `age`."""
    snapshots = []
    for path in sorted(folder.path.glob("snapshot-*")):
        stamp = pd.to_datetime(path.name, format="snapshot-%Y-%m-%dT%H%M%S", errors="coerce")
        heading, *lines = (folder.text(f"{path.name}/sprio.txt") or "\n").strip().split("\n")
        names = heading.lower().split()
        # PARTITION comes twice: the name, then a factor.
        rows = [dict([*zip(names, line.split())][::-1]) for line in lines]
        rows = [
            row
            for row in rows
            if "partition" in row and all(row.get(key, "").isdecimal() for key in ("jobid", "priority", "age"))
        ]
        if pd.isna(stamp):
            folder.note(f"{path.name} is not named like snapshot-2025-03-01T143000, and is left out")
        elif rows:
            table = pd.DataFrame(rows)[["jobid", "partition", "priority", "age"]].rename(columns={"jobid": "raw_id"})
            table = table.astype(dict.fromkeys(("raw_id", "priority", "age"), float))
            snapshots.append(table.assign(time=int(stamp.timestamp())))
    return snapshots
