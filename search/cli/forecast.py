"""The `forecast` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from search.cli import options as shared
from search.cli.options import reads_log
from search.cli.output import note, print_json, print_table, progress_bar, say
from search.cli.pending import pending
from simcore.inputs.durations import format_duration as show
from simcore.inputs.errors import InputError

if TYPE_CHECKING:
    from search.cli.waits import Waits

app = Typer(
    help="When will my job start, and how sure is that?",
    epilog="Example: schedfront forecast wait jobs.sacct --nodes 16 --time 4h",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Source = Annotated[Path, Argument(metavar="LOG", help="A job log, or a model from `forecast fit`.", show_default=False)]
JobNodes = Annotated[int, Option("--nodes", metavar="N", parser=shared.whole, help="The job's nodes.")]
Time = Annotated[str, Option(metavar="DURATION", help="The job's requested time, such as 90m, 4h or 1-12:00:00.")]
Quantile = Annotated[float, Option(metavar="Q", help="The share of waits that a bound should cover.")]
Confidence = Annotated[float, Option(metavar="C", help="How sure a bound must be, if waits were independent.")]
At = Annotated[
    str | None, Option(metavar="WHEN", help="A date and time, or the time since the first job; the end by default.")
]
User = Annotated[str | None, Option(metavar="NAME", help="Who submits the job.")]
Queue = Annotated[
    str | None, Option(metavar="NAME", help="Where it is submitted. Bounds then rest on that queue alone.")
]
Simulated = Annotated[
    str | None, Option("--policy", metavar="NAME|FILE", help="Use the waits of a replay under this policy.")
]


def _waits(log: Path, reading: dict[str, Any], policy: str | None = None, cluster: str | None = None) -> "Waits":
    from search.cli.waits import Waits

    return Waits(log, reading, policy, cluster)


def _tell(answer: dict[str, Any], json: bool, *lines: str) -> None:
    for line in () if json else lines:
        say(line)
    if json:
        print_json(answer)
    for notice in answer["notices"]:
        note(f"note: {notice}")


@app.command()
@reads_log
def wait(
    log: Source,
    nodes: JobNodes,
    time: Time,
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
    """The expected wait, and upper bounds.

    Example: schedfront forecast wait jobs.sacct --nodes 16 --time 4h --quantile 0.9
    """
    model = _waits(log, reading, policy, cluster).forecaster(at)
    answer = model.wait(nodes, time, quantile, confidence, user=user, queue=queue)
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


@app.command()
@reads_log
def chance(
    log: Source,
    nodes: JobNodes,
    time: Time,
    within: Annotated[str, Option(metavar="DURATION", help="The deadline.")],
    confidence: Confidence = 0.95,
    at: At = None,
    queue: Queue = None,
    policy: Simulated = None,
    cluster: shared.ClusterSpec = None,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """The probability of starting by a deadline.

    Example: schedfront forecast chance jobs.sacct --nodes 16 --time 4h --within 90m
    """
    answer = _waits(log, reading, policy, cluster).forecaster(at).chance(nodes, time, within, confidence, queue=queue)
    basis = f"at {100 * confidence:g}% confidence, from {answer['history']:,} waits taken as independent"
    _tell(answer, json, f"At least {answer['probability']:.1%} to start within {show(answer['within'])} ({basis})")


@app.command()
@reads_log
def rank(
    logs: Annotated[list[Path], Argument(metavar="LOG...", help="A log or a fitted model for each machine.")],
    nodes: JobNodes,
    time: Time,
    quantile: Quantile = 0.95,
    confidence: Confidence = 0.95,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Which machine to use; or, given one log, which of its queues.

    Example: schedfront forecast rank first.sacct second.sacct --nodes 16 --time 4h
    """
    from search.cli.waits import is_model
    from search.report.forecast_tables import ranking_table
    from simcore import forecast

    machines = {
        str(log): forecast.Forecaster.load(log) if is_model(log) else _waits(log, reading).workload() for log in logs
    }
    answers = forecast.rank(machines, nodes, time, quantile, confidence)
    if answers[0]["bound"] is None:
        raise InputError("; ".join(f"{answer['name']}: {answer['notices'][0]}" for answer in answers[:5]))
    if json:
        print_json(answers)
    else:
        print_table(ranking_table(answers, quantile), text_columns=(0, 3))


