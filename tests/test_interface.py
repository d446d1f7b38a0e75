"""Everything that programs and files may rely on, against the list in `interface.txt`.

A name that the docs show may be broken only with an upgrade step in CHANGELOG.md. To offer a new name, add it to the
list.
"""

import doctest
import inspect
import re
import shutil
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
from search.store import tables
from simcore.inputs.models import Model
from simcore.model.registry import all_families, parse_cluster
from simcore.site.settings.parameters import SCHEDULER, SETTINGS, SWITCHES
from simcore.site.settings.policy import SECTIONS
from tests.support import RECORDINGS, ROOT

PACKAGES = ("simcore", "simcore.gpu", "simcore.batch", "simcore.placement", "simcore.forecast", "search")
PACKAGES += ("search.live", "simcore.gym")
# Of these classes only the members named are public. Of the others, all that have no underscore are.
MEMBERS = {
    "Workload": ("jobs", "dropped", "notices"),
    "Space": ("parameters", "policy", "decode"),
    "SchedulingEnv": ("action_masks", "as_policy"),
    "Range": (),
    "Choice": (),
}
CONSTRUCTED = ("Forecaster", "Range", "Choice", "Sampler", "Client", "SchedulingEnv")
LISTED_AS = {"WorkloadSpec": "Recipe"}
SUBCLASSED = ("Space.parameters", "Space.policy", "Sampler.ask", "Sampler.tell", "Sampler.describe")
FOLDERS = {"site": str(RECORDINGS / "gpus-2"), "kueue": str(ROOT / "examples/kueue")}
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
    own = [flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")]
    if hasattr(command, "commands"):
        yield name, own
    else:
        yield "every command", own[-2:]
        yield name, own[:-2]


def keys(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, Model):
        yield f"keys of {LISTED_AS.get(annotation.__name__, annotation.__name__)}", list(annotation.model_fields)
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
    yield "Slurm's keys of a site policy", [*SETTINGS, *SECTIONS]
    for name, names in {**SECTIONS, "SchedulerParameters": (*SCHEDULER, *SWITCHES)}.items():
        yield f"Slurm's keys of {name}", list(names)
    for name, space in SPACES.items():
        cluster = parse_cluster(CLUSTERS.get(space.family, {"family": space.family}))
        generated = {"synthetic": "hpc", "limit": 20, "power": True}
        recipe = {"trace": FOLDERS[space.family]} if space.family in FOLDERS else generated
        workload = simcore.build_workload(recipe, cluster)
        if space.family == "gpu":  # its spaces have parameters for each kind of job, and for each team
            workload = simcore.build_workload({"synthetic": "gangs", "limit": 20}, cluster)
            workload = workload.with_columns(elastic=workload["job_id"] % 2 == 0)
        yield f"space {name}", list(space(workload, cluster).parameters())
    for name, layout in (("trial", tables.TRIALS), ("baseline", tables.BASELINES), ("validation", tables.VALIDATION)):
        yield f"columns of {name}", layout.schema([]).names


def offered():
    found = [*python_names(), *flags(typer.main.get_command(app)), *file_names()]
    assert len({tuple(names) for owner, names in found if owner == "every command"}) == 1
    return {owner: list(names) for owner, names in found if names}


def test_what_is_offered_is_what_is_listed():
    listed = {}
    for line in (ROOT / "tests/interface.txt").read_text().splitlines():
        owner, names = line.split(": ")
        listed.setdefault(owner, []).extend(names.split())

    def comparable(interface):
        """Only the order of arguments and columns matters."""
        return {
            owner: names if re.search(r"\(\)|^columns", owner) else sorted(names) for owner, names in interface.items()
        }

    assert comparable(offered()) == comparable(listed)


def callables():
    for package in map(import_module, PACKAGES):
        for name in package.__all__:
            thing = getattr(package, name)
            if inspect.isfunction(thing) or name in CONSTRUCTED:
                yield name, thing
            if inspect.isclass(thing) and not issubclass(thing, Model | Exception):
                for member in MEMBERS.get(name, [member for member in vars(thing) if not member.startswith("_")]):
                    if inspect.isroutine(method := getattr(thing, member, None)) and callable(method):
                        yield f"{name}.{member}", method


@pytest.mark.parametrize(("name", "function"), list(callables()), ids=dict(callables()))
def test_a_docstring_gives_the_parameters_and_an_example_that_runs(name, function, tmp_path, monkeypatch, registries):
    text = inspect.getdoc(function)
    assert re.findall(r"^    (\w+): ", text, re.MULTILINE) == [argument.lstrip("*") for argument in arguments(function)]
    if name.startswith(("Client.", "serve")):  # `search/live/test_serving.py` runs these, with a controller
        assert ">>>" in text
        return
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "tests/releases/1/slurm", "runs/mine")
    outcome = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, name, None, 0))
    assert (outcome.failed, outcome.attempted > 0) == (0, name not in SUBCLASSED)


@pytest.mark.parametrize("package", PACKAGES)
def test_the_manual_names_every_export(package):
    manual = (ROOT / "docs/reference/python.md").read_text()
    assert [name for name in import_module(package).__all__ if not re.search(rf"{package}\.{name}\b", manual)] == []


def test_exports_can_be_discovered():
    assert set(search.__all__) <= set(dir(search))
    assert simcore.__getattr__("forecast").Forecaster
