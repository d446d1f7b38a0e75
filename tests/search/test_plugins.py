import json

import numpy as np
import pytest

import search
import simcore
from search.spaces.registry import SPACES
from simcore.gpu import Wfq
from tests.support import run_on_threads, schedfront


class Arrays(search.Space):
    family = "gpu"

    def parameters(self):
        return {"border": search.Range(60, 1e5, log=True, integer=True), "weight": search.Choice([1, 9])}

    def policy(self, values):
        return {"policy": "wfq", "thresholds": np.array([values["border"]]), "weights": [np.int64(values["weight"]), 1]}


class Typed(Arrays):
    def policy(self, values):
        return Wfq(thresholds=[values["border"]], weights=[values["weight"], 1])


@pytest.mark.parametrize("space", [Arrays, Typed])
def test_a_run_of_ones_own_space_can_be_replayed_without_it(tmp_path, space):
    search.register("mine", space)
    try:
        run = run_on_threads(tmp_path, searches={"mine": {"space": "mine"}})
    finally:
        del SPACES["mine"]
    best = run.frontier().iloc[0]
    (replayed,) = json.loads(schedfront("simulate", tmp_path, "--policy", best["policy"], "--json").out)
    assert replayed["metrics"]["jct.avg"] == best["jct.avg"]


class Changed(Arrays):
    def policy(self, values):
        return super().policy(values) | {"min_efficiency": 0.5}


def test_a_run_notices_that_ones_own_space_has_changed(tmp_path, monkeypatch):
    monkeypatch.setitem(SPACES, "mine", Arrays)
    for budget in (8, 16):
        run_on_threads(tmp_path, searches={"s": {"space": "mine"}}, budget=budget)
    monkeypatch.setitem(SPACES, "mine", Changed)
    with pytest.raises(simcore.InputError, match="registered for s now proposes other policies"):
        run_on_threads(tmp_path, searches={"s": {"space": "mine"}}, budget=16)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: search.Range(2, 1), "low end comes first"),
        (lambda: search.Range(0, 1, log=True), "above 0"),
        (lambda: Arrays(None, None).decode([0.5]), "2 numbers from 0 to 1"),
        (
            lambda: type("Mine", (Arrays,), {"parameters": lambda _: {"x": (1, 2)}})(None, None),
            "must be a search.Range",
        ),
        (lambda: search.register("mine", type("Mine", (search.Sampler,), {"batch_size": 0})), "at least 1"),
        (lambda: search.Choice("ab"), "list of values"),
        (lambda: search.register("wfq", Arrays), "built in"),
        (lambda: search.register("mine", type("Mine", (Arrays,), {"family": "gpus"})), "one of gpu, batch"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(simcore.InputError, match=message):
        mistake()
