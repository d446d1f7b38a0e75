"""The keys of an experiment file, including those that name a user's own code and parameters."""

import json
import shlex
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, TypeAdapter, model_validator

from search.plain import policy_text
from search.spaces.base import Choice, Parameter, Range, check_conditions
from simcore.inputs.code import is_reference, reference
from simcore.inputs.errors import InputError, KeyedError, shown
from simcore.inputs.limits import UNLIMITED
from simcore.inputs.models import Count, Model, Number, Positive, Seconds, Seed
from simcore.metrics.measures import JobClass
from simcore.model.own_policy import OWN, as_own_policy, short_name
from simcore.workload.spec import Load, WorkloadSpec

Code = Annotated[str, BeforeValidator(lambda thing: reference(thing))]


def _words(command: Any) -> Any:
    return shlex.split(command) if isinstance(command, str) else command and [str(word) for word in command]


def as_evaluator(given: Any) -> Any:
    """Convert an evaluator that was given as a function or a command into the mapping that it stands for."""
    if isinstance(given, Mapping | Model) or given is None:
        return given
    is_named = isinstance(given, str) and is_reference(given) and " " not in given.partition("/")[0]
    return {"function" if is_named or callable(given) else "command": given}


class EvaluatorSpec(Model):
    """Your own function or program, which is evaluated in place of a replay. Give `function` or `command`."""

    function: Code | None = None
    """A Python function that takes a mapping of parameter values and returns a mapping of metrics."""
    command: Annotated[tuple[str, ...], BeforeValidator(_words), Field(min_length=1)] | None = None
    """A program and its arguments. It reads the values as JSON on standard input, and prints its metrics as JSON."""
    folder: str = "."
    """The folder in which the evaluator runs, relative to the experiment file."""
    cpus: Annotated[Positive, Field(ge=0.01, le=4096)] = 1
    """The CPUs that one evaluation needs: a whole number, or a share of one."""
    gpus: Annotated[Number, Field(ge=0, le=64)] = 0
    """The GPUs that one evaluation needs: a whole number, or a share of one."""
    time_limit: Annotated[Seconds, Field(gt=0)] | None = None
    """How long one evaluation may take before its trial fails. Without it, a hang stalls the search."""
    noisy: bool | None = None
    """Whether the evaluator is random, and so is given a seed. By default this is true of a function that has an
    argument named `seed`, and false of a command."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if (self.function is None) == (self.command is None):
            raise InputError("give either a function or a command")
        if any(amount > 1 and amount % 1 for amount in (self.cpus, self.gpus)):
            raise InputError("cpus and gpus are whole numbers, or shares of one")
        return self


class PolicySpec(Model):
    """Your own scheduling policy, whose parameters are searched."""

    function: Code
    """The function or class that decides which jobs run."""
    oracle: bool = False
    """Whether the policy may read each job's true run time, which no real scheduler knows."""


def as_policy_spec(given: Any) -> Any:
    """Convert a policy that was given as code, or as a reference to it, into the mapping that it stands for."""
    if isinstance(given, str) and not is_reference(given):
        raise InputError(
            f"names your own code, as in mine.py:policy; got {shown(given)}. List a built-in policy under baselines"
        )
    return {"function": own["function"]} if (own := as_own_policy(given)) is not given else given


def _as_parameter(given: Any) -> Any:
    if isinstance(given, Range):
        return asdict(given)
    if isinstance(given, Mapping | Model):
        return given
    if type(given).__module__ == "optuna.distributions":
        is_whole = type(given).__name__ == "IntDistribution"
        return vars(given) | ({"integer": True, "step": given.step if given.step > 1 else None} if is_whole else {})
    if isinstance(given, Choice):
        return {"choices": given.options, "when": given.when}
    if isinstance(given, list | tuple) and len(given) == 2 and all(type(end) in (int, float) for end in given):
        low, high = given
        raise InputError(
            f"may be a range or a choice; write {{low: {low}, high: {high}}} or {{choices: {list(given)}}}"
        )
    return {"choices": given if isinstance(given, list | tuple) else [given]}


def _as_stored(values: Any) -> Any:
    """Return values as a user's code will get them, which is after they have been stored as JSON."""
    return json.loads(policy_text(values))


