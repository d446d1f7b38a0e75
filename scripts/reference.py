"""Write the reference pages for the commands and the YAML keys from their declarations. `make reference` runs this.

A key's description is the docstring under its field. The docstrings are read from the source here, since pydantic's
`use_attribute_docstrings` would parse that source every time that schedfront starts.
"""

import ast
import inspect
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from search.cli import app
from search.experiment.model import Experiment
from search.samplers.registry import BUILT_IN_SAMPLERS, SAMPLERS, sampler_named
from search.spaces.registry import BUILT_IN_SPACES, SPACES
from simcore.inputs.models import Model, Seconds
from simcore.metrics.measures import Quantity
from simcore.model.family import Family
from simcore.model.registry import all_families
from simcore.site.settings.parameters import SCHEDULER, SETTINGS, SWITCHES
from simcore.site.settings.policy import SECTIONS, SitePolicy

FOLDER = Path(__file__).parents[1] / "docs/reference"
_HEADER = "<!-- `make reference` writes this page from the source. Change the source, not the page. -->"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _as_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _required(text: str | None, owner: str) -> str:
    """Return a description on one line, or raise a ValueError if `owner` has none."""
    if not text:
        raise ValueError(f"{owner} has no description; write one in the source")
    return _one_line(text)


def _summary(described: type) -> str:
    return _required(described.__doc__, described.__name__)


# The commands.

_COMMANDS_INTRODUCTION = """\
This page lists every command of `schedfront`, as `schedfront COMMAND --help` does. Arguments in capitals are yours to
fill in, and those in brackets are optional. A mistake in the input makes a command exit with status 2.

The package also installs `schedfront-on-slurm`, which takes the arguments of `run` and
[runs a search in a Slurm allocation](../cluster.md#in-a-slurm-allocation)."""
_EVERYWHERE = ("--verbose",)
_READING = (
    *("--curves", "--limit", "--format", "--column", "--decimal"),
    *("--unit", "--partition", "--timezone", "--cluster-name"),
)


def _commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix}{word} ")
        else:
            yield prefix + word, command


def _is_option(parameter: Any) -> bool:
    return parameter.opts[0].startswith("-")


def _parameter_row(parameter: Any, command: str) -> list[str]:
    meaning = _required(parameter.help, f"{parameter.opts[0]} of {command}")
    if not _is_option(parameter):
        return [f"`{_placeholder(parameter)}`", meaning]
    names = _as_code([*parameter.opts, *parameter.secondary_opts])
    if parameter.is_flag:
        return [names, meaning]
    first, *others = _placeholder(parameter).split("|")
    form = f"`{parameter.opts[0]} {first}`" + "".join(f" or `{choice}`" for choice in others)
    if parameter.required:
        meaning += " Required."
    elif parameter.default is not None and parameter.show_default and "by default" not in meaning:
        meaning += f" Default: `{parameter.default}`."
    return [form, re.sub(r"\[default: (.*)\]", r"Default: `\1`.", meaning)]


def _placeholder(parameter: Any) -> str:
    return parameter.metavar or parameter.name.upper()


def _command_section(name: str, command: Any) -> Iterator[str]:
    description, _, example = _required(command.help, name).partition(" Example: ")
    reads_a_log = set(_READING) <= {parameter.opts[0] for parameter in command.params}
    shared = (*_EVERYWHERE, *(_READING if reads_a_log else ()))
    arguments = [parameter for parameter in command.params if not _is_option(parameter)]
    usage = [_placeholder(one) for one in arguments]
    yield f"## {name}"
    yield f"`{' '.join(['schedfront', name, '[OPTIONS]', *usage])}`"
    yield description
    yield f"```sh\n{example}\n```"
    if rows := [_parameter_row(one, name) for one in command.params if one.opts[0] not in shared]:
        yield _table(["Argument or option", "Meaning"], rows)
    if reads_a_log:
        yield "It also takes the [options for reading a log](#shared-options)."


