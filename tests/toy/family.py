"""A family from outside the product: one server, which takes the job with the least `runtime - aging * wait`."""

from typing import Literal

import numpy as np

import search
from simcore.inputs.errors import InputError
from simcore.inputs.models import Number, Positive
from simcore.metrics.measures import COMMON, Replay
from simcore.model.family import Family, by_name
from simcore.model.registry import Entry, register
from simcore.model.settings import Cluster, Policy


class Server(Cluster):
    speed: Positive = 1.0

    @property
    def capacity(self):
        return 1


class Aging(Policy):
    policy: Literal["aging"] = "aging"
    aging: Number = 0.0


class OneServer:
    def __init__(self, workload, cluster):
        self.workload, self.cluster = workload, cluster

    def check(self, policy):
        if policy.aging < 0:
            raise InputError("aging must not be negative")

    def signature(self, policy):
        return policy

    def replay(self, policy, playouts, max_events):
        submit, runtime = self.workload["submit"], self.workload["runtime"] / self.cluster.speed
        start, now = np.full(len(submit), np.nan), 0.0
        while np.isnan(start).any():
            now = max(now, submit[np.isnan(start)].min())
            job = np.where(np.isnan(start) & (submit <= now), runtime + policy.aging * submit, np.inf).argmin()
            start[job], now = now, now + runtime[job]
        return Replay(self.workload, self.cluster, start, start + runtime, {})


FAMILY = Family(
    name="toy",
    cluster=Server,
    policies=by_name(Aging),
    quantities=COMMON,
    simulator=OneServer,
    objectives=("wait.avg", "wait.max"),
    baselines={"arrival": {"policy": "aging", "aging": 1e9}},
    summary=("wait.avg", "wait.max"),
    size_column="runtime",
)


class AgingSpace(search.Space):
    family = "toy"

    def parameters(self):
        return {"aging": search.Range(0.001, 10, log=True)}

    def policy(self, values):
        return {"policy": "aging", **values}


def install():
    register(Entry("toy", __name__))
    search.register("aging", AgingSpace)
