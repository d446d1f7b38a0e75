"""How close calibrated site models come to recorded waits."""

import simcore
from benchmarks.common import DATA, batch_log, need, table


def error(row: dict, measure: str) -> str:
    return f"{row['replayed'][measure] / row['recorded'][measure] - 1:+.0%}"


def main() -> None:
    logs = {name: simcore.read_workload(batch_log(name)) for name in ("KTH", "theta_2022", "SDSC-BLUE")}
    logs["phillips"] = simcore.read_workload(need(DATA / "slurm/phillips.sacct.gz"), unit="cpus")
    rows, by_size = [], []
    for name, workload in logs.items():
        result = simcore.calibrate(workload)
        model, easy = (result.scores["held_out"][which] for which in ("model", "easy"))
        cells = [error(row, measure) for measure in ("avg", "p95") for row in (easy[0], model[0])]
        rules = [*(key for key in result.cluster if key not in ("nodes", "drain")), "/".join(result.policy.values())]
        whole = simcore.simulate(workload, result.cluster, result.policy).fidelity()[0]
        rows.append(
            [name, f"{model[0]['recorded']['avg'] / 3600:.1f} h", *cells, error(whole, "avg"), ", ".join(rules)]
        )
        sizes = [
            (ours, plain)
            for ours, plain in zip(model, easy)
            if ours["group"].startswith("nodes") and ours["jobs"] >= 30
        ]
        by_size.append(
            [
                name,
                "; ".join(
                    f"{ours['group'][6:]}: {error(plain, 'avg')} / {error(ours, 'avg')}" for ours, plain in sizes
                ),
            ]
        )
    heading = [
        "Log",
        "Recorded mean",
        "Mean, EASY",
        "Mean, model",
        "p95, EASY",
        "p95, model",
        "Whole log, mean",
        "The model has",
    ]
    table("Error in waits on the last 30%", heading, rows)
    table("Error in mean wait by job size in nodes: EASY / model", ["Log", "Size classes"], by_size)


if __name__ == "__main__":
    main()
