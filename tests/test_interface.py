"""Everything that programs and files may rely on, against the list in `interface.txt`.

A name on that list must keep working for good. To offer a new one, add it there on purpose.
"""

import inspect
import re
import typing
from importlib import import_module

import pytest
import typer

import search
import simcore
from search.cli import app
from search.experiment.model import Experiment
from search.samplers.registry import SAMPLERS
from search.spaces.registry import SPACES
from search.store import files
from simcore.families import all_families, parse_cluster
from simcore.models import Model
from tests.support import ROOT

PACKAGES = ("simcore", "simcore.gpu", "simcore.batch", "simcore.placement", "simcore.forecast", "search")
# Of these classes only the members named are public. Of the others, all that have no underscore are.
MEMBERS = {
    "Workload": ("jobs", "dropped", "notices"),
    "Space": ("parameters", "policy", "decode"),
    "Range": (),
    "Choice": (),
}
CONSTRUCTED = ("Forecaster", "Range", "Choice", "Sampler")
CLUSTERS = {"gpu": {"gpus": 8}, "batch": {"nodes": 8, "power_cap_w": 1e6}, "placement": {"machines": 2}}


def arguments(function):
    """A keyword-only argument is marked with a star."""
    found = inspect.signature(function).parameters.values()
    return [f"{'*' * (one.kind == one.KEYWORD_ONLY)}{one.name}" for one in found if one.name != "self"]


def python_names():
    for package in map(import_module, PACKAGES):
        yield package.__name__, package.__all__
        for name in package.__all__:
            thing = getattr(package, name)
            if inspect.isfunction(thing) or name in CONSTRUCTED:
                yield f"{name}()", arguments(thing)
            if inspect.isclass(thing) and not issubclass(thing, Model | Exception):
                members = MEMBERS.get(name, [member for member in vars(thing) if not member.startswith("_")])
                yield name, members
                for member in members:
                    if inspect.isroutine(method := getattr(thing, member, None)) and callable(method):
                        yield f"{name}.{member}()", arguments(method)


def flags(command, name="schedfront"):
    for word, below in getattr(command, "commands", {}).items():
        yield from flags(below, f"{name} {word}")
    yield name, [flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")]


def keys(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, Model):
        yield f"keys of {annotation.__name__}", list(annotation.model_fields)
        inside = [field.annotation for field in annotation.model_fields.values()]
    else:
        inside = typing.get_args(annotation)
    for part in inside:
        yield from keys(part)


def file_names():
    yield from keys(Experiment)
    yield "samplers", list(SAMPLERS)
    for family in all_families().values():
        yield f"{family.name} policies", list(family.policies)
        yield f"{family.name} metrics", list(family.quantities)
        for model in (family.cluster, *family.policies.values()):
            yield from keys(model)
    for name, space in SPACES.items():
        cluster = parse_cluster(CLUSTERS[space.family])
        workload = simcore.build_workload({"synthetic": "hpc", "limit": 20, "power": True}, cluster)
        yield f"space {name}", list(space(workload, cluster).parameters())
    for schema in (files.trial_schema, files.baseline_schema, files.validation_schema):
        yield f"columns of {schema.__name__.removesuffix('_schema')}", schema([]).names


def offered():
    found = [*python_names(), *flags(typer.main.get_command(app)), *file_names()]
    return {owner: list(names) for owner, names in found if names}


def test_what_is_offered_is_what_is_listed():
    lines = (ROOT / "tests/interface.txt").read_text().splitlines()
    assert offered() == {owner: names.split() for owner, names in (line.split(": ") for line in lines)}


@pytest.mark.parametrize("package", PACKAGES)
def test_the_manual_names_every_export(package):
    manual = (ROOT / "docs/python.md").read_text()
    assert [name for name in import_module(package).__all__ if not re.search(rf"`(\w+\.)?{name}\b", manual)] == []


def test_exports_can_be_discovered():
    assert set(search.__all__) <= set(dir(search))
    assert simcore.__getattr__("forecast").Forecaster
