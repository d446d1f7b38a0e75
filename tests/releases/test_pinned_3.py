"""What release 3 stored opens whole, though it has been moved."""

import json
import shutil
from pathlib import Path

import pytest

import search
from search.live import Client
from tests.releases import pinned_2, pinned_3
from tests.releases.test_pinned_2 import assert_same
from tests.search.live.virtual import Virtual

FOLDER = Path(__file__).parent / "3"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", pinned_3.experiments(FOLDER))
def test_a_run_opens_whole_with_its_decision(name, tmp_path):
    run, stored = search.open_run(shutil.copytree(FOLDER / name, tmp_path / name)), EXPECTED["runs"][name]
    assert_same(run.evaluations(), FOLDER / name / "evaluations", "trial")
    assert_same(run.baselines(), FOLDER / name / "baselines.parquet", "baseline")
    assert_same(run.validation(), FOLDER / name / "validation.parquet", ["policy", "check", "level", "block"])
    assert json.loads((FOLDER / name / "manifest.json").read_text()).items() <= run.manifest.items()
    assert [point["trial"] for point in pinned_2.as_json("frontier", run.path)] == stored["frontier"]
    decision, advice = json.loads((FOLDER / name / "decision.json").read_text()), run.advice()
    for key in ("verdict", "point", "policy", "test", "who_pays"):
        assert advice[key] == decision[key], key
    assert advice.get("patch", {}).get("diff") == stored["diff"]
    assert f'data-verdict="{decision["verdict"]}"' in run.report().read_text().partition("<template")[0]


@pytest.mark.parametrize("name", pinned_3.FOLDERS)
def test_a_collected_folder_is_read_whole(name):
    assert pinned_3.facts_of(FOLDER / name) == EXPECTED["folders"][name]


def test_a_later_controller_lists_and_finishes_a_live_states_jobs(tmp_path):
    state = shutil.copytree(FOLDER / "state", tmp_path / "state")
    for job, stored in zip(Client(state).jobs(), EXPECTED["jobs"], strict=True):
        assert stored.items() <= job.items()
    cluster = Virtual(state, [2, 2], pinned_2.WFQ, now=1e6 + 200)
    cluster.controller.poll()  # it finds that the gang which was running has gone
    cluster.advance()
    cluster.close()
    assert [job["state"] for job in EXPECTED["jobs"]] != [job["state"] for job in cluster.jobs()] == ["done"] * 3
