"""What a run is: its experiment, its workload, its model and the software that made it."""

import hashlib
import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from search.evaluation.periods import describe_periods
from search.experiment.model import Experiment
from search.experiment.plan import Plan
from search.experiment.plugins import own_proposals
from search.plain import plain, policy_text
from search.samplers.base import Sampler
from search.store.manifest import FORMAT_VERSION
from simcore.inputs.defaults import defaults_of
from simcore.model.family import Family
from simcore.workload.summary import summarise

_LIBRARIES = ("schedfront", "numpy", "scipy", "numba", "optuna", "pymoo", "moocore", "ray")


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}


def manifest_for(plan: Plan) -> dict[str, Any]:
    whole, samplers = plan.whole, {}
    for label in plan.experiment.searches:
        sampler = plan.sampler(label, 0)
        samplers[label] = {"method": sampler.describe(), "batch_size": sampler.batch_size, "ahead": sampler.ahead}
        if policies := proposals(plan, label, sampler):
            samplers[label]["own_code"] = hash_of(policies)
    manifest = {
        "format_version": FORMAT_VERSION,
        "experiment": plan.experiment.to_dict(),
        "model": {"family": whole.family.name, "revision": whole.family.revision},
        "workload": {"hash": whole.workload.fingerprint(), **summarise(whole.workload, whole.cluster.capacity)},
        "periods": describe_periods(whole, len(plan.scenario.workload)),
        "metrics": {name: asdict(metric) for name, metric in plan.metrics.items()},
        "current": plan.current,
        "samplers": samplers,
        "versions": library_versions(),
        "defaults": defaults_for(whole.family),
    }
    return plain(manifest)


def defaults_for(family: Family) -> dict[str, dict[str, Any]]:
    """What the keys that a stored experiment, cluster or policy leaves out stand for."""
    policies = {f"policy {name}": defaults_of(model) for name, model in family.policies.items()}
    return {"experiment": defaults_of(Experiment), "cluster": defaults_of(family.cluster), **policies}


def proposals(plan: Plan, label: str, sampler: Sampler) -> list[dict[str, Any]]:
    search = plan.experiment.searches[label]
    return own_proposals(str(search.space), search.sampler, sampler)


def hash_of(policies: list[dict[str, Any]]) -> str:
    return hashlib.sha256(policy_text(policies).encode()).hexdigest()[:16]
