"""A user's own policy: a Python function or class that is shown the queue at each event, and says what should run."""

import copy
import inspect
import threading
import traceback
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from types import GeneratorType
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from simcore.inputs.code import function_at, is_reference, reference
from simcore.inputs.errors import InputError
from simcore.model.settings import Policy
from simcore.workload.table import Workload

OWN = "own"

# Python runs one thread at a time anyway. Taking turns by whole replays keeps a policy's global variables, such as the
# state of `random`, from being shared by two replays at once.
ONE_REPLAY_AT_A_TIME = threading.RLock()


def _by_identity(thing: Any) -> Any:
    """Name an object so that no other has its name, even a lambda on the same line or a twin with other weights."""
    return reference(thing, str(id(thing)))


class OwnPolicy(Policy):
    """Run a Python function or class of your own."""

    policy: Literal["own"] = "own"
    function: Annotated[str, BeforeValidator(_by_identity)]
    """The function or class that decides which jobs run."""
    values: dict[str, Any] = Field(default_factory=dict)
    """The values of its parameters, by name."""
    oracle: bool = False
    """Whether the policy may read each job's true run time, which no real scheduler knows."""

    def to_dict(self) -> dict[str, Any]:
        return {"policy": self.policy, **self.model_dump(mode="json", exclude_defaults=True)}

    def in_words(self) -> list[str]:
        values = (f"{key} {f'{value:.4g}' if type(value) is float else value}" for key, value in self.values.items())
        settings = f", with {', '.join(values)}" if self.values else ""
        sentences = [f"Run your own policy {short_name(self.function)}{settings}."]
        return sentences + ["It is shown each job's true run time, which no real scheduler knows."] * self.oracle

    def check(self) -> None:
        """Raise an input error if the code cannot be imported, or cannot be called with these values."""
        code, name = function_at(self.function), short_name(self.function)
        if inspect.isclass(code) and not any("__call__" in vars(kind) for kind in code.__mro__):
            raise InputError(f"the class {name} needs a method __call__(self, view) that returns its decision")
        try:
            inspect.signature(code).bind(*[] if inspect.isclass(code) else ["view"], **self.values)
        except TypeError as error:
            form = f"{name}({', '.join([*['view'] * (not inspect.isclass(code)), *self.values])})"
            raise InputError(f"the policy cannot be called as {form}: {error}; check its parameters") from None


def short_name(text: str) -> str:
    """Return the name of the function or class to which a reference leads, without its file."""
    return text.rpartition(":")[2].partition("#")[0].rpartition("<locals>.")[2]


def as_own_policy(policy: Any) -> Any:
    """Convert a function, a class, or a reference such as `mine.py:policy` into a mapping. Leave other values alone."""
    refuse_subclass(policy)
    is_code = is_reference(policy) if isinstance(policy, str) else callable(policy)
    return {"policy": OWN, "function": policy} if is_code else policy


def refuse_subclass(policy: Any) -> None:
    """Raise an input error for a user's subclass of a built-in policy, whose methods no kernel would ever call."""
    kind = policy if inspect.isclass(policy) else type(policy)
    if not issubclass(kind, Policy):
        return
    parent = next(one for one in kind.__mro__ if one.__module__.startswith("simcore."))
    if parent not in (kind, Policy) or (parent is Policy and callable(policy)):
        raise InputError(
            f"{kind.__name__} is a subclass of {parent.__name__}, which only holds settings, so its code would never "
            f"run. To change settings, give them to {parent.__name__} itself. To change how jobs are chosen, write a "
            "function of the queue, such as `def policy(view)`"
        )
    if kind is policy:
        raise InputError(f"{kind.__name__} is a class of settings; give an instance of it, as in {kind.__name__}()")


class Scheduler:
    """A user's policy during one replay. It begins in a fresh state, and its errors say where and when they arose."""

    def __init__(self, policy: OwnPolicy) -> None:
        self.name, code = short_name(policy.function), function_at(policy.function)
        self._code, self._values = self._copied((code, policy.values), {})
        if inspect.isclass(code):
            try:
                self._code, self._values = code(**self._values), {}
            except (Exception, SystemExit) as error:
                raise self._failure(error, "as it was made") from error

    def decide(self, view: Any) -> Any:
        try:
            decision = self._code(view, **self._values) if self._values else self._code(view)
            return list(decision) if type(decision) is GeneratorType else decision
        except (Exception, SystemExit) as error:
            raise self._failure(error, f"at time {view.now:.10g}") from error

    def fork(self, stand_ins: Mapping[int, Any]) -> "Scheduler":
        """Copy the policy for a playout. `stand_ins` has the playout's own jobs, by the `id()` of the real ones."""
        twin = copy.copy(self)
        twin._code, twin._values = self._copied((self._code, self._values), dict(stand_ins))
        return twin

    def _copied(self, state: Any, memo: dict[int, Any]) -> tuple[Any, dict[str, Any]]:
        try:
            return copy.deepcopy(state, memo)
        except Exception as error:
            raise InputError(
                f"the policy {self.name} cannot be copied ({error}), which each replay and each prediction needs; "
                "keep files, locks and the like outside it"
            ) from error

    def _failure(self, error: BaseException, when: str) -> InputError:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        own = [frame for frame in frames if frame.filename == frames[0].filename]
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        return InputError(f"the policy {self.name} failed {when}{place}: {type(error).__name__}: {error}")


def hidden(name: str) -> AttributeError:
    return AttributeError(
        f"a job's {name} is hidden, since a real scheduler does not know it; go by requested_time, or give the policy "
        "oracle: true"
    )


def distinct_ids(workload: Workload) -> list[Any]:
    """List the jobs' ids. Where the log uses one again, the later jobs get `ID#2`, `ID#3` and so on."""
    ids = workload["job_id"].tolist()
    if len(set(ids)) < len(ids):
        uses = Counter[Any]()
        for position, job_id in enumerate(ids):
            uses[job_id] += 1
            ids[position] = job_id if uses[job_id] == 1 else f"{job_id}#{uses[job_id]}"
    return ids


def texts_of(workload: Workload, column: str) -> list[str | None]:
    """List each job's value in a text column such as `user`, with None where the log has none."""
    labels = [*workload.labels.get(column, ()), None]
    return [labels[code] for code in workload.codes(column).tolist()]


def refuse_settings(keys: list[str], reason: str) -> None:
    """Raise an input error if the cluster has settings, named by `keys`, that a user's policy would escape."""
    if keys:
        raise InputError(
            f"{reason}; remove {', '.join(keys)} from the cluster, so that all policies are compared fairly"
        )
