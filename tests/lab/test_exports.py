"""Each way in which a real Slurm gives its jobs is read as the same jobs."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import simcore
from lab.namespaces import missing_programs
from tests.support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(bool(os.geteuid() or missing_programs()), reason="needs the lab")]

SCRIPT = """
[ "$1" = u01 ] || exit 0
cd {top}
first=$(date +%FT%T)
sbatch -o /dev/null --mem=100 --time=5 -J 'a|b' -N3 --exclusive --wrap 'sleep 8'
sbatch -o /dev/null --mem=100 --time=6 -J 'two
lines' --array=0-1 --wrap 'sleep 3'
sleep 5; middle=$(date +%FT%T)
sbatch -o /dev/null --mem=100 --time=7 -J 'k=v Partition=x' -N2 --wait --wrap 'sleep 9'
sleep 10
fields=JobName,User,JobID,Submit,Eligible,Start,End,ElapsedRaw,TimelimitRaw,State,Account,Partition,AllocTRES,NodeList
sacct -P -S $first -o $fields > plain
sacct -P -S $first -o ALL > all
sacct -P -S $first -o $fields --delimiter=, > commas
sacct -P -T -S $first -E $middle -o $fields > cut
sacct -P -T -S $middle -o $fields >> cut
sacct --json -S $first > json
"""


def test_every_export_gives_the_same_jobs():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        top = Path(folder)
        top.chmod(0o777)
        (top / "script.sh").write_text(SCRIPT.format(top=top))
        (top / "more.conf").write_text(f"JobCompType=jobcomp/filetxt\nJobCompLoc={top}/jobcomp\n")
        lab = [
            "-m",
            "lab",
            "--jobs=0",
            "--script",
            top / "script.sh",
            "--out",
            top / "out",
            f"trio:conf={top}/more.conf",
        ]
        subprocess.run([sys.executable, *lab], cwd=ROOT, check=True)
        columns = ["job_id", "submit", "wait", "runtime", "requested_time", "nodes", "user", "group", "queue"]
        plain, *others = (
            simcore.read_workload(top / name).jobs[columns].sort_values("job_id", ignore_index=True)
            for name in ("plain", "all", "commas", "cut", "json", "jobcomp")
        )
    assert plain["nodes"].tolist() == [3, 1, 1, 2]
    for other in others:
        pd.testing.assert_frame_equal(other, plain)
