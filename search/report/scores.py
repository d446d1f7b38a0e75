"""The results of forecast backtests, as rows of text."""

from typing import Any

from simcore.durations import format_duration as show


def backtest_tables(result: dict[str, Any]) -> list[list[list[str]]]:
    bounds = [[f"bound at {result['quantile']:g}", "coverage", "worst 500 jobs", "pinball loss", "median bound"]]
    for name, score in result["bounds"].items():
        bounds.append(
            [
                name,
                f"{score['coverage']:.3f}",
                f"{score['worst_block']:.2f}",
                show(score["pinball"]),
                show(score["median_bound"]),
            ]
        )
    estimates = [
        ["estimate", "mean error", *(f"≤ {show(seconds)}" for seconds in result["estimates"]["zero"]["within"])]
    ]
    for name, score in result["estimates"].items():
        estimates.append([name, show(score["mae"]), *(f"{share:.0%}" for share in score["within"].values())])
    return [bounds, estimates]


def reservation_table(rows: list[dict[str, Any]]) -> list[list[str]]:
    table = [["asked", "strategy", "made", "declined", "ready in time", "idle node-hours each", "submissions each"]]
    for row in rows:
        means = (
            [f"{row['success']:.1%}", f"{row['idle_node_hours']:,.1f}", f"{row['submissions']:.2f}"]
            if row["made"]
            else ["-"] * 3
        )
        table.append([f"{row['probability']:.0%}", row["strategy"], str(row["made"]), str(row["declined"]), *means])
    return table