class ParameterSpec(Model):
    """One parameter of your own code. Give `low` and `high` for a range, or `choices`."""

    low: Number | None = None
    """The lower end of the range, which is included."""
    high: Number | None = None
    """The upper end of the range, which is included."""
    log: bool = False
    """Whether the range is searched on a logarithmic scale."""
    integer: bool = False
    """Whether only whole numbers are tried."""
    step: Positive | None = None
    """The spacing of the values that are tried, starting from `low`."""
    choices: Annotated[tuple[Any, ...] | None, BeforeValidator(_as_stored)] = None
    """The values to choose from. Each may be a number, text, a list or a mapping."""
    when: Annotated[dict[str, Any] | None, BeforeValidator(_as_stored)] = None
    """Makes the parameter exist only where an earlier one has this value, or one in a list, as in `{optimizer:
    sgd}`."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        self.parameter()
        return self

    def parameter(self) -> Parameter:
        if self.choices is not None and self.low is None and self.high is None and self.step is None:
            return Choice(self.choices, self.when)
        if self.choices is not None or self.low is None or self.high is None:
            raise InputError(f"give low and high, or choices; got {shown(self.model_dump(exclude_defaults=True))}")
        whole = Range(self.low, self.high, self.log, self.integer, self.step, self.when)
        return whole.narrowed([self.low, self.high]) if self.integer else whole


Parameters = dict[str, Annotated[ParameterSpec, BeforeValidator(_as_parameter)]]


def each_referenced(things: Any) -> Any:
    if not isinstance(things, Mapping):
        return things
    return {label: reference(thing, str(label)) for label, thing in things.items()}


AUTO: Final = "auto"  # the budget of a search that stops by itself
USUAL_BUDGET = 512
MAX_BUDGET = 10_000_000
MAX_OBJECTIVES = 6
MAX_SEEDS = MAX_SEARCHES = MAX_BASELINES = MAX_PARAMETERS = MAX_STARTS = 1_000
MAX_WORKLOADS = 100
MAX_PARALLELISM = 16_384

_REQUIRED = "this key is required; add it"
OWN_CODE_OF_REPLAYS = ("policy", "priority_rule", "own_metrics")  # keys that name a user's code
_OF_REPLAYS = ("workload", "workloads", "cluster", "classes", "current", "validation", *OWN_CODE_OF_REPLAYS)


def _distinct(items: Any) -> Any:
    for item, count in Counter(items).items():
        if count > 1:
            raise InputError(f"{shown(item)} is listed twice; keep one")
    return items


def _budget(given: Any) -> Any:
    if isinstance(given, str) and given.strip().isalpha():
        if given.strip().lower() != AUTO:
            raise InputError(f"give a number of evaluations, or auto to stop when gains end; got {shown(given)}")
        return AUTO
    return TypeAdapter(Annotated[Count, Field(le=MAX_BUDGET)]).validate_python(given)


def most_evaluations(budget: int | str | None) -> int:
    """Return the most evaluations that one search and seed may have."""
    return budget if isinstance(budget, int) else USUAL_BUDGET


def labelled(baselines: Any) -> Any:
    """Convert a list of policy names into a mapping in which each name is its own label.

    A user's own policy is labelled with the name of its function or class.
    """
    if isinstance(baselines, list | tuple):
        if not all(isinstance(name, str) or callable(name) for name in baselines):
            raise InputError("a list holds policy names; for settings, map labels to policies: {mine: {policy: ...}}")
        return dict(zip(_distinct([short_name(reference(name)) for name in baselines]), baselines))
    return baselines


def is_own_policy(policy: Any) -> bool:
    return isinstance(policy, Mapping) and policy.get("policy") == OWN and "function" in policy


def _as_baselines(given: Any) -> Any:
    """Label the baselines, and give each policy of the user's own a reference that is the same at every launch."""
    if not isinstance(baselines := labelled(given), Mapping):
        return baselines
    policies = {label: as_own_policy(policy) for label, policy in baselines.items()}
    return {
        label: {**one, "function": reference(one["function"], f"baseline {label}")} if is_own_policy(one) else one
        for label, one in policies.items()
    }