@app.command()
@reads_log
def reserve(
    log: Source,
    nodes: JobNodes,
    time: Time,
    start_in: Annotated[str, Option(metavar="DURATION", help="How long from now the nodes are needed.")],
    probability: Annotated[float, Option(metavar="P", help="How likely they must be to be ready.")],
    confidence: Confidence = 0.95,
    at: At = None,
    queue: Queue = None,
    policy: Simulated = None,
    cluster: shared.ClusterSpec = None,
    json: shared.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """When to submit and what to request, to hold nodes at a set time.

    Example: schedfront forecast reserve jobs.sacct --nodes 16 --time 2h --start-in 24h --probability 0.75
    """
    model = _waits(log, reading, policy, cluster).forecaster(at)
    answer = model.reserve(nodes, time, start_in, probability, confidence, queue=queue)
    lines = [f"No lead reaches {100 * probability:g}%; the best on offer is {answer['probability']:.1%}."]
    if answer["attainable"]:
        lines = [
            f"Submit in {show(answer['submit_in'])} and request {show(answer['request'])}: "
            f"at least {answer['probability']:.1%} to be running in time.",
            f"If it starts early, hold it (at most {answer['most_idle_node_hours']:,.1f} idle node-hours), "
            "or ask again and cancel if a later lead will do.",
        ]
    _tell(answer, json, *lines)


@app.command("map")
@reads_log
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
    """A picture of expected wait by nodes and requested time.

    Example: schedfront forecast map jobs.sacct --out waits.png
    """
    from search.report.wait_map import draw_wait_map

    if out.suffix not in (".png", ".pdf", ".svg"):
        raise InputError(f"--out {out}: must end in .png, .pdf or .svg")
    waits = _waits(log, reading, policy, cluster).forecaster(at).map(user=user, queue=queue)
    draw_wait_map(waits, out)
    grid = {"nodes": waits.index, "requested_time": waits.columns, "expected": waits.to_numpy()}
    _tell({"picture": str(out), **grid, "notices": waits.attrs["notices"]}, json, str(out))


@app.command()
@reads_log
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
    from search.cli.waits import is_model

    if out.exists() and not is_model(out):
        raise InputError(f"{out}: already exists and is not a model; choose another --out")
    _waits(log, reading, policy, cluster).forecaster(at).fit(quantile).save(out)
    note(f"Wrote {out}")


app.command()(pending)


@app.command()
def finish(
    snapshot: Annotated[Path, Argument(metavar="SNAPSHOT", help="A table of the running and queued jobs.")],
    policy: Annotated[str, Option(metavar="NAME|FILE", help="The scheduler to play forward.")],
    gpus: shared.Gpus = None,
    nodes: shared.Nodes = None,
    cluster: shared.ClusterSpec = None,
    at: Annotated[str | None, Option(metavar="WHEN", help="The snapshot's moment; its latest time by default.")] = None,
    curves: shared.Curves = None,
    columns: shared.Columns = None,
    decimal: shared.Decimal = None,
    json: shared.Json = False,
) -> None:
    """The start and end of every job now present, if no more arrive.

    Example: schedfront forecast finish queue.csv --nodes 100 --policy easy
    """
    from search.cli.inputs import read_cluster, read_policy
    from search.report.forecast_tables import playout_table
    from simcore import forecast
    from simcore.model.registry import size_key

    if snapshot.is_dir():
        raise InputError(f"{snapshot}: is a folder, not a table; for a site, run `schedfront forecast pending`")
    chosen, machine = read_policy(policy, cluster=cluster), read_cluster(cluster, gpus=gpus, nodes=nodes)
    if not machine:
        raise InputError(f"a snapshot does not say how large its cluster is; give --{size_key(chosen.policy)} N")
    reading = shared.given(columns=columns, curves=curves, decimal=decimal)
    jobs = forecast.finish(snapshot, machine, chosen.checked(machine), at=at, **reading)
    if json:
        print_json(jobs.to_dict("records"))
    else:
        print_table(playout_table(jobs))


@app.command()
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
    from search.report.forecast_tables import backtest_tables, reservation_table
    from simcore import forecast

    if (reservations and quantile != 0.95) or (probabilities and not reservations):
        raise InputError("--quantile is for bounds, and --probability for --reservations; drop the one that is unused")
    waits = _waits(log, reading, policy, cluster)
    result: Any
    if reservations:
        workload = waits.workload()
        settings = waits.replay_settings(workload)
        asked: Any = {"probabilities": probabilities} if probabilities else {}
        with progress_bar("backtesting") as progress:
            result = forecast.backtest_reservations(
                workload, *settings, confidence=confidence, progress=progress, **asked
            )
        tables, notices = [reservation_table(result)], []
    else:
        source = waits.source()
        with progress_bar("backtesting") as progress:
            result = forecast.backtest(source, quantile, confidence, progress=progress)
        tables, notices = backtest_tables(result), result["notices"]
    if json:
        print_json(result)
    for table in () if json else tables:
        print_table(table)
        print()
    for notice in notices:
        note(f"note: {notice}")
