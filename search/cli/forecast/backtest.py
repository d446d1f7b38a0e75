"""The `forecast backtest` command."""

from typing import Annotated, Any

from typer import Option

from search.cli import options as shared
from search.cli.forecast.options import Confidence, Quantile, Simulated
from search.cli.options import reads_log
from search.cli.output import note, print_json, print_table, say
from search.meter import metered
from simcore.inputs.errors import InputError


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