def _commands_page() -> Iterator[str]:
    commands = dict(_commands(typer.main.get_command(app)))
    yield from ("# Commands", _COMMANDS_INTRODUCTION)
    for name, command in commands.items():
        yield from _command_section(name, command)
    options = {parameter.opts[0]: parameter for parameter in commands["inspect"].params}
    yield "## Shared options"
    for lead, flags in (
        ("Every command takes:", _EVERYWHERE),
        ("These say how [a log](../logs.md) is read:", _READING),
    ):
        yield lead
        yield _table(["Option", "Meaning"], (_parameter_row(options[flag], "inspect") for flag in flags))


# The YAML keys.

_KEYS_INTRODUCTION = """\
This page lists the keys of an [experiment file](../experiments.md), and then the cluster, policies, metrics and search
spaces of each family of simulator. The samplers come last.

- A *duration* is a number of seconds, or text such as `90m`, `4h`, `7d` or `1-12:00:00`.
- *Code* is [the name of your own function or class](../own.md), as in `mine.py:model`.
- An empty default means that the key is optional. Its meaning says what is done without it.
- [Limits](../limits.md) has the upper bounds that are too large to matter in ordinary use."""
_POLICIES_INTRODUCTION = "A policy is a name, or a mapping that has the name under `policy` and any of the keys below."
_METRICS_INTRODUCTION = "A metric with many values needs a measure: `.avg`, `.max`, `.sum` or a percentile (`.p99`)."
_SAMPLERS_INTRODUCTION = """\
A sampler proposes policies in batches, and asks for further batches before the first has its results. The last column
is how many evaluations it keeps in flight, unless the experiment sets `parallelism`."""
_NOUNS = {str: "text", int: "integer{s}", float: "number{s}", bool: "true or false", Any: "value{s}"}
_UNITS = {"s": "seconds", "%": "percent", "W": "watts"}
_TITLES = {"gpu": "GPU"}
_LARGEST_SHOWN = 100_000
_AS_DURATION = get_args(Seconds)[1]  # the validator that marks a number as a duration
_LIMITS = ("borrowingLimit", "lendingLimit")
# Keys whose validators accept more than their annotations say.
_WRITTEN_TYPES = {
    "Experiment.budget": "integer, or `auto`",
    "Experiment.baselines": "list or mapping",
    "Experiment.cluster": "mapping, or a path",
    "Experiment.own_metrics": "mapping of names to code",
    "Search.sampler": "text or code",
    "EvaluatorSpec.command": "text, or a list of words",
    "BatchCluster.nodes": "integer, or `from_log`",
    **{f"{model}.{key}": "integer, text or mapping" for model in ("QueueChange", "CohortChange") for key in _LIMITS},
    "BatchCluster.downtime": "list of pairs",
    "Experiment.priority_rule": "code",
    **{f"{model}.function": "code" for model in ("EvaluatorSpec", "PolicySpec", "OwnPolicy", "OwnRule")},
}


@cache
def _field_docstrings(module: str) -> dict[tuple[str, str], str]:
    """Map each (class, field) of a module to the docstring under the field."""
    found = {}
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    for node in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        for field, after in pairwise(node.body):
            match field, after:
                case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[node.name, key] = text
    return found


def description_of(model: type[Model], key: str) -> str:
    """Return the docstring of a model's field, from the model or the nearest base that declares the field."""
    owner = next(base for base in model.__mro__ if key in inspect.get_annotations(base))
    return _required(_field_docstrings(owner.__module__).get((owner.__name__, key)), f"{owner.__name__}.{key}")


def _flattened(metadata: Iterable[Any]) -> list[Any]:
    return [part for one in metadata for part in (one.metadata if isinstance(one, FieldInfo) else [one])]


