"""What release 1 stored opens, reports and extends as it did then."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import search
import simcore
from search.samplers.registry import SAMPLERS
from search.spaces.registry import SPACES
from tests.releases import pinned
from tests.support import outcomes

FOLDER = Path(__file__).parent / "1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
RUNS = list(pinned.experiments(FOLDER))


@pytest.fixture
def plugins(monkeypatch):
    monkeypatch.setitem(SPACES, "two-queues", pinned.TwoQueues)
    monkeypatch.setitem(SAMPLERS, "diagonal", pinned.Diagonal)


def copy_of(name, tmp_path):
    return shutil.copytree(FOLDER / name, tmp_path / name)


def assert_same(found, path, order):
    expected = pd.read_parquet(path)
    found, expected = (table[expected.columns].sort_values(order).reset_index(drop=True) for table in (found, expected))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-12, check_dtype=False)


def assert_opens(name, directory):
    run = search.open_run(directory)
    assert_same(run.evaluations(), FOLDER / name / "evaluations", ["search", "seed", "trial"])
    assert_same(run.baselines(), FOLDER / name / "baselines.parquet", "baseline")
    assert_same(run.validation(), FOLDER / name / "validation.parquet", ["policy", "check", "level", "block"])
    stored = json.loads((FOLDER / name / "manifest.json").read_text())
    assert {key: run.manifest[key] for key in stored} == stored
    assert pinned.answers(run) == EXPECTED[name]["stored"]


def assert_extends(name, directory):
    run = pinned.run(name, FOLDER, directory, pinned.EXTENDED)
    new = outcomes(run).query("trial >= @pinned.STORED")
    assert_same(new, FOLDER / f"{name}-extended-trials.parquet", ["search", "seed", "trial"])
    assert_same(run.validation(), FOLDER / f"{name}-extended-validation.parquet", ["policy", "check", "level", "block"])
    assert pinned.answers(run) == EXPECTED[name]["extended"]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole_without_its_authors_code(name, tmp_path):
    assert_opens(name, copy_of(name, tmp_path))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_extends(name, tmp_path, plugins, capsys):
    assert_extends(name, copy_of(name, tmp_path))
    assert "diverged" not in capsys.readouterr().err


def test_a_forecaster_gives_the_answers_it_gave():
    pytest.importorskip("xgboost")
    model = simcore.forecast.Forecaster.load(FOLDER / "forecaster.npz")
    assert pinned.forecasts(model) == pytest.approx(EXPECTED["forecaster"], rel=1e-5)
