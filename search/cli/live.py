"""The commands of the live scheduler."""

import logging
import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from search.cli import options as shared
from search.cli.output import note, print_json, print_table, say, write
from search.cli.wrappers import Noter
from search.meter import end_meter, metered
from simcore.inputs.errors import InputError, shown
from simcore.inputs.times import format_duration

# With --address, the folder may be one that only another user can read.
State = Annotated[Path, Argument(metavar="STATE", help="The controller's folder.", readable=False, show_default=False)]
JobId = Annotated[
    int,
    Argument(metavar="JOB", parser=shared.whole, help="The job's number, as `submit` printed it.", show_default=False),
]
Address = Annotated[
    str | None, Option(metavar="ADDR", help="The controller's Ray, from another machine or user: HOST:PORT, or 'auto'.")
]
Gpus = Annotated[int | None, Option(metavar="N", parser=shared.whole, help="Run on exactly N GPUs; 1 by default.")]
Time = Annotated[
    str | None, Option("--time", metavar="DURATION", help="How long the job should take on the GPUs of --gpus.")
]
Preemptible = Annotated[bool, Option("--preemptible", help="The job checkpoints, so a policy may stop and resume it.")]
Size = Annotated[str | None, Option(metavar="DURATION", help="Instead of --time: how long the job takes on one GPU.")]
MaxGpus = Annotated[
    int | None, Option(metavar="N", parser=shared.whole, help="The job checkpoints, and may be resized up to N GPUs.")
]
Team = Annotated[str | None, Option(metavar="NAME", help="The job's team, if the policy gives teams their own queues.")]
Trials = Annotated[int | None, Option(metavar="N", parser=shared.whole, help="Run N copies, on one GPU each.")]
Speedup = Annotated[
    str | None, Option(metavar="1,1.9,...", help="The job's speed-up on 1, 2, ... GPUs; linear by default.")
]


def _client(state: Path, address: str | None) -> Any:
    from search.live.client import Client

    return Client(state, address)


def _policy(spec: str) -> Any:
    from search.cli.inputs import read_policy
    from simcore.model.registry import family_of_policy, parse_policy

    chosen = read_policy(spec)
    with chosen.document.with_error_locations():
        return parse_policy(chosen.policy, family_of_policy(chosen.policy, "gpu")).to_dict()


def _speedup(text: str | None) -> list[float]:
    try:
        return [float(value) for value in text.split(",")] if text else []
    except ValueError:
        raise InputError(f"--speedup {shown(text)}: write numbers with commas between, as in 1,1.9,2.7") from None


def _when(moment: float | None) -> str:
    return "-" if moment is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def _between(within: list[float]) -> str:
    """Write a range of times, with the date of its end only if that is another day."""
    early, late = map(_when, within)
    return f"{early} to {late[11:] if late[:10] == early[:10] else late}"


def _promise(subject: str, reply: dict[str, Any], json: bool) -> None:
    if "notice" in reply:
        note(f"The job {reply['notice']}.")
    if json:
        print_json({key: value for key, value in reply.items() if key != "notice"})
    elif (end := reply["predicted_end"]) is None:
        say(f"{subject} at a time that cannot be told yet.")
    else:
        early, late, likely = (format_duration(at - reply["submit"]) for at in (*reply["predicted_range"], end))
        say(f"{subject} in {early} to {late}, most likely in about {likely}.")
        say(f"That is {_between(reply['predicted_range'])}. Such ranges aim to hold for 9 jobs in 10.")


def serve(
    state: State,
    policy: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="The policy to enforce; by default the last in force, or else fifo."),
    ] = None,
    gpus: Annotated[
        int | None,
        Option(metavar="N", parser=shared.whole, help="Schedule N GPUs, real or not; by default all that Ray has."),
    ] = None,
    address: shared.RayAddress = None,
    lease: Annotated[str, Option(metavar="DURATION", help="How long a queue keeps a GPU that rounding gave.")] = "10m",
    restart: Annotated[
        str | None, Option(metavar="DURATION", help="The cost of stopping and resuming; measured by default.")
    ] = None,
    grace: Annotated[
        str, Option(metavar="DURATION", help="How long a job has to checkpoint, from SIGTERM to SIGKILL.")
    ] = "30s",
) -> None:
    """Schedule GPU jobs on Ray under a policy, until stopped.

    Example: schedfront serve state/ --policy picked.yaml --address auto
    """
    from search.live.serving import serve as run_controller

    logging.getLogger("search.live").addHandler(handler := Noter())
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    timing: dict[str, Any] = {"lease": lease, "restart": restart, "grace": grace}
    ready = f"Ready. Submit with: schedfront submit {state} --gpus 1 --time 2h -- COMMAND"

    def on_ready() -> None:
        end_meter()
        note(ready)

    with metered("starting Ray and finding its GPUs"):
        run_controller(state, policy and _policy(policy), gpus=gpus, address=address, on_ready=on_ready, **timing)