def _range_in_words(metadata: Sequence[Any]) -> str:
    bounds = {name: getattr(one, name) for one in metadata for name in ("ge", "gt", "le", "lt") if hasattr(one, name)}
    if "ge" in bounds and "gt" in bounds:
        del bounds["ge" if bounds["gt"] >= bounds["ge"] else "gt"]
    shown = {name: f"{value:,g}" for name, value in bounds.items() if abs(value) <= _LARGEST_SHOWN}
    if "ge" in shown and "le" in shown:
        return f" from {shown['ge']} to {shown['le']}"
    signs = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
    return " and".join(f" {sign} {shown[name]}" for name, sign in signs.items() if name in shown)


def _default_in_words(field: FieldInfo, is_duration: bool) -> str:
    if field.is_required():
        return "Required"
    if field.default_factory or field.default in (None, ()) or isinstance(field.default, Model):
        return ""
    value = field.default
    if is_duration and value and value % 86400 == 0:
        return f"`{value / 86400:g}d`"
    if isinstance(value, float):
        return f"`{value:g}`"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


class _KeyTables:
    """Writes tables of keys. A model within another is linked to, and gets one section however often it is used."""

    def __init__(self) -> None:
        self._titles: dict[type[Model], str] = {}
        self._unwritten: list[type[Model]] = []

    def row(self, model: type[Model], key: str) -> tuple[str, ...]:
        field = model.model_fields[key]
        written = _WRITTEN_TYPES.get(f"{model.__name__}.{key}")
        kind = written or self._type_in_words(field.annotation, field.metadata, key)
        return f"`{key}`", kind, _default_in_words(field, kind.startswith("duration")), description_of(model, key)

    def table(self, rows: Iterable[Sequence[str]]) -> str:
        return _table(["Key", "Type", "Default", "Meaning"], rows)

    def of_model(self, model: type[Model]) -> Iterator[str]:
        yield _summary(model)
        yield self.table(self.row(model, key) for key in model.model_fields)

    def inner_sections(self) -> Iterator[str]:
        """Write a section for each model that has been linked to, and has none yet."""
        while self._unwritten:
            model = self._unwritten.pop(0)
            yield f"### {self._titles[model]}"
            yield from self.of_model(model)

    def _link(self, model: type[Model], key: str) -> str:
        if model not in self._titles:
            if (title := f"Keys under {key}") in self._titles.values():
                raise ValueError(f"two sections would be called {title!r}")
            self._titles[model] = title
            self._unwritten.append(model)
        return f"[these keys](#{self._titles[model].lower().replace(' ', '-')})"

    def _type_in_words(self, annotation: Any, metadata: Sequence[Any], key: str, plural: bool = False) -> str:
        origin, parts = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            return self._type_in_words(parts[0], [*_flattened(parts[1:]), *metadata], key, plural)
        if origin in (Union, UnionType):
            options = (self._type_in_words(part, metadata, key, plural) for part in parts if part is not NoneType)
            return ", or ".join(options)
        if origin is Literal:
            return _as_code(parts)
        if origin is tuple:
            kind = "list" if parts[-1] is Ellipsis else "pair"
            return f"{kind}{'s' * plural} of {self._type_in_words(parts[0], (), key, plural=True)}"
        if origin is dict and parts[1] in (Any, None):
            return f"mapping{'s' * plural}"
        if origin is dict:
            return f"mapping to {self._type_in_words(parts[1], (), key, plural=True)}"
        if inspect.isclass(annotation) and issubclass(annotation, Model):
            return self._link(annotation, key)
        if _AS_DURATION in metadata:
            return f"duration{'s' * plural}"
        return _NOUNS[annotation].format(s="s" * plural) + _range_in_words(metadata)


