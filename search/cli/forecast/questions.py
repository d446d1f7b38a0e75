"""The `forecast` commands that learn from a history of waits, and the backtest of their answers."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from search.cli import options as shared
from search.cli.options import reads_log
from search.cli.output import note, print_json, print_table, say
from search.meter import metered
from simcore.inputs.errors import InputError, shown
from simcore.inputs.times import format_duration as show

Source = Annotated[Path, Argument(metavar="LOG", help="A job log, or a model from `forecast fit`.", show_default=False)]
JobNodes = Annotated[int | None, Option("--nodes", metavar="N", parser=shared.whole, help="The job's nodes.")]
JobCpus = Annotated[
    int | None, Option("--cpus", metavar="N", parser=shared.whole, help="On a site: the job's total CPUs.")
]
JobGpus = Annotated[int | None, Option("--gpus", metavar="N", min=0, help="On a site: the job's total GPUs.")]
JobMemory = Annotated[
    str | None, Option("--mem", metavar="SIZE", help="On a site: the job's memory on each node, such as 64G or 4000M.")
]
Time = Annotated[str, Option(metavar="DURATION", help="The job's requested time, such as 90m, 4h or 1-12:00:00.")]
Quantile = Annotated[float, Option(metavar="Q", help="The share of waits that a bound should cover.")]
Confidence = Annotated[float, Option(metavar="C", help="How sure a bound must be, if waits were independent.")]
At = Annotated[
    str | None,
    Option(
        metavar="WHEN",
        help="When the job is submitted: a date and time, or a time since the first job. By default, the log's end.",
    ),
]
User = Annotated[str | None, Option(metavar="NAME", help="Who submits the job.")]
Queue = Annotated[
    str | None, Option(metavar="NAME", help="The job's partition. Bounds then use only that partition's history.")
]
Simulated = Annotated[
    str | None, Option("--policy", metavar="NAME|FILE", help="Use the waits of a replay under this policy.")
]


def _forecaster(log: Path, reading: dict[str, Any], policy: str | None, cluster: str | None, at: str | None) -> Any:
    from search.cli.forecast.waits import Waits

    return Waits(log, reading, policy, cluster).forecaster(at)


def _needs(cpus: int | None, mem: str | None, gpus: int | None) -> dict[str, Any]:
    """Gather a job's needs on a site. Memory must have a unit, since a bare number is MB to Slurm and GB elsewhere."""
    from simcore.slurmconf.values import amount

    if mem is not None and not (mem.upper().removesuffix("B")[-1:].isalpha() and amount(mem, "G") > 0):
        raise InputError(f"--mem {shown(mem)} is not a size with a unit; write it like 64G or 4000M")
    return {"cpus": cpus, "mem": mem and amount(mem, "G"), "gpus": gpus}


def _tell(answer: dict[str, Any], json: bool, *lines: str) -> None:
    if "partition" in answer:
        lines = (f"In the partition {answer['partition']}:", *lines)
    for line in () if json else lines:
        say(line)
    if json:
        print_json(answer)
    for notice in answer["notices"]:
        note(f"note: {notice}")


