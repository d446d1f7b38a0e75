"""The batch script on a real Slurm: three nodes, two users at once, and the wheel installed with `pip --user`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import search
from lab.namespaces import UIDS, missing_programs
from tests.support import ROOT

PYTHON = "/usr/bin/python3"  # one that the lab's users may run
USERS = ("u01", "u02")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(bool(os.geteuid() or missing_programs()), reason="needs the lab")]

MODEL = """
import os, time

def model(values):
    began = time.time()
    time.sleep(0.5)
    is_at_home = os.path.exists(os.path.expanduser("~/model.py"))
    return {"x": values["x"], "node": int(os.environ["SLURMD_NODENAME"][1:]), "home": is_at_home, "began": began}
"""
EXPERIMENT = """
evaluator: "model.py:model"
parameters: {x: {low: 0, high: 1}}
objectives: [x]
metrics: [node, home, began]
budget: 160
"""
SCRIPT = """
unset LD_PRELOAD
export HOME={top}/$1
export TMPDIR=$HOME/{long} PATH=$HOME/.local/bin:$PATH
cd
sbatch --wait --nodes=3 --mem=1000 --time=20 --output=job.log schedfront-on-slurm experiment.yaml --out run ||
    {{ cat job.log; exit 1; }}
"""


@pytest.fixture
def top():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def test_two_users_search_on_three_nodes(top):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", top, ROOT], check=True)
    install = ["--python", PYTHON, "install", "--user", "--break-system-packages", "--ignore-installed"]
    base = os.environ | {"PYTHONUSERBASE": str(top / "installed"), "PYTHONPATH": ""}
    subprocess.run([*pip, *install, *top.glob("*.whl")], check=True, env=base, cwd=top)
    for user in USERS:
        (top / user / ("long" * 30)).mkdir(parents=True)
        (top / user / ".local").symlink_to(top / "installed")
        (top / user / "model.py").write_text(MODEL)
        (top / user / "experiment.yaml").write_text(EXPERIMENT)
        for folder in (top / user, top / user / ("long" * 30)):
            shutil.chown(folder, UIDS[user])
    (top / "script.sh").write_text(SCRIPT.format(top=top, long="long" * 30))
    lab = [sys.executable, "-m", "lab", "--jobs=0", "--script", top / "script.sh", "--out", top / "out", "trio"]
    subprocess.run(lab, cwd=ROOT, check=True)
    first, second = (search.open_run(top / user / "run").evaluations() for user in USERS)
    for trials in (first, second):
        assert (len(trials), set(trials["node"]), set(trials["home"])) == (160, {1, 2, 3}, {1})
    assert first["began"].min() < second["began"].max() and second["began"].min() < first["began"].max()
    assert [path for path in Path("/tmp").glob("sf*") if path.stat().st_uid in map(UIDS.get, USERS)] == []
