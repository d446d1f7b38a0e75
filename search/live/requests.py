"""Answering a client on the controller's machine: from the state folder where that will do, or over its socket."""

import json
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

from search.errors import RunError
from search.live.folder import LOCK, database_of, piece_folder, socket_of
from simcore.inputs.database import opened
from simcore.inputs.errors import InputError

LONGEST_REQUEST = 2**26
NAMESPACE = "schedfront"  # in Ray, where a controller's door has the name of its state folder

_JOBS = """
WITH holding AS (SELECT job_id, sum(json_array_length(gpus)) AS held FROM runs WHERE ended IS NULL AND ? GROUP BY 1)
SELECT job_id, coalesce(outcome, iif(held, 'running', 'waiting')) AS state,
    iif(outcome IS NULL, coalesce(held, 0), 0) AS gpus, submit, start, end, predicted_end, expected_end, exit_code,
    notice, name, user, size, max_gpus, trials
FROM jobs LEFT JOIN holding USING (job_id) ORDER BY job_id
"""


class NoControllerError(RunError):
    """Nothing answered, or it ended before it did."""


def answer(state: Path, request: dict[str, Any]) -> Any:
    match request["verb"]:
        case "jobs":
            return _jobs(state)
        case "output":
            return _output(state, request["job_id"], request["trial"])
        case "submit":
            return _submit(state, request)
        case "await":
            from filelock import FileLock

            with FileLock(state / LOCK):
                return None
    return _ask(state, request)


def _ask(state: Path, request: dict[str, Any]) -> Any:
    line = json.dumps(request).encode() + b"\n"
    if len(line) > LONGEST_REQUEST:
        raise InputError("the job takes more than 48 MiB to describe, the limit; have it read its data from a file")
    try:
        with socket_of(state) as path, socket.socket(socket.AF_UNIX) as link:
            link.connect(str(path))
            link.sendall(line)
            with link.makefile("rb") as replies:
                reply = json.loads(replies.readline())
    except PermissionError:
        raise InputError(f"{state} is another user's; reach its controller with the --address of its Ray") from None
    except (OSError, ValueError):
        raise NoControllerError(
            f"no controller is running for {state} on this machine; start one with: schedfront serve {state}"
        ) from None
    if "refusal" in reply:
        raise InputError(reply["refusal"])
    return reply["answer"]


def _rows(state: Path, query: str, *values: Any) -> list[dict[str, Any]]:
    if not database_of(state).is_file():
        raise InputError(f"{state} is not a state folder; `schedfront serve` makes one")
    with opened(database_of(state)) as database:
        return [dict(row) for row in database.execute(query, values)]


def _submit(state: Path, request: dict[str, Any]) -> dict[str, Any]:
    try:
        return _ask(state, request)
    except NoControllerError as error:
        with suppress(InputError):  # it may have died between storing the job and saying so
            for row in _rows(state, "SELECT job_id, submit, predicted_end FROM jobs WHERE token = ?", request["token"]):
                return row
        raise NoControllerError(f"nothing was submitted: {error}") from None


def _jobs(state: Path) -> dict[str, Any]:
    is_served = False
    with suppress(NoControllerError):
        _ask(state, {"verb": "refresh"})
        is_served = True
    return {"jobs": _rows(state, _JOBS, is_served), "is_served": is_served}


def _output(state: Path, job_id: int, trial: int | None) -> str:
    found = _rows(state, "SELECT trials FROM jobs WHERE job_id = ?", job_id)
    if not found:
        raise InputError(f"there is no job {job_id}")
    trials, texts = found[0]["trials"], []
    if trial is not None and trial not in range(trials):
        raise InputError(f"job {job_id} has " + (f"trials 0 to {trials - 1}" if trials else "no trials"))
    for piece in range(trials or 1) if trial is None else [trial]:
        if (path := piece_folder(state, job_id, piece).output).exists():
            heading = f"== trial {piece} ==\n" if trials and trial is None else ""
            texts.append(heading + path.read_text(errors="replace"))
    return "".join(texts)
