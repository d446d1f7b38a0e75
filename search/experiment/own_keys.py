"""The keys by which an experiment names its user's own code, and its parameters."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import asdict
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from search.plain import policy_text
from search.spaces.base import Choice, Parameter, Range
from simcore.inputs.code import is_reference, reference
from simcore.inputs.errors import InputError, shown
from simcore.inputs.models import Model, Number, Positive, Seconds

Code = Annotated[str, BeforeValidator(lambda thing: reference(thing))]


def _words(command: Any) -> Any:
    return shlex.split(command) if isinstance(command, str) else command and [str(word) for word in command]


def as_evaluator(given: Any) -> Any:
    """As a mapping, however it was written."""
    if isinstance(given, Mapping | Model) or given is None:
        return given
    is_named = isinstance(given, str) and is_reference(given) and " " not in given.partition("/")[0]
    return {"function" if is_named or callable(given) else "command": given}


class EvaluatorSpec(Model):
    function: Code | None = None
    command: Annotated[tuple[str, ...], BeforeValidator(_words), Field(min_length=1)] | None = None
    folder: str = "."
    cpus: Annotated[Positive, Field(ge=0.01, le=4096)] = 1
    gpus: Annotated[Number, Field(ge=0, le=64)] = 0
    time_limit: Annotated[Seconds, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if (self.function is None) == (self.command is None):
            raise InputError("give either a function or a command")
        if any(amount > 1 and amount % 1 for amount in (self.cpus, self.gpus)):
            raise InputError("cpus and gpus are whole numbers, or shares of one")
        return self


def _as_parameter(given: Any) -> Any:
    if isinstance(given, Range):
        return asdict(given)
    if isinstance(given, Mapping | Model):
        return given
    if isinstance(given, list | tuple) and len(given) == 2 and all(type(end) in (int, float) for end in given):
        low, high = given
        raise InputError(
            f"may be a range or a choice; write {{low: {low}, high: {high}}} or {{choices: {list(given)}}}"
        )
    options = given.options if isinstance(given, Choice) else given if isinstance(given, list | tuple) else [given]
    return {"choices": json.loads(policy_text(list(options)))}


class ParameterSpec(Model):
    low: Number | None = None
    high: Number | None = None
    log: bool = False
    integer: bool = False
    choices: tuple[Any, ...] | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        self.parameter()
        return self

    def parameter(self) -> Parameter:
        if self.choices is not None and self.low is None and self.high is None:
            return Choice(self.choices)
        if self.choices is not None or self.low is None or self.high is None:
            raise InputError(f"give low and high, or choices; got {shown(self.model_dump(exclude_defaults=True))}")
        whole = Range(self.low, self.high, self.log, self.integer)
        return whole.narrowed([self.low, self.high]) if self.integer else whole


Parameters = dict[str, Annotated[ParameterSpec, BeforeValidator(_as_parameter)]]


def each_referenced(things: Any) -> Any:
    if not isinstance(things, Mapping):
        return things
    return {label: reference(thing, str(label)) for label, thing in things.items()}
