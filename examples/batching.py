"""A made-up server that answers requests in batches."""

from typing import Any


def serve(values: dict[str, Any]) -> dict[str, float]:
    filled = min(values["batch"], 1 + 4 * values["linger_ms"])  # four requests arrive in a millisecond
    work_ms = 5 + filled * (0.2 if values["precision"] == "half" else 0.35)
    return {"latency_ms": values["linger_ms"] / 2 + work_ms, "throughput": 1000 * filled / work_ms}
