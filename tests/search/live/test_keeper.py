import asyncio
import os

import psutil
import pytest

from search.live.agent import Agent
from search.live.records import Ending, recorded_ending
from tests.search.execution.cluster import alive, wait_until


@pytest.fixture
def keep(tmp_path):
    """Gives the keeper's outcome once it has ended, after a stop if `when_running` is given."""

    async def run(script, grace, when_running):
        order = {"command": ["sh", "-c", script], "folder": str(tmp_path), "environment": dict(os.environ)}
        order |= {"output": str(tmp_path / "output"), "record": str(tmp_path / "record"), "grace": grace}
        agent = Agent()
        outcome = asyncio.create_task(agent.run(1, order))
        if when_running:
            when_running(await asyncio.to_thread(pid, tmp_path))
            await agent.stop(1)
        return Ending.of(await outcome)

    return lambda script, grace=30, when_running=None: asyncio.run(run(script, grace, when_running))


def pid(folder):
    return psutil.Process(int(wait_until(lambda: (folder / "output").exists() and (folder / "output").read_text())))


@pytest.mark.parametrize(("script", "code"), [("exit 0", 0), ("exit 3", 3), ("kill -9 $$", 137)])
def test_an_end_of_its_own(keep, tmp_path, script, code):
    assert keep(script)[:2] == recorded_ending(tmp_path / "record")[:2] == (code, False)


def test_exit_0_is_no_end_once_asked_to_stop(keep, tmp_path):
    meanwhile, script = [], "trap 'exit 0' TERM; echo $$; while :; do sleep 0.01; done"
    ending = keep(script, when_running=lambda job: meanwhile.append(recorded_ending(tmp_path / "record")))
    assert (meanwhile, ending[:2]) == ([None], (0, True))


def test_what_ignores_the_request_or_leaves_the_group_is_killed(keep):
    strays, script = [], "trap '' TERM; setsid sh -c 'echo $$; exec sleep 100' & wait"
    assert (keep(script, 0.2, strays.append)[:2], len(strays), alive(strays)) == ((137, True), 1, [])


def test_the_job_dies_with_its_keeper(keep, tmp_path):
    assert keep("echo $$; exec sleep 100", when_running=lambda job: job.parent().kill()).code is None
    assert wait_until(lambda: recorded_ending(tmp_path / "record"), 5).code is None


def test_a_run_that_was_given_up_never_starts(keep, tmp_path):
    recorded_ending(tmp_path / "record")
    assert (keep("true").code, (tmp_path / "output").exists()) == (None, False)