def submit(
    state: State,
    command: Annotated[
        list[str],
        Argument(metavar="-- COMMAND...", help="The program and its arguments, which are run without a shell."),
    ],
    gpus: Gpus = None,
    duration: Time = None,
    preemptible: Preemptible = False,
    size: Size = None,
    max_gpus: MaxGpus = None,
    trials: Trials = None,
    speedup: Speedup = None,
    team: Team = None,
    name: Annotated[
        str | None, Option(metavar="TEXT", help="The job's name; by default its program and script.")
    ] = None,
    address: Address = None,
    json: shared.Json = False,
) -> None:
    """Queue a job, and say when it should end.

    Example: schedfront submit state/ --gpus 16 --time 6h -- torchrun train.py
    """
    rigid = {"gpus": gpus, "time": duration, "preemptible": preemptible}
    movable = {"max_gpus": max_gpus, "trials": trials, "speedup": _speedup(speedup)}
    reply = _client(state, address).submit(command, size, team=team, name=name, **rigid, **movable)
    _promise(f"Job {reply['job_id']} should end", reply, json)


def quote(
    state: State,
    gpus: Gpus = None,
    duration: Time = None,
    preemptible: Preemptible = False,
    size: Size = None,
    max_gpus: MaxGpus = None,
    trials: Trials = None,
    speedup: Speedup = None,
    team: Team = None,
    address: Address = None,
    json: shared.Json = False,
) -> None:
    """Say when a job would end if it were submitted now.

    Example: schedfront quote state/ --gpus 16 --time 6h
    """
    rigid = {"gpus": gpus, "time": duration, "preemptible": preemptible}
    movable = {"max_gpus": max_gpus, "trials": trials, "speedup": _speedup(speedup)}
    reply = _client(state, address).quote(size, team=team, **rigid, **movable)
    _promise("It should end", reply, json)


def jobs(state: State, address: Address = None, json: shared.Json = False) -> None:
    """List the jobs, with their restarts, the range first predicted for each end, and the end expected now.

    Example: schedfront jobs state/
    """
    listing = _client(state, address)._ask("jobs")
    if not listing["is_served"]:
        note(f"No controller is running for {state} on this machine; this is how the last left things.")
    if error := listing["write_error"]:
        note(f"{state} cannot be written ({error}). Jobs wait for room on its disk, and this list may be out of date.")
    if json:
        print_json(listing["jobs"])
        return
    rows = [["job", "state", "GPUs", "restarts", "submitted", "predicted end", "end", "name"]]
    for job in listing["jobs"]:
        status = f"failed ({job['exit_code']})" if job["state"] == "failed" else job["state"]
        end = _when(job["end"]) if job["end"] or not job["expected_end"] else f"~ {_when(job['expected_end'])}"
        predicted = _between(job["predicted_range"]) if job["predicted_range"] else _when(job["predicted_end"])
        counts, times = (str(job["gpus"]), str(job["restarts"])), (_when(job["submit"]), predicted, end)
        rows.append([str(job["job_id"]), status, *counts, *times, job["name"][:60]])
    print_table(rows, text_columns=(1, 5, 7))
    for job in listing["jobs"]:
        if job["notice"] and not job["end"]:
            say(f"Job {job['job_id']} {job['notice']}.")


def output(
    state: State,
    job: JobId,
    trial: Annotated[
        int | None,
        Option(metavar="N", parser=shared.whole, help="Print only this trial's output. Trials count from 0."),
    ] = None,
    address: Address = None,
) -> None:
    """Print what a job has printed.

    Example: schedfront output state/ 7
    """
    for block in _client(state, address)._output_blocks(job, trial):
        write(block)


def cancel(state: State, job: JobId, address: Address = None) -> None:
    """End a job, waiting or running.

    Example: schedfront cancel state/ 7
    """
    _client(state, address).cancel(job)
    say(f"Job {job} is cancelled.")


def load(
    state: State,
    policy: Annotated[str, Option(metavar="NAME|FILE", help="The new policy.", show_default=False)],
    address: Address = None,
) -> None:
    """Put another policy in force while jobs run.

    Example: schedfront load state/ --policy picked.yaml
    """
    _client(state, address).load(_policy(policy))
    say(f"{policy} is in force.")


def stop(state: State, address: Address = None) -> None:
    """Have the jobs checkpoint and the controller end. They resume under the next `serve`.

    Example: schedfront stop state/
    """
    with metered("waiting for the jobs to checkpoint"):
        _client(state, address).stop()
    say("The controller is stopping." if address else "The controller has stopped.")
