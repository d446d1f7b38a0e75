"""Whether a limit on the longest wait, met in 7 of 8 periods of the first 70% of a log, holds on the rest."""

import json
import tempfile

import numpy as np

import search
from benchmarks.common import batch_log, table

LOGS, SEEDS, FACTOR = ("KTH", "SDSC-BLUE", "theta_2022"), range(5, 10), 1.1
METRICS = ["bounded_slowdown.avg", "wait.max"]


def held_out_changes(log: str, seed: int) -> list[np.ndarray]:
    """Against EASY, for the least slowdown and for the default pick."""
    experiment = {
        "workload": {"trace": batch_log(log)},
        "cluster": {"nodes": "from_log"},
        "objectives": METRICS,
        "constraints": [f"wait.max <= {FACTOR} * easy in 7 of 8 periods"],
        "baselines": ["easy"],
        "seeds": [seed],
        "validation": {"holdout": 0.3},
    }
    with tempfile.TemporaryDirectory() as out:
        run = search.run(experiment, out, executor="threads", progress=False)
        rows = run.validation().query("check == 'holdout'")

        def later(policy: dict) -> np.ndarray:
            return rows.loc[[json.loads(text) == policy for text in rows["policy"]], METRICS].to_numpy()[0]

        return [later(run.pick(best=best)) / later({"policy": "easy"}) - 1 for best in (METRICS[0], None)]


def main() -> None:
    found = np.array([[held_out_changes(log, seed) for seed in SEEDS] for log in LOGS])
    for column, pick in enumerate(("The least slowdown", "The default pick")):
        changes = found[:, :, column]
        rows = [[log, *("{:+.0%} / {:+.0%}".format(*cell) for cell in own)] for log, own in zip(LOGS, changes)]
        held, gain = (changes[..., 1] <= FACTOR - 1).sum(), -np.median(changes[..., 0])
        title = f"{pick}: the limit holds for {held} of {changes[..., 1].size}, with a median gain of {gain:.0%}"
        table(title, ["Log", *(f"Seed {seed}" for seed in SEEDS)], rows)


if __name__ == "__main__":
    main()