@reads_log
@metered("learning from the waits")
def wait(
    log: Source,
    time: Time,
    nodes: JobNodes = None,
    cpus: JobCpus = None,
    mem: JobMemory = None,
    gpus: JobGpus = None,
    quantile: Quantile = 0.95,
    confidence: Confidence = 0.95,
    at: At = None,
    user: User = None,
    queue: Queue = None,
    policy: Simulated = None,
    cluster: shared.ClusterSpec = None,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Forecast a job's expected wait, with upper bounds.

    Example: schedfront forecast wait jobs.sacct --nodes 16 --time 4h --quantile 0.9
    """
    model = _forecaster(log, reading, policy, cluster, at)
    answer = model.wait(nodes, time, quantile, confidence, user=user, queue=queue, **_needs(cpus, mem, gpus))
    if answer["bound"] is None:
        raise InputError(f"{log}: {answer['notices'][0]}")
    covered = answer["backtested_coverage"]
    record = "" if covered is None else f"; such bounds held {covered:.1%} of the time in this log"
    lines = [f"Expected wait: {show(answer['expected'])} (a median)"]
    lines.append(
        f"{100 * quantile:g}% of such jobs start within {show(answer['bound'])}, "
        f"at {100 * confidence:g}% confidence{record}"
    )
    if answer["learned_bound"] is not None:
        lines.append(
            f"Given the queue now, within {show(answer['learned_bound'])}; "
            "this holds on average, with no confidence level"
        )
    _tell(answer, json, *lines)


@reads_log
@metered("learning from the waits")
def chance(
    log: Source,
    time: Time,
    within: Annotated[str, Option(metavar="DURATION", help="The deadline, counted from the job's submission.")],
    nodes: JobNodes = None,
    cpus: JobCpus = None,
    mem: JobMemory = None,
    gpus: JobGpus = None,
    confidence: Confidence = 0.95,
    at: At = None,
    queue: Queue = None,
    policy: Simulated = None,
    cluster: shared.ClusterSpec = None,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Estimate the probability that a job starts by a deadline.

    Example: schedfront forecast chance jobs.sacct --nodes 16 --time 4h --within 90m
    """
    model = _forecaster(log, reading, policy, cluster, at)
    answer = model.chance(nodes, time, within, confidence, queue=queue, **_needs(cpus, mem, gpus))
    basis = f"at {100 * confidence:g}% confidence, from {answer['history']:,} waits taken as independent"
    _tell(answer, json, f"At least {answer['probability']:.1%} to start within {show(answer['within'])} ({basis})")


@reads_log
@metered("learning from the waits")
def rank(
    logs: Annotated[list[Path], Argument(metavar="LOG...", help="A log or a fitted model for each machine.")],
    time: Time,
    nodes: JobNodes = None,
    cpus: JobCpus = None,
    mem: JobMemory = None,
    gpus: JobGpus = None,
    quantile: Quantile = 0.95,
    confidence: Confidence = 0.95,
    user: User = None,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Rank machines by a job's wait; or, given one log, rank its queues.

    Example: schedfront forecast rank first.sacct second.sacct --nodes 16 --time 4h
    """
    from search.cli.forecast.waits import Waits, is_model
    from search.report.forecast_tables import ranking_table
    from simcore import forecast

    machines = {
        str(log): forecast.Forecaster.load(log) if is_model(log) else Waits(log, reading).workload() for log in logs
    }
    answers = forecast.rank(machines, nodes, time, quantile, confidence, user=user, **_needs(cpus, mem, gpus))
    if answers[0]["bound"] is None:
        raise InputError("; ".join(f"{answer['name']}: {answer['notices'][0]}" for answer in answers[:5]))
    if json:
        print_json(answers)
    else:
        print_table(ranking_table(answers, quantile), text_columns=(0, 3))


@reads_log
@metered("learning from the waits")
def reserve(
    log: Source,
    time: Time,
    start_in: Annotated[str, Option(metavar="DURATION", help="How long from now the nodes are needed.")],
    probability: Annotated[float, Option(metavar="P", help="How likely they must be to be ready.")],
    nodes: JobNodes = None,
    cpus: JobCpus = None,
    mem: JobMemory = None,
    gpus: JobGpus = None,
    confidence: Confidence = 0.95,
    at: At = None,
    queue: Queue = None,
    policy: Simulated = None,
    cluster: shared.ClusterSpec = None,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Work out when to submit and what to request, in order to hold nodes at a set time.

    Example: schedfront forecast reserve jobs.sacct --nodes 16 --time 2h --start-in 24h --probability 0.75
    """
    model = _forecaster(log, reading, policy, cluster, at)
    answer = model.reserve(nodes, time, start_in, probability, confidence, queue=queue, **_needs(cpus, mem, gpus))
    lines = [f"No lead reaches {100 * probability:g}%; the best on offer is {answer['probability']:.1%}."]
    if answer["attainable"]:
        lines = [
            f"Submit in {show(answer['submit_in'])} and request {show(answer['request'])}: "
            f"at least {answer['probability']:.1%} to be running in time.",
            f"If it starts early, hold it (at most {answer['most_idle_node_hours']:,.1f} idle node-hours), "
            "or ask again and cancel if a later lead will do.",
        ]
    _tell(answer, json, *lines)


@reads_log
@metered("learning from the waits")
def wait_map(
    log: Source,
    out: Annotated[Path, Option(metavar="FILE", help="The picture: .png, .pdf or .svg.")] = Path("wait-map.png"),
    at: At = None,
    user: User = None,
    queue: Queue = None,
    policy: Simulated = None,
    cluster: shared.ClusterSpec = None,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Draw the expected wait by nodes and requested time.

    Example: schedfront forecast map jobs.sacct --out waits.png
    """
    from search.report.plots.wait_map import draw_wait_map

    if out.suffix not in (".png", ".pdf", ".svg"):
        raise InputError(f"--out {out}: must end in .png, .pdf or .svg")
    waits = _forecaster(log, reading, policy, cluster, at).map(user=user, queue=queue)
    draw_wait_map(waits, out)
    grid = {"nodes": waits.index, "requested_time": waits.columns, "expected": waits.to_numpy()}
    _tell({"picture": str(out), **grid, "notices": waits.attrs["notices"]}, json, str(out))


@reads_log
@metered("learning from the waits")
def fit(
    log: shared.Log,
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the model, such as model.npz.")],
    quantile: Quantile = 0.95,
    at: At = None,
    policy: Simulated = None,
    cluster: shared.ClusterSpec = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Fit the learned predictors once, for other commands to use in place of the log.

    Example: schedfront forecast fit jobs.sacct --out model.npz
    """
    from search.cli.forecast.waits import is_model

    if out.exists() and not is_model(out):
        raise InputError(f"{out}: already exists and is not a model; choose another --out")
    _forecaster(log, reading, policy, cluster, at).fit(quantile).save(out)
    note(f"Wrote {out}")


@reads_log
def backtest(
    log: shared.Log,
    quantile: Quantile = 0.95,
    confidence: Confidence = 0.95,
    policy: Simulated = None,
    cluster: shared.ClusterSpec = None,
    reservations: Annotated[
        bool, Option("--reservations", help="Try virtual reservations in a replay instead.")
    ] = False,
    probabilities: Annotated[
        list[float] | None,
        Option("--probability", metavar="P", help="How likely reservations must be to be ready. Repeatable."),
    ] = None,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Score every method on the second half of a log.

    Example: schedfront forecast backtest jobs.sacct --quantile 0.95
    """
    from search.cli.forecast.waits import Waits
    from search.report.forecast_tables import backtest_tables, reservation_table
    from simcore import forecast

    if (reservations and quantile != 0.95) or (probabilities and not reservations):
        raise InputError("--quantile is for bounds, and --probability for --reservations; drop the one that is unused")
    waits = Waits(log, reading, policy, cluster)
    result: Any
    if reservations:
        workload = waits.workload()
        settings = waits.replay_settings(workload)
        asked: Any = {"probabilities": probabilities} if probabilities else {}
        with metered("backtesting") as progress:
            result = forecast.backtest_reservations(
                workload, *settings, confidence=confidence, progress=progress, **asked
            )
        tables, notices = [reservation_table(result)], []
    else:
        source = waits.source()
        with metered("backtesting") as progress:
            result = forecast.backtest(source, quantile, confidence, progress=progress)
        tables, notices = backtest_tables(result), result["notices"]
    if json:
        print_json(result)
    for table in () if json else tables:
        print_table(table)
        say("")
    for notice in notices:
        note(f"note: {notice}")
