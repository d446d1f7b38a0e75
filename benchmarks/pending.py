"""Start times forecast from the queue's snapshots in recordings of a real Slurm, against the real starts."""

import shutil
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.common import DATA, need, table
from simcore import forecast


def forecasts(snapshot: Path) -> pd.DataFrame:
    """From the site's files and what was known at that moment, and nothing later."""
    with tempfile.TemporaryDirectory() as folder:
        for path in [*snapshot.parent.glob("s[acl]*.*"), *snapshot.iterdir()]:
            shutil.copyfile(path, Path(folder, path.name))
        jobs = forecast.pending(folder, playouts=59)
    at, jobs = jobs.attrs["at"], jobs.set_index("job_id")
    runs = pd.read_csv(snapshot.parent / "sacct.psv.gz", sep="|", usecols=["JobID", "Start"], dtype=str)
    real = (
        runs[runs["Start"] >= (pd.Timestamp(at) - pd.Timedelta("1min")).isoformat()]
        .drop_duplicates("JobID")
        .set_index("JobID")["Start"]
    )
    times = jobs[["start", "earliest", "latest", "slurm_start"]].assign(real=real)
    times = times.apply(pd.to_datetime, errors="coerce", format="ISO8601")
    return times.dropna(subset=["start", "real"]).assign(site=snapshot.parent.name[0])


def main() -> None:
    records = sorted(need(DATA / "sites").glob("*/snapshot-*/sacct.psv.gz"))  # some snapshots have only squeue's
    jobs = pd.concat(forecasts(path.parent) for path in records)
    rows = []
    for site, own in [*jobs.groupby("site"), ("All", jobs)]:
        both = own.dropna(subset="slurm_start")
        errors = [(both[name] - both["real"]).abs().median().total_seconds() / 60 for name in ("start", "slurm_start")]
        inside = ((own["earliest"] <= own["real"]) & ~(own["real"] > own["latest"])).mean()
        rows.append([site, len(own), f"{inside:.0%}", *(f"{error:.0f} min" for error in errors)])
    table("Pending jobs", ["Site", "Jobs", "Inside the 90% bounds", "Median error", "That of `squeue --start`"], rows)


if __name__ == "__main__":
    main()
