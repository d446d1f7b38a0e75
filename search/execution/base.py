"""What the search asks of whatever runs its evaluations."""

from typing import Any, NamedTuple, Protocol

from search.evaluation.protocol import Evaluator, Result


class Needs(NamedTuple):
    """Of each evaluation."""

    cpus: float = 1
    gpus: float = 0


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many chunks can run at once, as of now."""

    @property
    def slots(self) -> int:
        """How many chunks may be submitted and unfinished."""

    def submit(self, evaluator: Evaluator, policies: list[str], ticket: Any) -> None: ...

    def collect(self, timeout: float) -> list[tuple[Any, list[Result]]]:
        """The ticket and results of each finished chunk, waiting up to `timeout` for the first."""
