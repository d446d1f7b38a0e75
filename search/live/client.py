"""Talking to a controller."""

import base64
import getpass
import os
import pickle
import secrets
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from search.errors import RunError
from search.live.requests import NAMESPACE, answer
from search.plain import plain
from simcore.inputs.errors import InputError, shown

_NOT_INHERITED = ("SCHEDFRONT_TRIAL",)  # from a job that submits another


class Client:
    """The jobs of one controller. Times are epoch seconds.

    Args:
        state: The folder that `serve` was given.
        address: That of its Ray, for a client on another node or of another user.

    Example:
        >>> from search.live import Client
        >>> client = Client("state")
    """

    def __init__(self, state: str | os.PathLike[str], address: str | None = None) -> None:
        self._state, self._address = Path(state), address

    def submit(
        self,
        job: Sequence[str | os.PathLike[str]] | Callable[[], object],
        size: float | str,
        *,
        max_gpus: int | None = None,
        trials: int | None = None,
        speedup: Sequence[float] = (),
        name: str | None = None,
    ) -> dict[str, Any]:
        """Queue a job, to run in this folder and environment. Gives its `job_id`, `submit` and `predicted_end`.

        Args:
            job: A program and its arguments, or a function that takes none.
            size: How long all of it takes on one GPU: seconds, or text such as `2h`.
            max_gpus: The most that it can use; by default 1, or as many as `trials` or `speedup` imply.
            trials: Run so many copies, on one GPU each. Without it the job is elastic.
            speedup: On 1, 2, ... GPUs, and constant past the last. Without it, linear.
            name: To know it by.

        Example:
            >>> import sys
            >>> client.submit([sys.executable, "-c", "print('hello')"], "2s")["job_id"] > 0
            True
        """
        function = _pickled(job) if callable(job) else None
        command = [sys.executable, "-P", str(Path(__file__).with_name("function.py"))] if function else _checked(job)
        environment = {key: value for key, value in os.environ.items() if key not in _NOT_INHERITED}
        name = name or (getattr(job, "__name__", "function") if function else " ".join(command))
        return self._ask(
            "submit",
            shape=_shape(size, max_gpus, trials, speedup),
            launch={"command": command, "folder": str(Path.cwd()), "environment": environment},
            function=function,
            name=os.fsencode(name)[:200].decode(errors="replace"),
            user=getpass.getuser(),
            token=secrets.token_hex(16),
        )

    def quote(
        self,
        size: float | str,
        *,
        max_gpus: int | None = None,
        trials: int | None = None,
        speedup: Sequence[float] = (),
    ) -> dict[str, Any]:
        """The `submit` and `predicted_end` that a job would be given now.

        Args:
            size: As for `submit`.
            max_gpus: Likewise.
            trials: Likewise.
            speedup: Likewise.

        Example:
            >>> quote = client.quote("2h", max_gpus=2)
            >>> quote["predicted_end"] > quote["submit"] + 3500
            True
        """
        return self._ask("quote", shape=_shape(size, max_gpus, trials, speedup))

    def jobs(self) -> list[dict[str, Any]]:
        """Every job, as `schedfront jobs --json` gives it. It needs no controller.

        Example:
            >>> waiting = [job for job in client.jobs() if job["state"] == "waiting"]
        """
        return self._ask("jobs")["jobs"]

    def output(self, job_id: int, trial: int | None = None) -> str:
        """What a job has printed so far. It needs no controller.

        Args:
            job_id: As `submit` gave it.
            trial: Only this one, counting from 0.

        Example:
            >>> text = client.output(client.submit(["true"], 1)["job_id"])
        """
        return self._ask("output", job_id=_number(job_id), trial=trial)

    def cancel(self, job_id: int) -> None:
        """End a job. If it is running it is asked to stop, and killed after the grace period.

        Args:
            job_id: As `submit` gave it.

        Example:
            >>> client.cancel(client.submit(["sleep", "60"], "1m")["job_id"])
        """
        self._ask("cancel", job_id=_number(job_id))

    def load(self, policy: Any) -> None:
        """Put another policy in force, for the jobs present too.

        Args:
            policy: A name, a mapping or a typed policy.

        Example:
            >>> client.load({"policy": "wfq", "thresholds": [3600], "weights": [4, 1]})
        """
        self._ask("load", policy=policy.to_dict() if hasattr(policy, "to_dict") else policy)

    def stop(self) -> None:
        """Have the jobs checkpoint and the controller end. They resume under the next.

        Example:
            >>> client.stop()
        """
        self._ask("stop")
        if self._address is None:
            self._ask("await")

    def _ask(self, verb: str, **arguments: Any) -> Any:
        request = {"verb": verb, **plain(arguments)}
        if self._address is None:
            return answer(self._state, request)
        from search.execution.ray_session import ray_session

        state = self._state.resolve()
        with ray_session(self._address, 0) as ray:
            try:
                reply = ray.get(ray.get_actor(str(state), NAMESPACE).ask.remote(state, request))
            except (ValueError, ray.exceptions.RayError):
                raise RunError(f"no controller for {state} answers on the Ray at {self._address}") from None
        if isinstance(reply, list):
            raise reply[0]
        return reply


def _shape(size: Any, max_gpus: Any, trials: Any, speedup: Sequence[float]) -> dict[str, Any]:
    return {"size": size, "max_gpus": max_gpus, "trials": trials, "speedup": list(speedup)}


def _number(job_id: Any) -> int:
    if not (str(job_id).isdecimal() and int(job_id) < 2**63):
        raise InputError(f"there is no job {shown(job_id)}")
    return int(job_id)


def _checked(command: Any) -> list[str]:
    if isinstance(command, str | os.PathLike) or not command:
        raise InputError("give the job as a list of its program and arguments, such as ['python', 'train.py']")
    words = [os.fsdecode(word) if isinstance(word, bytes | os.PathLike) else str(word) for word in command]
    if any("\0" in word for word in words):
        raise InputError("an argument cannot hold a null character")
    if shutil.which(words[0]) is None:
        hint = "it cannot be run as a program" if Path(words[0]).exists() else "there is no such command"
        raise InputError(f"{shown(words[0])}: {hint}. No shell reads it, so give each argument apart")
    return words


def _pickled(function: Callable[[], object]) -> str:
    import cloudpickle

    try:
        return base64.b64encode(pickle.dumps((sys.path, cloudpickle.dumps(function)))).decode()
    except Exception as error:
        raise InputError(f"the function cannot be sent to another process ({error})") from error
