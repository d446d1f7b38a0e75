"""When the jobs that are pending at a site will start."""

import json

import numpy as np
import pytest

from simcore.forecast import pending
from simcore.inputs.errors import InputError
from tests.simcore.site.folders import job, stamp, toy, write
from tests.support import schedfront

HOUR = 3600
NOW = 200 * HOUR + 600


def site(parent, waiting, shares=(0.5,)):
    """Both nodes took an hour's job ten minutes ago. Earlier jobs, long since, used those `shares` of their hour."""
    past = [job(k + 1, k * HOUR, k * HOUR, int(HOUR * shares[k % len(shares)])) for k in range(150)]
    began = NOW - 600
    running = [job(200 + k, began, began, None, State="RUNNING", NodeList=f"n{k}") for k in (1, 2)]
    queued = [job(number, NOW, None, None, State="PENDING", NodeList="None assigned") for number in waiting]
    rows = [f"{200 + k}|RUNNING|None|{stamp(began)}|{stamp(began)}|(null)|n{k}" for k in (1, 2)]
    rows += [f"{number}|PENDING|{reason}|{stamp(NOW)}|N/A|{after}|" for number, (reason, after) in waiting.items()]
    queue = "\n".join(["JOBID|STATE|REASON|SUBMIT_TIME|START_TIME|DEPENDENCY|NODELIST", *rows, ""])
    return write(parent, toy(*past, *running, *queued) | {"squeue.psv": queue})


def test_jobs_start_as_like_jobs_have_ended_and_not_at_their_limits(tmp_path):
    waiting = {301: ("Resources", ""), 302: ("Dependency", "afterok:301(unfulfilled)"), 303: ("JobHeldUser", "")}
    jobs = pending(site(tmp_path, waiting | {304: ("Dependency", "afterok:303(unfulfilled)")})).set_index("job_id")
    assert jobs["start_in"][["301", "302"]].tolist() == pytest.approx([1200, 3000], abs=65)
    assert jobs["blocked"].tolist() == ["", "", "is held", "waits for 303, which cannot start by itself"]


def test_bounds_are_those_of_the_first_of_two_ends(tmp_path):
    """Each running job has from 0 to 50 minutes left, evenly, so the first ends at 50 (1 - sqrt(1 - p))."""
    folder = site(tmp_path, {301: ("Resources", "")}, np.linspace(0.01, 1, 150))
    (found,) = pending(folder, confidence=0.8, playouts=399)[["earliest_in", "start_in", "latest_in"]].to_numpy()
    assert found == pytest.approx(3000 * (1 - np.sqrt([0.9, 0.5, 0.1])), abs=180)


def test_the_command_and_its_refusals(tmp_path):
    folder = site(tmp_path, {301: ("Resources", "")})
    (row,) = json.loads(schedfront("forecast", "pending", folder, "--json", "--playouts", 19).out)["jobs"]
    assert row["earliest"] <= row["start"] <= row["latest"] and row["job_id"] == "301"
    assert "301" in schedfront("forecast", "pending", folder, "--playouts", 19).out
    assert "check the name" in schedfront("forecast", "pending", folder, "--user", "eve").err
    (folder / "squeue.psv").unlink()
    with pytest.raises(InputError, match="squeue"):
        pending(folder)
