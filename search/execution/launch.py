"""Choosing and starting an executor."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from search.execution.base import Executor
from search.execution.ray_executor import RayExecutor
from search.execution.ray_session import ray_session
from search.execution.threads import ThreadExecutor
from simcore.inputs.errors import InputError
from simcore.inputs.models import Count, Model, Seconds
from simcore.kernel.cores import usable_cores

_MOST_LOCAL_WORKERS = 1024


class Launch(Model):
    executor: Literal["ray", "threads"] = "ray"
    address: Annotated[str, Field(min_length=1)] | None = None
    workers: Count | None = None
    wait: Seconds = 45.0

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.address is not None and self.executor == "threads":
            raise InputError("--address names a Ray cluster, so it cannot go with --executor threads; drop one")
        if self.address is None and (self.workers or 0) > _MOST_LOCAL_WORKERS:
            raise InputError(f"--workers may be at most {_MOST_LOCAL_WORKERS} on one machine")
        return self

    @contextmanager
    def start(self, warn: Callable[[str], None] = print) -> Iterator[Executor]:
        cores = usable_cores()
        if self.executor == "threads":
            with ThreadExecutor(self.workers or cores) as threads:
                yield threads
        else:
            with (
                ray_session(self.address, self.workers or cores) as ray,
                RayExecutor(ray, self.workers, self.wait, warn) as tasks,
            ):
                yield tasks