def _policy_tables(family: Family, tables: _KeyTables) -> Iterator[str]:
    """List a family's policies, and then their keys. A key that several policies share is listed once."""
    rows = [[f"`{name}`", _summary(policy)] for name, policy in family.policies.items()]
    for name, policy in family.baselines.items():
        if name not in family.policies:
            settings = ", ".join(f"{key}: {value}" for key, value in policy.items())
            rows.append([f"`{name}`", f"Short for `{{{settings}}}`."])
    yield _table(["Policy", "What it does"], rows)
    yield f"The default baselines are: {_as_code(family.baselines)}."
    owners: dict[tuple[str, ...], list[str]] = {}
    for name, model in family.policies.items():
        for key in model.model_fields:
            if key != "policy":
                owners.setdefault(tables.row(model, key), []).append(name)
    for names in dict.fromkeys(map(tuple, owners.values())):
        yield f"**Keys of {_as_code(names)}**"
        yield tables.table(row for row, own in owners.items() if tuple(own) == names)
    if SitePolicy in family.policies.values():
        yield from _slurm_keys()


def _slurm_keys() -> Iterator[str]:
    yield "The `site` policy also takes these keys, which mean what they do in `slurm.conf` and `sacctmgr`."
    places: Mapping[str, Iterable[str]] = {
        "At the top": SETTINGS,
        "Under `SchedulerParameters`": (*SCHEDULER, *SWITCHES),
        **{f"Under `{section}`, for each name": keys for section, keys in SECTIONS.items()},
    }
    yield _table(["Where", "Keys"], ([place, _as_code(keys)] for place, keys in places.items()))


def _metric_row(name: str, quantity: Quantity) -> list[str]:
    meaning = _required(quantity.about, f"the metric {name}") + "."
    if quantity.columns:
        meaning += f" The log must have {_as_code(quantity.columns)}."
    if quantity.resources:
        meaning += f" The cluster must have {_as_code(quantity.resources)}."
    values, better = "one" if quantity.whole_run else "many", "more" if quantity.more_is_better else "less"
    return [f"`{name}`", values, _UNITS.get(quantity.unit, quantity.unit), better, meaning]


def _family_sections(family: Family, tables: _KeyTables) -> Iterator[str]:
    title = _TITLES.get(family.name, family.name.capitalize())
    yield f"## {title} cluster"
    yield from tables.of_model(family.cluster)
    yield from tables.inner_sections()
    yield from (f"## {title} policies", _POLICIES_INTRODUCTION)
    yield from _policy_tables(family, tables)
    yield from tables.inner_sections()
    yield from (f"## {title} metrics", _METRICS_INTRODUCTION)
    rows = (_metric_row(name, quantity) for name, quantity in family.quantities.items())
    yield _table(["Metric", "Values", "Unit", "Better", "Meaning"], rows)
    yield from (f"## {title} spaces", "A search uses the first space unless it names another.")
    spaces = {name: space for name, space in SPACES.items() if name in BUILT_IN_SPACES and space.family == family.name}
    yield _table(["Space", "What it searches"], ([f"`{name}`", _summary(space)] for name, space in spaces.items()))


def _keys_page() -> Iterator[str]:
    tables = _KeyTables()
    yield from ("# YAML keys", _KEYS_INTRODUCTION, "## Experiment")
    yield from tables.of_model(Experiment)
    yield from tables.inner_sections()
    for family in all_families().values():
        yield from _family_sections(family, tables)
    yield from ("## Samplers", _SAMPLERS_INTRODUCTION)
    samplers = {name: sampler_named(name) for name in SAMPLERS if name in BUILT_IN_SAMPLERS}
    rows = (
        [f"`{name}`", _summary(sampler), str(sampler.batch_size), f"{sampler.batch_size * (sampler.ahead + 1):,}"]
        for name, sampler in samplers.items()
    )
    yield _table(["Sampler", "Method", "Batch", "In flight"], rows)


def pages() -> dict[str, str]:
    """Return the text of each generated page, by its file name."""
    parts = {"commands.md": _commands_page(), "keys.md": _keys_page()}
    return {name: "\n\n".join([_HEADER, *paragraphs]) + "\n" for name, paragraphs in parts.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
