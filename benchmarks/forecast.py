"""Forecasts on public logs, with one set of settings: accuracy, coverage, reservations and speed."""

import time

import numpy as np

import simcore
from benchmarks.common import batch_log, table
from search.report.forecast_tables import backtest_tables, reservation_table
from simcore import forecast
from simcore.forecast.history import history_of

LOGS = {"KTH": None, "theta_2022": None, "SDSC-BLUE": 60_000}


def main() -> None:
    summary = []
    for name, limit in LOGS.items():
        workload, began = simcore.read_workload(batch_log(name), limit=limit), time.perf_counter()
        result = forecast.backtest(workload)
        seconds, (history, _) = time.perf_counter() - began, history_of(workload)
        for heading, *rows in (
            *backtest_tables(result),
            reservation_table(forecast.backtest_reservations(workload, {"nodes": "from_log"})),
        ):
            table(name, heading, rows)
        covered = [
            (history.wait <= history.qbets(q, 0.95))[len(history.submit) // 2 :].mean() for q in (0.5, 0.75, 0.95)
        ]
        bounds, errors = result["bounds"], {method: score["mae"] for method, score in result["estimates"].items()}
        gains = (
            bounds["learned"]["pinball"] / bounds["qbets"]["pinball"],
            errors["best"] / min(errors["zero"], errors["last"]),
        )
        model, queries = forecast.Forecaster(workload).fit(), []
        for nodes in (1, 2, 8, 32, 64):
            began = time.perf_counter()
            model.wait(nodes, "2h")
            queries.append(time.perf_counter() - began)
        cells = [
            " / ".join(f"{share:.3f}" for share in covered),
            f"{bounds['learned']['coverage']:.3f}",
            *(f"{gain - 1:+.0%}" for gain in gains),
        ]
        summary.append(
            [name, *cells, f"{seconds:.0f} s", f"{np.median(queries) * 1e3:.0f} ms ({queries[0] * 1e3:.0f})"]
        )
    heading = [
        "Log",
        "qbets covers, at 0.5 / 0.75 / 0.95",
        "learned covers",
        "Its pinball loss vs qbets",
        "best's error vs zero or last",
    ]
    table("Summary", [*heading, "Backtest", "Query (the first)"], summary)


if __name__ == "__main__":
    main()
