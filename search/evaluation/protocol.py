"""The one way in which anything is evaluated: a policy in, as JSON text, and metrics out."""

import re
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

from simcore.inputs.errors import InputError

CRASHED = "crashed: "  # how the error of a crash begins

# Keys in a result's `groups`. The first two are followed by a number.
BLOCK, SIZE_CLASS = "block", "size class"
FIDELITY = ("fidelity", "")  # the table that sets recorded waits beside replayed ones
SETTLING = ("settling", "")  # the 95th percentile of completion times
EARLIER, LATER = ("period", "earlier"), ("period", "later")  # the jobs on either side of a split
Values: TypeAlias = tuple[float, ...]


class Result(NamedTuple):
    """The outcome of one evaluation. Its values are in the order of the evaluator's metrics."""

    values: Values | None  # None if the evaluation failed
    error: str | None = None
    seconds: float = 0.0
    groups: Mapping[Any, Any] | None = None  # the same metrics for groups of jobs, if the evaluator has any
    traceback: str | None = None  # only of a crash


class Evaluator(Protocol):
    """A pure function of a policy. It gives the same values on any worker, so work may safely be done twice."""

    def __call__(self, policy: str) -> Result:
        """Evaluate a policy. Raise only if the machine is at fault; a failure of this policy goes in the result."""


_NUMBER = re.compile(
    r"0x[0-9a-f]+|\b(?=[a-f-]*\d)[0-9a-f-]{8,}\b|[-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?|\b(?:nan|inf)\b"
)


def kind_of_error(error: str) -> str:
    """Replace the numbers and ids in an error by #, so that "job 7 is late" and "job 12 is late" are one kind."""
    return _NUMBER.sub("#", error)


def attempt(measure: Callable[[], Result]) -> Result:
    """Call `measure` and time it. An input error becomes a refusal of the policy, and any other error a crash."""
    began = time.perf_counter()
    try:
        result = measure()
    except InputError as refusal:
        result = Result(None, str(refusal))
    except (MemoryError, OSError):
        raise  # another machine, or a later try, may succeed, so this must not be stored
    except Exception as bug:
        result = Result(None, f"{CRASHED}{type(bug).__name__}: {bug}", traceback=traceback.format_exc())
    return result._replace(seconds=time.perf_counter() - began)