Label = Annotated[str, Field(min_length=1, max_length=200)]
Word = Annotated[str, Field(pattern=r"^[\w-]{1,60}$")]
Metrics = Annotated[tuple[str, ...], AfterValidator(_distinct)]


class Search(Model):
    """One search: a space of policies, and the sampler that explores it."""

    space: str | None = None
    """The name of a space. The default is `own` or `rule` for your own code, `slurm-patch` if the experiment has
    `current`, and otherwise the family's first space."""
    sampler: Code = "auto"
    """The name of a sampler, or your own Optuna sampler or pymoo algorithm."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Narrows the space's parameters, by name. A single value pins a parameter, `[low, high]` sets the range of a
    number, and a list limits a choice."""


class Validation(Model):
    """How the search's results are tested on jobs that it did not see."""

    holdout: Annotated[Number, Field(ge=0, lt=1)] | None = None
    """The share of the jobs, taken from the end of the log, that is kept for the held-out test. The default is 0.3, or
    0 for a log of under 132 jobs."""
    loads: Annotated[tuple[Load, ...], AfterValidator(_distinct), Field(max_length=20)] = ()
    """Other loads at which the frontier is replayed after the search, as in `[0.8, 1.1]`."""


class Experiment(Model):
    """The top level of an experiment file. It needs `objectives`, and a workload or an `evaluator`."""

    name: Label | None = None
    """The title of the report, and the name of the default run directory. The default is the file's name."""
    workload: WorkloadSpec | None = None
    """The jobs to replay: a log or a generator, with any transforms."""
    cluster: dict[str, Any] | None = None
    """The cluster to replay on, or the path of a file that describes it, such as `calibrate` writes. It is required,
    unless the log is a collected folder or the experiment has an `evaluator`."""
    objectives: Annotated[Metrics, Field(min_length=1, max_length=MAX_OBJECTIVES)]
    """The metrics to optimise, as in `[wait.avg, wait.max]`."""
    constraints: tuple[str, ...] = ()
    """Limits that a policy must meet, as in `wait.p99 <= 12h`."""
    metrics: Metrics = ()
    """Further metrics to store with each evaluation, for `pick` and for your own analysis."""
    classes: dict[str, JobClass] = Field(default_factory=dict)
    """Named classes of jobs. A metric is narrowed to one by writing `METRIC@CLASS`."""
    baselines: Annotated[dict[Label, Any], BeforeValidator(_as_baselines), Field(max_length=MAX_BASELINES)] | None = (
        None
    )
    """The fixed policies to compare with: a list of names, or a mapping from labels to policies. Gains are measured
    against the first. The default is the family's own baselines."""
    current: str | None = None
    """The path of the `slurm.conf` that is in force, which becomes the first baseline. Leave it out for a collected
    folder, which has its own."""
    budget: Annotated[int | Literal["auto"], PlainValidator(_budget)] | None = None
    """The number of evaluations for each search and seed, or `auto` to stop when the gains are within the noise. The
    default is `auto`, or 512 if there are several searches or an `evaluator`."""
    time_limit: Annotated[Seconds, Field(gt=0)] | None = None
    """About how long the whole run may take, including its held-out test and its report."""
    seeds: Annotated[tuple[Seed, ...], AfterValidator(_distinct), Field(min_length=1, max_length=MAX_SEEDS)] = (0,)
    """The random seeds. Each search runs once with each of them."""
    searches: Annotated[dict[Label, Search], Field(min_length=1, max_length=MAX_SEARCHES)] = Field(
        default_factory=lambda: {"default": Search()}
    )
    """The searches to run, by label. The default is one search, named `default`."""
    validation: Validation = Field(default_factory=Validation)
    """How the results are tested on jobs that the search did not see."""
    max_events: Annotated[Count, Field(le=UNLIMITED)] = 2_000_000_000
    """The most simulated events that one evaluation may take, including those of its predictions. A policy that needs
    more is stored as failed."""
    workloads: Annotated[dict[Word, WorkloadSpec], Field(min_length=1, max_length=MAX_WORKLOADS)] | None = None
    """Several workloads by label, in place of `workload`. Each policy is replayed on all of them."""
    across: Literal["worst", "mean"] | None = None
    """How a metric's values on several `workloads` are combined into one. It is required with `workloads`."""
    evaluator: Annotated[EvaluatorSpec, BeforeValidator(as_evaluator)] | None = None
    """Your own function or program, to search in place of a replay. The short form is its name or its command line."""
    policy: Annotated[PolicySpec, BeforeValidator(as_policy_spec)] | None = None
    """Your own scheduling policy to search. The short form is its name, as in `mine.py:policy`."""
    priority_rule: Code | None = None
    """Your own function that gives each waiting job of a batch cluster its priority."""
    own_metrics: Annotated[dict[Word, str], BeforeValidator(each_referenced)] | None = None
    """Your own metrics, by name. Each is a function of the table of replayed jobs, as in `mine.py:metric`."""
    parameters: Annotated[Parameters, Field(min_length=1, max_length=MAX_PARAMETERS)] | None = None
    """The parameters of your `evaluator`, `policy` or `priority_rule`, by name. A list stands for `choices`, and a
    single value pins the parameter."""
    maximize: Metrics | None = None
    """The names of your own metrics for which more is better. Your other metrics are minimised."""
    start: Annotated[tuple[dict[str, Any], ...], Field(max_length=MAX_STARTS)] | None = None
    """Points that every search tries first. Each maps the space's parameters to values, and a parameter that is left
    out is put in the middle of its range."""
    parallelism: Annotated[Count, Field(le=MAX_PARALLELISM)] | None = None
    """How many evaluations one search and seed keeps in flight at once. Each sampler has its own default."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.evaluator:
            for key in _OF_REPLAYS:
                if getattr(self, key) != type(self).model_fields[key].get_default(call_default_factory=True):
                    raise KeyedError((key,), "is for a replay of a log, and has no effect with an evaluator; remove it")
            if self.budget == AUTO:
                raise KeyedError(("budget",), "auto needs a log, whose noise it measures; give a number")
        elif self.workload and self.workloads:
            raise KeyedError(("workloads",), "stands in place of workload; keep one of them")
        elif not (self.workload or self.workloads) or self.cluster is None:
            raise KeyedError(("cluster" if self.workload or self.workloads else "workload",), _REQUIRED)
        if self.policy and self.priority_rule:
            raise KeyedError(("priority_rule",), "is for built-in policies, and yours orders its own queue; keep one")
        if not self.policy and bool(self.parameters) != bool(self.evaluator or self.priority_rule):
            idle = "are for an evaluator, policy or priority_rule; to narrow a built-in space, use a search's params"
            raise KeyedError(("parameters",), idle if self.parameters else _REQUIRED)
        check_conditions({name: spec.parameter() for name, spec in (self.parameters or {}).items()})
        if bool(self.across) != bool(self.workloads):
            problem = "needs workloads; remove it" if self.across else "say how the workloads count: worst or mean"
            raise KeyedError(("across",), problem)
        return self

    @property
    def stops_itself(self) -> bool:
        """Tell whether searches end when their gains do. By default, searches that are compared get equal budgets."""
        return self.budget == AUTO or (self.budget is None and not self.evaluator and len(self.searches) == 1)

    @property
    def most_evaluations(self) -> int:
        return most_evaluations(self.budget)

    @property
    def logs(self) -> dict[str, WorkloadSpec]:
        """Return the workloads by label. A lone `workload` has the label ""."""
        return self.workloads or ({"": self.workload} if self.workload else {})

    @property
    def own_code(self) -> dict[str, str]:
        """Return the reference to each of the user's functions that affects results, by its key in the experiment."""
        named: dict[str, Any] = {"evaluator": self.evaluator and self.evaluator.function}
        named |= {"priority_rule": self.priority_rule}
        named |= {"policy": self.policy and self.policy.function}
        policies = {} if self.evaluator else self.baselines or {}
        named |= {f"baselines.{label}": one["function"] for label, one in policies.items() if is_own_policy(one)}
        named |= {f"own_metrics.{name}": text for name, text in (self.own_metrics or {}).items()}
        return {key: text for key, text in named.items() if text}
